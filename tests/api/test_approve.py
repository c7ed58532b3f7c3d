from dashboard.models import Approval
from tests.support.kinds import set_unready
from tests.support.rig import V1, V2


def test_a_repeated_approval_cannot_open_the_next_batch(cast, rig, kube, release):
    path = f"releases/{release.pk}/approve/"
    approved = cast.approver.post(path, {"batch": 1, "comment": "Go"})
    assert [(a["actor"], a["comment"]) for a in approved["approvals"]] == [("approver", "Go")]
    assert cast.approver.refused("POST", path, {"batch": 1})[:2] == (409, "not_awaiting")

    rig.gate(release, 2)
    for batch in (1, 3):
        assert cast.approver.refused("POST", path, {"batch": batch})[:2] == (409, "wrong_batch")
    rig.gate(release, 2)
    assert (Approval.objects.count(), kube.images()) == (1, {V1: 4, V2: 1})


def test_an_approval_of_a_target_that_has_changed_is_stale(cast, rig, kube, release):
    rig.approve(release, 1)
    rig.gate(release, 2)
    path = f"releases/{release.pk}/"
    seen = cast.approver.get(path)["gate"]
    kube.patch("deployments", "web", {"spec": {"replicas": 8}})
    rig.until(lambda: (cast.approver.get(path)["gate"] or {}).get("target") == 4)

    body = {"batch": 2, "expect": seen["expect"]}
    assert cast.approver.refused("POST", f"{path}approve/", body)[:2] == (409, "stale")
    assert not Approval.objects.filter(batch=2).exists()
    body["expect"] = cast.approver.get(path)["gate"]["expect"]
    assert len(cast.approver.post(f"{path}approve/", body)["approvals"]) == 2


def test_a_gate_for_two_needs_two_people(cast, rig, web):
    path = f"releases/{rig.start(plan=[{'replicas': 1, 'approvals': 2}]).pk}/approve/"
    assert cast.approver.post(path, {"batch": 1})["gate"]["approvals"] == 1
    assert cast.approver.refused("POST", path, {"batch": 1})[:2] == (409, "repeated")
    assert cast.admin.post(path, {"batch": 1})["state"] != "awaiting_approval"


def test_an_approval_for_a_withdrawn_offer_shows_as_void(cast, rig, kube, web):
    release = rig.start(plan=[1, {"replicas": "100%", "approvals": 2}])
    rig.approve(release, 2)
    path = f"releases/{release.pk}/"
    shown = cast.viewer.get(path)
    assert shown["approvals"][0]["valid"]
    set_unready(kube, shown["batches"][0]["pods"][0]["name"])
    rig.reach(release, "progressing")
    assert not cast.viewer.get(path)["approvals"][0]["valid"]


def test_an_approval_must_name_its_batch(cast, release):
    for body in ({}, {"batch": None}, {"batch": "next"}, {"batch": 10**30}):
        status, _, message = cast.approver.refused("POST", f"releases/{release.pk}/approve/", body)
        assert (status, message[:6]) == (400, "batch:")
    assert not Approval.objects.exists()
