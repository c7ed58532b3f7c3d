"""Groups that holds form from changes that arrive together."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from dashboard.controller.reconcile import reconcile
from dashboard.models import Claim, Group, Release, Workload
from dashboard.services.groups import decisions
from dashboard.services.holds import holds
from dashboard.services.releases import decisions as release_decisions
from tests.support.groups import approve, change, formed, gate, members, reach, summary
from tests.support.observer import Observer
from tests.support.rig import CRASH, V1, V2, V3, auto
from tests.support.waiting import wait_for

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


def test_a_fix_waits_for_a_member_that_is_still_rolling_back(rig, kube, monkeypatch):
    hold_all(rig, kube, auto(1, "100%"))
    change(kube, "web", V2)
    change(kube, "worker", CRASH)
    failed = formed(rig, 2)
    rig.until(lambda: kube.images("web")[V2] and kube.images("worker")[CRASH])
    decisions.rollback(rig.releaser, failed.pk)
    worker = members(failed)["worker"]
    with monkeypatch.context() as slow_web:
        slow_web.setattr(rig, "step", lambda: reconcile(worker.workload_id))
        rig.reach(worker, "rolled_back")
        change(kube, "worker", V3)
        group = formed(rig, 1, after=failed)
        rig.until(lambda: "/web in test has rolled back" in summary(group).reason)
    reach(rig, failed, "rolled_back")
    change(kube, "web", V2)
    formed(rig, 2, after=failed)


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has no row locks")
def test_a_decision_does_not_deadlock_with_a_member_that_joins(rig, kube, monkeypatch):
    hold_all(rig, kube)
    change(kube, "worker", V2)
    group = formed(rig, 1)
    gate(rig, group, 1)
    change(kube, "web", V2)  # its workload has the lower id
    web, pause, jobs = Workload.objects.get(name="web"), release_decisions.pause, []

    def join():
        try:
            wait_for(lambda: reconcile(web.pk) and web.releases.exists())
        finally:
            connection.close()

    def waits_for_a_lock():
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
            )
            return cursor.fetchone()

    with ThreadPoolExecutor(1) as pool:

        def pause_while_it_joins(*args):
            jobs.append(pool.submit(join))
            wait_for(waits_for_a_lock)
            return pause(*args)

        monkeypatch.setattr(release_decisions, "pause", pause_while_it_joins)
        decisions.pause(rig.releaser, group.pk)
        jobs[0].result()
    assert members(group)["web"].reason_code == "group_paused"
