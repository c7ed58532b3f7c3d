"""On a held workload, a release started by hand passes the hold's approvals and checks too."""

from dashboard.services.policy import emergencies
from dashboard.services.releases import decisions, releases
from tests.support.rig import AT_ONCE, V1, V2


def test_a_rejected_change_cannot_be_shipped_again_past_the_hold(rig, kube):
    kube.workload("Deployment", replicas=2, strategy=AT_ONCE)
    rig.hold({"batches": [1, {"replicas": "100%", "approvals": 2}]})
    first = rig.gate(rig.start(plan="1,100%"), 1)
    decisions.reject(rig.approver, first.pk, 1, "No")
    rig.reach(first, "rolled_back")

    request = releases.again(rig.releaser, first.pk, "100%")
    preview = releases.preview(rig.releaser, request)
    assert [step.gate.approvals for step in preview.steps] == [2]
    assert "hold_floor" in [warning.code for warning in preview.warnings]
    again = rig.gate(releases.start(rig.releaser, request), 1)
    rig.settle()
    assert (again.reason, kube.images()) == ("Batch 1 needs 2 approvals", {V1: 2})

    emergencies.override(rig.admin, again.pk, "It is the fix after all")
    rig.reach(again, "succeeded")
    assert kube.images() == {V2: 2}

    back = releases.start(rig.releaser, releases.again(rig.releaser, again.pk, before=True))
    assert (back.images, back.state) == ({"app": V1}, "awaiting_approval")
