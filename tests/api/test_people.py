import pytest
from django.contrib.auth.models import User

from dashboard.models import AuditEvent, Cluster, Membership, Team
from dashboard.services.audit import verification
from dashboard.services.clusters import clusters
from dashboard.services.common.access import CONSOLE
from dashboard.services.policy import rules
from tests.support.pages import a_release, signed_in


@pytest.fixture
def team(cast):
    return Team.objects.get(name="shop")


def pk(name):
    return User.objects.get(username=name).pk


def test_the_last_admin_goes_only_when_an_operator_insists(cast, operator, team):
    members, insist = f"teams/{team.pk}/members/", {"force": True}
    for caller, method, path, body in [
        (cast.admin, "POST", members, {"user": "admin", "role": "viewer"}),
        (cast.admin, "DELETE", f"{members}{pk('admin')}/", insist),
        (operator, "DELETE", f"{members}{pk('admin')}/", None),
        (operator, "PATCH", f"users/{pk('admin')}/", {"active": False}),
    ]:
        assert caller.refused(method, path, body)[:2] == (409, "last_admin")
    assert team.memberships.get(role="admin", user__is_active=True)

    operator.ok("DELETE", f"{members}{pk('admin')}/", insist, 204)
    assert not team.memberships.filter(role="admin").exists()


def test_an_admin_can_step_down_once_there_is_another(cast, team):
    cast.admin.post(f"teams/{team.pk}/members/", {"user": "viewer", "role": "admin"})
    cast.admin.post(f"teams/{team.pk}/members/", {"user": "admin", "role": "viewer"})
    row = AuditEvent.objects.first()
    assert (row.actor, row.data["before"], row.data["after"]) == ("admin", "admin", "viewer")
    assert row.source.startswith("api from 127.0.0.1")


@pytest.mark.parametrize("how", ["removed", "deactivated"])
def test_an_approval_stops_counting_when_its_author_goes(cast, operator, team, how):
    cluster = Cluster.objects.create(name="prod")
    environment = clusters.give_namespaces(CONSOLE, cluster, team, "prod", ["shop"])
    release = a_release(environment, plan=[{"replicas": "100%", "approvals": 1}])
    approved = cast.approver.post(f"releases/{release.pk}/approve/", {"batch": 1})
    assert approved["state"] != "awaiting_approval"

    if how == "removed":
        cast.admin.ok("DELETE", f"teams/{team.pk}/members/{pk('approver')}/", status=204)
    else:
        operator.ok("PATCH", f"users/{pk('approver')}/", {"active": False})
    release.refresh_from_db()
    assert (release.state, rules.intent_of(release).approvals) == ("awaiting_approval", 0)


def test_a_deactivated_user_is_signed_out_and_their_tokens_stay_revoked(cast, operator):
    browser, idle = signed_in("viewer"), signed_in("viewer")
    operator.ok("PATCH", f"users/{pk('viewer')}/", {"active": False})
    assert browser.get("/")["Location"].startswith("/login/")
    assert operator.ok("PATCH", f"users/{pk('viewer')}/", {"active": True})["active"]
    assert cast.viewer.refused("GET", "plans/")[0] == 401
    assert idle.get("/")["Location"].startswith("/login/")


@pytest.mark.parametrize("change", [{"active": False}, {"operator": False}])
def test_an_operator_cannot_lock_themselves_out(operator, change):
    assert operator.refused("PATCH", f"users/{pk('operator')}/", change)[:2] == (409, "yourself")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"name": "viewer", "password": "long enough"}, 409),
        ({"name": "Viewer"}, 409),
        ({"name": "two words"}, 400),
        ({"name": "rolloutweb"}, 400),
        ({"name": "new", "password": "short"}, 400),
    ],
)
def test_adding_a_user_never_changes_or_mimics_another(operator, body, status):
    before = list(User.objects.values())
    assert operator.refused("POST", "users/", body)[0] == status
    assert list(User.objects.values()) == before


def test_an_unused_team_can_be_deleted_and_the_history_still_verifies(operator):
    path = f"teams/{operator.post('teams/', {'name': 'typo'}, 201)['id']}/"
    operator.post(f"{path}members/", {"user": "viewer", "role": "admin"})
    operator.ok("DELETE", path, status=204)
    assert not Membership.objects.filter(team__name="typo").exists()
    assert "Team typo was deleted" in operator.column("audit/", "summary")
    assert verification.verify().faults == []
