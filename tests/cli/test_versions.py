"""The command prints what the real API has answered in this process."""

import json
import re

import pytest
from click.testing import CliRunner

from dashboard.models import Cluster
from dashboard.services.accounts import tokens, users
from dashboard.services.common.access import CONSOLE
from rolloutweb.cli.versions import versions
from tests.support.apps import an_environment, releasing, run, running
from tests.support.caller import Caller


@pytest.fixture
def answer(db):
    users.add_user(CONSOLE, "viewer", team="shop", role="viewer")
    staging, prod = an_environment("staging"), an_environment("prod")
    running(staging, "web:v1", "registry.example.com/shop/web:v2")
    releasing(prod, running(prod, "web:v1"), "web:v2")
    run(running(prod, f"api@sha256:{'0123456789abcdef' * 4}", name="api"))
    Cluster.objects.filter(name="prod").update(contacted_at=None)
    return Caller(tokens.create(CONSOLE, "viewer").secret).get("versions/")


def test_the_table_has_a_line_for_each_workload_and_warns_of_stale_data(script, answer):
    script.answers.append((200, answer))
    result = CliRunner().invoke(versions, [], catch_exceptions=False)
    release = answer["apps"][1]["workloads"][0]["release"]
    coming = f"web:v2 (release {release['id']}, awaiting_approval: {release['reason']})"
    assert [re.split("  +", line) for line in result.stdout.splitlines()] == [
        ["APP", "ENVIRONMENT", "NAMESPACE", "RUNNING", "BEHIND", "ON ITS WAY"],
        ["Deployment/api", "prod", "shop", "-", "-", "api@sha256:0123456789ab (in the spec)"],
        ["Deployment/web", "prod", "shop", "web:v1 (10/10)", "staging", coming],
        ["Deployment/web", "staging", "shop", "web:v2 (10/10)", "-", "-"],
    ]
    assert "no contact with prod" in result.stderr


def test_the_filters_are_sent_and_json_is_the_whole_answer(script, answer):
    script.answers.append((200, answer))
    arguments = ["--team", "shop", "--search", "web", "--differences", "-o", "json"]
    assert json.loads(CliRunner().invoke(versions, arguments).stdout) == answer
    assert script.requests == [("/api/v1/versions/?team=shop&search=web&differences=true", None)]
