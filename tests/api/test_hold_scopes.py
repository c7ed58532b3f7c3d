"""Holds on whole namespaces, which of several holds applies, and the groups of holds."""

import pytest

from dashboard.models import AuditEvent, Hold
from dashboard.services.workloads import inventory


@pytest.fixture
def here(rig, kube):
    return {"cluster": "test", "namespace": kube.namespace, "plan": "1,100%"}


def warnings(answer):
    return {each["code"]: each["text"] for each in answer["warnings"]}


def test_a_whole_namespace_is_held_only_when_that_is_asked_for(cast, here):
    for sent in [
        {},
        {"selector": " "},
        {"kind": "deploy", "name": ""},
        {"whole_namespace": False},
        {"whole_namespace": True, "selector": "a=b"},
        {"whole_namespace": True, "kind": "deploy", "name": "web"},
    ]:
        assert cast.releaser.refused("POST", "holds/", here | sent)[:2] == (400, "target")
    assert not Hold.objects.exists()

    cast.releaser.post("holds/", here | {"selector": "a=b"}, 201)
    whole = here | {"whole_namespace": True}
    placed = cast.releaser.post("holds/", whole, 201)
    assert placed["whole_namespace"]
    assert "Each one is held once it is created" in warnings(placed)["holds_nothing"]
    assert cast.releaser.refused("POST", "holds/", whole)[:2] == (409, "already_held")
    cast.approver.post("holds/", here | {"selector": "c=d"}, 201)


def test_the_narrowest_hold_applies_and_takes_an_approver(cast, rig, kube, here):
    kube.workload("Deployment", replicas=1)
    kube.workload("StatefulSet", "db", replicas=1)
    kube.kubectl("label", "deploy/web", "tier=web")
    widest = cast.releaser.post("holds/", here | {"whole_namespace": True}, 201)
    assert sorted(widest["covers"]) == ["Deployment/web", "StatefulSet/db"]
    web, db, wider = rig.discover(), rig.discover("StatefulSet", "db"), widest
    for narrower in [
        {"whole_namespace": True, "kind": "deploy"},
        {"selector": "tier=web"},
        {"kind": "deploy", "name": "web"},
    ]:
        assert cast.releaser.refused("POST", "holds/", here | narrower)[:2] == (403, "role")
        placed = cast.approver.post("holds/", here | narrower, 201)
        assert placed["covers"] == ["Deployment/web"]
        assert "other_hold" not in warnings(placed)
        assert f"replaces the plan of hold {wider['id']}," in str(placed["warnings"])
        assert (inventory.hold_on(web).pk, inventory.hold_on(db).pk) == (placed["id"], widest["id"])
        wider = placed

    cast.approver.post(f"workloads/{db.pk}/detach/")
    assert cast.viewer.get(f"holds/{widest['id']}/")["covers"] == ["Deployment/web"]


def test_a_hold_by_name_says_that_it_leaves_the_selectors_group(cast, kube, web, here):
    kube.kubectl("label", "deploy/web", "tier=web")
    cast.releaser.post("holds/", here | {"selector": "tier=web", "group": "shop"}, 201)
    named = web | here
    staying = cast.approver.post("holds/", named | {"group": "shop", "dry_run": True})
    assert "leaves_group" not in warnings(staying)
    placed = cast.approver.post("holds/", named, 201)
    assert "do not ship with group shop" in warnings(placed)["leaves_group"]
    assert "web ship with group shop" in str(placed["if_lifted"])

    path = f"holds/{placed['id']}/"
    assert "leaves_group" not in warnings(cast.approver.ok("PATCH", path, {"group": "shop"}))
    assert "leaves_group" in warnings(cast.approver.ok("PATCH", path, {"group": "other"}))
    wide = cast.releaser.post("holds/", here | {"whole_namespace": True, "group": "all"}, 201)
    assert "does not ship with group all" in warnings(wide)["other_hold"]


def test_an_approver_changes_a_group_and_its_order_and_nothing_else(cast, here):
    first = cast.releaser.post("holds/", here | {"selector": "a=b", "group": "a", "order": 2}, 201)
    path = f"holds/{first['id']}/"
    assert "in group a with order 2" in AuditEvent.objects.get(action="hold").summary

    def patch(**body):
        changed = cast.approver.ok("PATCH", path, body)
        assert cast.viewer.get(path)["expect"] == changed["expect"]
        return changed["summary"], changed["group"], changed["order"]

    assert cast.releaser.refused("PATCH", path, {"group": "b"})[:2] == (403, "role")
    assert patch(group="b", dry_run=True) == ("1, 100%", "a", 2)
    assert patch(group="b", comment="Split") == ("1, 100%", "b", 2)
    assert patch(group="b") == ("1, 100%", "b", 2)
    row = AuditEvent.objects.get(action="hold_changed")
    assert "from group a with order 2 to group b with order 2" in row.summary
    assert (row.actor, row.comment) == ("approver", "Split")
    stale = cast.approver.refused("PATCH", path, {"order": 1, "expect": first["expect"]})
    assert (stale[0], "group b with order 2" in stale[2]) == (409, True)
    assert patch(plan="2,100%") == ("2, 100%", "b", 2)
    assert patch(order=0) == ("2, 100%", "b", 0)
    assert (cast.viewer.column("holds/?group=b"), cast.viewer.column("holds/?group=a")) == (
        [first["id"]],
        [],
    )
    patch(order=3)
    assert patch(group="") == ("2, 100%", "", 0)
    assert cast.approver.refused("PATCH", path, {})[:2] == (400, "no_change")


def test_a_bad_group_or_order_is_refused_with_its_cause(cast, here):
    hold = cast.releaser.post("holds/", here | {"selector": "a=b"}, 201)
    for sent, cause in [
        ({"group": "my shop"}, "not a valid group name"),
        ({"order": 1}, "only within a group"),
        ({"group": "shop", "order": -1}, "order"),
        ({"group": "shop", "order": 1001}, "1000"),
    ]:
        for status, _, message in [
            cast.approver.refused("POST", "holds/", here | {"selector": "c=d"} | sent),
            cast.approver.refused("PATCH", f"holds/{hold['id']}/", sent),
        ]:
            assert (status, cause in message) == (400, True), message
    assert [*Hold.objects.values_list("group", "order")] == [("", 0)]
