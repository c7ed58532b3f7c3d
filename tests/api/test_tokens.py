from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.models import AuditEvent, Release, Role, Team, Token
from dashboard.services.accounts import teams, tokens, users
from dashboard.services.common.access import CONSOLE
from tests.support.caller import Caller


def mint(caller, name="new", **more):
    made = caller.post("tokens/", {"name": name, **more}, 201)
    return Caller(made["token"]), made


@pytest.fixture
def pipeline(cast):
    teams.add_ci_account(CONSOLE, Team.objects.get(name="shop"), "shop-ci")
    return mint(cast.admin, user="shop-ci")[0]


def test_a_token_is_shown_once_and_works_until_it_is_revoked(cast):
    laptop, made = mint(cast.viewer, "laptop", days=7)
    [listed, _] = laptop.get("tokens/")["results"]
    assert (listed["name"], listed["state"], "token" in listed) == ("laptop", "active", False)
    left = Token.objects.get(pk=made["id"]).expires_at - timezone.now()
    assert timedelta(days=6) < left <= timedelta(days=7)

    cast.viewer.ok("DELETE", f"tokens/{made['id']}/", status=204)
    assert laptop.refused("GET", "plans/") == (401, "bad_token", "The API token was revoked")


def test_an_expired_token_says_so(cast):
    Token.objects.update(expires_at=timezone.now())
    assert cast.viewer.refused("GET", "plans/") == (401, "bad_token", "The API token has expired")


@pytest.mark.parametrize(
    ("mistake", "status"),
    [
        ({"days": 0}, 400),
        ({"days": 10**12}, 400),
        ({"name": "two\nlines"}, 400),
        ({"name": "x" * 101}, 400),
        ({"role": "owner"}, 400),
        ({"name": "unnamed"}, 409),
        ({"user": "approver"}, 403),
        ({"user": "nobody"}, 403),
    ],
)
def test_a_token_that_cannot_be_made_is_refused(cast, mistake, status):
    before = Token.objects.count()
    assert cast.admin.refused("POST", "tokens/", {"name": "new"} | mistake)[0] == status
    assert Token.objects.count() == before


def test_a_ceiling_lowers_a_role_and_never_raises_one(cast):
    plan = {"plan": {"name": "new", "batches": [1]}}
    status, _, message = mint(cast.admin, role="viewer")[0].refused("POST", "plans/", plan)
    assert (status, message.endswith("this token is limited to viewer")) == (403, True)
    assert mint(cast.viewer, role="admin")[0].refused("POST", "plans/", plan)[0] == 403


def test_a_ceiling_hides_the_installations_history_from_an_operator(cast):
    users.add_user(CONSOLE, "admin", operator=True)
    assert "" in cast.admin.column("audit/", "team")
    assert set(mint(cast.admin, role="admin")[0].column("audit/", "team")) == {"shop"}


def test_not_even_an_operator_makes_a_token_in_another_persons_name(cast):
    users.add_user(CONSOLE, "admin", operator=True)
    assert cast.admin.refused("POST", "tokens/", {"name": "new", "user": "approver"})[0] == 403


def test_a_token_makes_none_that_is_stronger_or_outlives_it(cast):
    limited, parent = mint(cast.admin, "parent", role="releaser", days=2)
    assert limited.refused("POST", "tokens/", {"name": "up", "role": "approver"})[0] == 403
    full = Token.objects.get(user__username="admin", role="")
    assert limited.refused("DELETE", f"tokens/{full.pk}/")[0] == 403
    child, made = mint(limited, "child", days=700)
    assert (made["role"], made["expires_at"]) == ("releaser", parent["expires_at"])
    grandchild, _ = mint(child, "grandchild")

    cast.admin.ok("DELETE", f"tokens/{parent['id']}/", status=204)
    assert [each.refused("GET", "plans/")[0] for each in (child, grandchild)] == [401, 401]


def test_use_is_noted_at_most_every_few_minutes(cast):
    token = Token.objects.filter(user__username="viewer")
    cast.viewer.get("plans/")
    first = token.get().used_at
    cast.viewer.get("plans/")
    assert token.get().used_at == first
    token.update(used_at=first - 2 * tokens.USE_NOTED_EVERY)
    cast.viewer.get("plans/")
    assert token.get().used_at > first


def test_a_pipelines_release_is_also_by_its_sponsor_and_the_person_it_names(pipeline, upgrade):
    body = upgrade | {"plan": [{"replicas": "100%", "approvals": 1}]}
    started = pipeline.send("POST", "releases/", body, HTTP_ROLLOUTWEB_ACTS_FOR="Approver")
    release = Release.objects.get(pk=started.json()["id"])
    assert (release.authors, release.author_known) == (["admin", "approver", "shop-ci"], True)
    assert AuditEvent.objects.get(action="start").source.endswith(", for approver")
    assert pipeline.refused("POST", f"releases/{release.pk}/approve/", {"batch": 1})[0] == 403


def test_only_a_ci_account_acts_for_someone_and_only_for_a_person(cast, pipeline):
    def status(caller, name):
        return caller.send("GET", "plans/", HTTP_ROLLOUTWEB_ACTS_FOR=name).status_code

    assert status(cast.releaser, "approver") == 403
    assert {status(pipeline, name) for name in ("nobody", "shop-ci", "%00", "_" * 30_000)} == {400}


def test_a_ci_account_gets_no_token_password_or_role_beyond_its_purpose(cast, pipeline):
    users.add_user(CONSOLE, "admin", operator=True)
    [account] = cast.admin.column("users/?name=shop-ci")
    shop, other = (Team.objects.get(name=name).pk for name in ("shop", "other"))
    assert pipeline.refused("POST", "tokens/", {"name": "own"})[:2] == (403, "machine")
    for method, path, body in [
        ("PATCH", f"users/{account}/", {"password": "long enough"}),
        ("PATCH", f"users/{account}/", {"operator": True}),
        ("POST", f"teams/{shop}/members/", {"user": "shop-ci", "role": Role.APPROVER}),
        ("POST", f"teams/{other}/members/", {"user": "shop-ci", "role": Role.VIEWER}),
    ]:
        assert cast.admin.refused(method, path, body)[0] == 400


def test_a_removed_ci_account_comes_back_without_its_tokens(cast, pipeline):
    team = Team.objects.get(name="shop")
    path = f"teams/{team.pk}/members/{team.ci_accounts.get().user_id}/"
    cast.admin.ok("DELETE", path, status=204)
    cast.admin.post(f"teams/{team.pk}/ci-accounts/", {"name": "shop-ci"}, 201)
    assert pipeline.refused("GET", "plans/")[0] == 401
    person = {"name": "outsider"}
    assert cast.admin.refused("POST", f"teams/{team.pk}/ci-accounts/", person)[0] == 409
