"""Groups that holds form from changes that arrive together."""

import pytest

from dashboard.models import Claim, Group, Release
from dashboard.services.groups import decisions
from dashboard.services.holds import holds
from tests.support.groups import approve, change, formed, gate, members, reach, summary
from tests.support.observer import Observer
from tests.support.rig import CRASH, V1, V2, V3, auto

NAMES = ("web", "worker", "mail")


def hold_all(rig, kube, plan="1,100%"):
    for order, name in enumerate(NAMES):
        kube.workload("Deployment", name, replicas=2)
        holds.place(rig.releaser, rig.target(name=name), plan, group="shop", order=order // 2)
    rig.until(lambda: Claim.objects.filter(phase="held").count() == len(NAMES))


def test_changes_that_arrive_together_form_one_group_and_a_later_change_the_next(rig, kube):
    hold_all(rig, kube)
    change(kube, "web", V2)
    change(kube, "mail", V2)
    group = formed(rig, 2)
    assert {name: each.order for name, each in members(group).items()} == {"web": 0, "mail": 1}
    approve(rig, group, 1)
    approve(rig, group, 2)
    reach(rig, group, "succeeded")

    change(kube, "worker", V2)
    assert list(members(formed(rig, 1, after=group))) == ["worker"]


def test_a_member_that_arrives_late_needs_its_own_approvals_and_the_others_wait(rig, kube):
    hold_all(rig, kube)
    change(kube, "web", V2)
    group = formed(rig, 1)
    approve(rig, group, 1)
    gate(rig, group, 2)
    with Observer(kube, "Deployment", "worker") as worker, Observer(kube, "Deployment", image=V1):
        change(kube, "worker", V2)
        assert gate(rig, group, 1).releases == [members(group)["worker"].pk]
        rig.settle()
        worker.allow(V2, 1)
        approve(rig, group, 1)
        assert len(gate(rig, group, 2).releases) == 2


def test_a_fix_for_one_member_ships_with_the_unchanged_templates_of_the_others(rig, kube):
    hold_all(rig, kube, auto(1, "100%", onFailure="rollback"))
    change(kube, "web", V2)
    change(kube, "worker", CRASH)
    failed = formed(rig, 2)
    rig.miss_deadline(members(failed)["worker"], "CrashLoopBackOff")
    reach(rig, failed, "rolled_back")

    change(kube, "web", V2)  # as a GitOps tool does at once, which alone opens nothing
    rig.until(lambda: members(failed)["web"].workload.notice_code == "rejected")
    assert Group.objects.count() == 1

    change(kube, "worker", V3)
    group = formed(rig, 2, after=failed)
    gate(rig, group, 1)  # a template that was rolled back gets no pod without a person
    assert kube.images("web") == kube.images("worker") == {V1: 2}
    approve(rig, group, 1)
    reach(rig, group, "succeeded")
    assert (kube.images("web"), kube.images("worker")) == ({V2: 2}, {V3: 2})


def test_a_revert_of_one_member_takes_the_group_back(rig, kube):
    hold_all(rig, kube)
    change(kube, "web", V2)
    change(kube, "worker", V2)
    group = formed(rig, 2)
    approve(rig, group, 1)
    gate(rig, group, 2)
    change(kube, "worker", V1)
    reach(rig, group, "rolled_back")
    assert kube.images("web") == kube.images("worker") == {V1: 2}


def test_a_second_commit_replaces_every_member_in_the_same_group(rig, kube):
    hold_all(rig, kube)
    for image in (V2, V3):
        change(kube, "web", image)
        change(kube, "worker", image)
        group = formed(rig, 2)
        rig.until(lambda: all(m.images["app"] == image for m in members(group).values()))  # noqa: B023
        approve(rig, group, 1)
        gate(rig, group, 2)
    assert (Group.objects.count(), Release.objects.filter(left_group=True).count()) == (1, 2)
    for name in ("web", "worker"):
        assert (kube.images(name)[V2], kube.images(name)[V3]) == (0, 1)


@pytest.mark.parametrize(("commit", "state"), [("abc", "halted"), ("def", "awaiting_approval")])
def test_a_straggler_of_a_commit_that_was_rolled_back_halts(rig, kube, commit, state):
    hold_all(rig, kube)
    change(kube, "web", V2, "abc")
    failed = formed(rig, 1)
    decisions.rollback(rig.releaser, failed.pk)
    reach(rig, failed, "rolled_back")
    change(kube, "worker", V2, commit)
    group = formed(rig, 1, after=failed)
    reach(rig, group, state)
    assert ("rolled back before this change arrived" in summary(group).reason) == (commit == "abc")
