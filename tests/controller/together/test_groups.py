"""Groups that a person starts."""

import pytest

from dashboard.controller.reconcile import reconcile
from dashboard.models import AuditEvent, FollowUp, Release
from dashboard.services.common.errors import Conflict
from dashboard.services.groups import decisions as group_decisions
from dashboard.services.holds import holds
from dashboard.services.policy import emergencies
from dashboard.services.releases import decisions, follow_ups
from tests.support.groups import approve, gate, members, reach, start_group, summary
from tests.support.observer import Observer
from tests.support.rig import CRASH, SLOW, V1, V2, V3, auto


@pytest.fixture
def pair(kube):
    return [kube.workload("Deployment", name, replicas=4) for name in ("web", "worker")]


def opened(group):
    return {name: release.opened for name, release in members(group).items()}


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet", "CloneSet"])
def test_one_approval_opens_a_batch_for_members_of_any_kind(rig, kube, kind):
    before = [kube.workload("Deployment", replicas=4), kube.workload(kind, "worker", replicas=4)]
    with Observer(kube, "Deployment") as web, Observer(kube, kind, "worker") as worker:
        for batch, pods in enumerate([1, 2, 4], start=1):
            web.allow(V2, pods)
            worker.allow(V2, pods)
            if batch == 1:
                group = start_group(rig, web=V2, worker=V2, kinds={"worker": kind})
            else:
                group_decisions.approve(rig.approver, group.pk, batch)
            if batch < 3:
                gate(rig, group, batch + 1)
                assert kube.images("web")[V2] == kube.images("worker")[V2] == pods
        reach(rig, group, "succeeded")
    for workload in before:
        rig.assert_no_trace(workload, V2)
    group.refresh_from_db()
    assert not group.open
    assert not FollowUp.objects.exists()


def test_nobody_is_asked_until_every_member_is_ready(rig, kube, pair):
    group = start_group(rig, web=V2, worker=SLOW)
    web = members(group)["web"]
    rig.until(lambda: members(group)["web"].offered_at and members(group)["web"].opened == 1)
    assert (members(group)["web"].state, members(group)["web"].reason_code) == ("waiting", "group")
    for attempt in (
        lambda: group_decisions.approve(rig.approver, group.pk, 2),
        lambda: decisions.approve(rig.approver, web.pk, 2),
    ):
        with pytest.raises(Conflict, match="No batch is awaiting"):
            attempt()
    rig.until(lambda: kube.make_ready(SLOW))
    gate(rig, group, 2)

    decisions.approve(rig.approver, web.pk, 2)
    rig.settle()
    assert opened(group) == {"web": 1, "worker": 1}


def test_a_halt_stops_all_and_a_rollback_takes_all_back(rig, kube, pair):
    with Observer(kube, "Deployment") as web:
        web.allow(V2, 1)
        group = start_group(rig, auto(1, 2, "100%"), web=V2, worker=CRASH)
        rig.miss_deadline(members(group)["worker"], "CrashLoopBackOff")
        assert summary(group).state == "halted"
        assert summary(group).reason.startswith("worker: Batch 1 made no progress")
        assert members(group)["web"].reason_code == "group_halted"
        group_decisions.rollback(rig.releaser, group.pk)
        reach(rig, group, "rolled_back")
    for workload in pair:
        rig.assert_no_trace(workload, V1)


def test_a_member_that_has_all_its_pods_stays_open_and_is_taken_back(rig, kube):
    small = kube.workload("Deployment", "cron", replicas=1)
    kube.workload("Deployment", replicas=4)
    group = start_group(rig, web=V2, cron=V2)
    approve(rig, group, 1)  # its only pod needs every approval of the plan
    approve(rig, group, 2)
    assert gate(rig, group, 3).releases == [members(group)["web"].pk]
    assert kube.images("cron") == {V2: 1}
    assert members(group)["cron"].open

    decisions.reject(rig.approver, members(group)["web"].pk, 3, "Errors")
    assert members(group)["cron"].state == "rolling_back"
    reach(rig, group, "rolled_back")
    rig.assert_no_trace(small, V1)
    assert summary(group).reason == "web: approver rejected batch 3: Errors"


def test_a_rollback_reaches_the_others_although_its_process_died(rig, kube, pair, monkeypatch):
    group = start_group(rig, web=V2, worker=V2)
    gate(rig, group, 2)
    with monkeypatch.context() as dead:
        dead.setattr(follow_ups, "run", lambda release: None)
        decisions.rollback(rig.releaser, members(group)["worker"].pk)
    assert not members(group)["web"].rolling_back
    monkeypatch.setattr(follow_ups, "LEFT_BEHIND_AFTER", -follow_ups.LEFT_BEHIND_AFTER)
    follow_ups.run_left_behind()
    assert members(group)["web"].rolling_back


def test_in_each_batch_the_lower_order_is_ready_before_the_next_begins(rig, kube, pair):
    group = start_group(rig, "1,100%", orders={"web": 1}, web=V2, worker=SLOW)
    for batch, pods in ((1, 1), (2, 4)):
        if batch == 2:
            approve(rig, group, 2)
        rig.until(lambda: opened(group)["worker"] == batch and kube.images("worker")[SLOW])  # noqa: B023
        rig.step()
        assert opened(group)["web"] == batch - 1
        rig.until(lambda: kube.make_ready(SLOW) and kube.images("web")[V2] == pods)  # noqa: B023
    reach(rig, group, "succeeded")


