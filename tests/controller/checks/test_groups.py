"""Checks and hooks of a group's members."""

from dashboard.models import Batch
from dashboard.services.groups import decisions as group_decisions
from dashboard.services.releases import decisions
from tests.support.groups import approve, gate, members, reach, start_group, summary
from tests.support.rig import V1, V2


def hook(when):
    return {"name": when, "hook": "ci", "when": when}


def test_no_hook_acts_until_the_whole_group_is_approved_and_none_opens_before_all_hooks(
    rig, kube, receiver
):
    for name in ("web", "worker"):
        kube.workload("Deployment", name, replicas=2)
    plan = {"batches": [{"replicas": "100%", "approvals": 1}], "checks": [hook("beforeRelease")]}
    group = start_group(rig, plan, web=V2, worker=V2)
    decisions.approve(rig.approver, members(group)["web"].pk, 1)
    rig.settle()
    assert receiver.messages == []

    receiver.status = 503
    approve(rig, group, 1)
    reach(rig, group, "halted")
    assert not Batch.objects.exclude(opened_at=None).exists()

    receiver.status = 200
    rig.settle()
    group_decisions.resume(rig.releaser, group.pk)
    rig.until(lambda: summary(group).state == "awaiting_approval")
    approve(rig, group, 1)
    reach(rig, group, "succeeded")


def test_a_check_that_fails_after_the_last_batch_takes_every_member_back(rig, kube, receiver):
    for name in ("web", "worker"):
        kube.workload("Deployment", name, replicas=2)
    plan = {"batches": [1, "100%"], "checks": [hook("afterRelease")], "onFailure": "rollback"}
    group = start_group(rig, plan, web=V2, worker=V2)
    gate(rig, group, 2)
    receiver.status = 503
    approve(rig, group, 2)
    reach(rig, group, "rolled_back")
    assert kube.images("web") == kube.images("worker") == {V1: 2}
