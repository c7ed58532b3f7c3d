"""Tokens and users from the command line."""

import json

import pytest
from django.contrib.auth.models import User

from dashboard.models import Team, Token
from dashboard.services.accounts import teams, tokens
from dashboard.services.common.access import Actor
from tests.support.server import Api


def test_a_token_made_beside_a_running_server_works_at_once(server):
    made = server.cli("token", "create", "viewer")
    assert (made.stderr, Api(server.url, made.stdout.strip()).get("releases/").status) == ("", 200)


def test_a_limited_token_is_printed_alone_then_listed_and_revoked(command, client):
    def status(path):
        headers = {"Authorization": f"Bearer {made.stdout.strip()}"}
        return client.get(f"/api/v1/{path}", headers=headers).status_code

    command("user", "add", "admin", "--operator", "--team", "shop", "--role", "admin")
    made = command("token", "create", "admin", "--name", "wallboard", "--role", "viewer")
    assert (made.stderr, status("releases/"), status("users/")) == ("", 200, 403)
    row = command("token", "list").stdout.splitlines()[1]
    assert row.split()[1:5] == ["admin", "wallboard", "viewer", "active"]
    [listed] = json.loads(command("token", "list", "-o", "json").stdout)
    assert command("token", "revoke", listed["id"]).exit_code == 0
    assert status("releases/") == 401


@pytest.mark.parametrize(
    "change", [("deactivate", "ANN"), ("add", "ANN", "--team", "shop", "--role", "viewer")]
)
@pytest.mark.parametrize("keep", [(), ("--keep-tokens",)])
def test_an_admin_who_goes_loses_their_ci_tokens_unless_they_are_kept(command, change, keep):
    command("user", "add", "ann", "--team", "shop", "--role", "admin")
    ann = Actor.of(User.objects.get(), "test")
    teams.add_ci_account(ann, Team.objects.get(), "shop-ci")
    tokens.create(ann, "shop-ci", "deploy")
    said = command("user", *change, *keep).stdout
    assert "user ann" in said
    assert ("are revoked: deploy of shop-ci" in said) == (not keep)
    assert Token.objects.get().state == ("active" if keep else "revoked")


def test_a_user_is_deactivated_and_activated(command):
    command("user", "add", "leaver")
    for verb, active in [("deactivate", False), ("activate", True)]:
        assert command("user", verb, "leaver").exit_code == 0
        assert User.objects.get(username="leaver").is_active is active


def test_a_pipeline_names_the_person_it_acts_for(server, cli, kube):
    api = server.api("admin")
    [team] = api.get(f"teams/?name={server.team}").json()["results"]
    api.post(f"teams/{team['id']}/ci-accounts/", {"name": "pipeline"})
    api.post("users/", {"name": "zoë"})
    token = api.post("tokens/", {"name": "job", "user": "pipeline"}).json()["token"]
    env = {"ROLLOUTWEB_TOKEN": token, "ROLLOUTWEB_ACTS_FOR": "nobody"}
    kube.workload("Deployment", replicas=1)
    start = ["release", "start", "deploy/web", "-n", kube.namespace, "--cluster", server.cluster]
    start += ["--image", "app=app:v2", "--batches", "100%"]

    refused = cli(*start, **env)
    assert (refused.exit_code, "no person 'nobody'" in refused.stderr) == (2, True)
    assert cli(*start, "--acts-for", "zoë", **env).exit_code == 0
    [release] = api.get(f"releases/?namespace={kube.namespace}").json()["results"]
    assert (release["started_by"], release["author"]) == ("pipeline", "zoë")
    server.wait_for_release(release["id"], state="succeeded")