def test_no_member_opens_a_gate_until_every_other_has_been_read_since_the_approval(rig, kube, pair):
    group = start_group(rig, web=V2, worker=V2)
    approve(rig, group, 2)
    web, worker = members(group).values()
    for _ in range(3):
        reconcile(web.workload_id)
    assert opened(group) == {"web": 1, "worker": 1}
    reconcile(worker.workload_id)
    reconcile(web.workload_id)
    assert opened(group) == {"web": 2, "worker": 2}


def test_a_success_is_decided_for_all_at_once(rig, kube, pair):
    group = start_group(rig, auto("100%"), web=V2, worker=V2)

    def pass_by_pass():
        for release in members(group).values():
            reconcile(release.workload_id)
            outcomes = {each.outcome for each in members(group).values()}
            if len(outcomes) > 1:
                raise RuntimeError(outcomes)
        return outcomes == {"succeeded"}

    rig.step = lambda: None
    rig.until(pass_by_pass)

    web = members(group)["web"]
    rig.step = lambda: reconcile(web.workload_id)
    rig.reach(web, "succeeded")
    with pytest.raises(Conflict, match="The group has succeeded"):
        group_decisions.rollback(rig.releaser, group.pk)


def test_pausing_one_member_stops_the_others_in_the_middle_of_a_batch(rig, kube):
    kube.workload("Deployment", replicas=2)
    kube.workload("StatefulSet", "worker", replicas=3)
    group = start_group(rig, auto("100%"), kinds={"worker": "StatefulSet"}, web=V2, worker=SLOW)
    rig.until(lambda: kube.images("worker")[SLOW] == 1 and opened(group)["web"])
    decisions.pause(rig.releaser, members(group)["web"].pk)
    rig.settle()
    kube.make_ready(SLOW)
    rig.until(lambda: members(group)["worker"].counts["new_ready"] == 1)
    rig.settle()
    assert kube.images("worker") == {SLOW: 1, V1: 2}
    assert members(group)["worker"].reason_code == "group_paused"

    group_decisions.resume(rig.releaser, group.pk)
    rig.until(lambda: kube.make_ready(SLOW) and summary(group).state == "succeeded")


def test_a_newer_template_takes_its_members_place_and_inherits_no_approval(rig, kube, pair):
    plan = {"batches": [{"replicas": size, "approvals": 1} for size in (1, 2, "100%")]}
    group = start_group(rig, plan, web=V2, worker=V2)
    approve(rig, group, 1)
    seen, first = gate(rig, group, 2), members(group)["worker"]
    with Observer(kube, "Deployment", "worker") as worker:
        kube.apply(kube.manifest("Deployment", "worker", 4, V3), "owner", force=True)
        assert gate(rig, group, 1).releases == [members(group)["worker"].pk] != [first.pk]
        with pytest.raises(Conflict, match="Batch 1 is awaiting approval"):
            group_decisions.approve(rig.approver, group.pk, 2, expect=seen.expect)
        rig.settle()
        worker.allow(V3, 1)
        approve(rig, group, 1)
        gate(rig, group, 2)
    with pytest.raises(Conflict, match="has changed since you saw it"):
        group_decisions.approve(rig.approver, group.pk, 2, expect=seen.expect)
    assert opened(group) == {"web": 1, "worker": 1}


@pytest.mark.parametrize("how", ["deleted", "detached"])
def test_a_member_that_leaves_halts_the_rest_until_a_person_resumes(rig, kube, pair, how):
    group = start_group(rig, "1,100%", web=V2, worker=V2)
    gate(rig, group, 2)
    if how == "deleted":
        kube.delete("deployments", "worker")
    else:
        holds.detach(rig.approver, members(group)["worker"].workload_id)
        FollowUp.objects.update(at="2020-01-01T00:00Z")
        follow_ups.run_left_behind()
    reach(rig, group, "halted")
    assert f"{kube.namespace}/worker in test has left the group" in summary(group).reason
    group_decisions.resume(rig.releaser, group.pk)
    approve(rig, group, 2)
    reach(rig, group, "succeeded")
    assert list(members(group)) == ["web"]


def test_an_emergency_goes_ahead_alone_and_the_group_says_so_after_a_rollback(rig, kube, pair):
    group = start_group(rig, web=V2, worker=V2)
    gate(rig, group, 2)
    web = members(group)["web"]
    emergencies.override(rig.admin, web.pk, "Outage")
    rig.reach(web, "succeeded")
    assert gate(rig, group, 2).releases == [members(group)["worker"].pk]
    group_decisions.rollback(rig.releaser, group.pk)
    reach(rig, group, "rolled_back")
    assert summary(group).reason.endswith("still on the new version: web")


def test_every_member_records_the_decisions_about_it(rig, kube, pair):
    group = start_group(rig, web=V2, worker=V2)
    approve(rig, group, 2)
    group_decisions.pause(rig.releaser, group.pk, "Lunch")
    group_decisions.rollback(rig.releaser, group.pk)
    for release in Release.objects.all():
        by_people = AuditEvent.objects.filter(release=release.pk).exclude(source="controller")
        actions = list(by_people.order_by("id").values_list("action", flat=True))
        assert actions == ["start", "approve", "pause", "rollback"]
