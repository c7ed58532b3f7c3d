"""Pause, halt and roll back."""

from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.controller.passes import Pass
from dashboard.models import Claim, Hold, Release, Workload
from dashboard.services.releases import decisions
from tests.support.kinds import images_by_pod, set_unready
from tests.support.observer import Observer
from tests.support.rig import AT_ONCE, CRASH, SLOW, V1, V2, auto, rolling
from tests.support.waiting import wait_for


def test_a_crashing_image_is_rolled_back_with_no_ready_pod_lost(rig, kube):
    before = kube.workload("Deployment", replicas=5, strategy=rolling("25%", 0))
    with Observer(kube, "Deployment", floor=5, ceiling=7) as observer:
        observer.allow(CRASH, 2)
        release = rig.start(CRASH, auto("30%", "100%", onFailure="rollback"))
        rig.until(lambda: Release.objects.get().counts.get("new") == 2)
        rig.miss_deadline(release, "CrashLoopBackOff")
        rig.reach(release, "rolled_back")
    assert release.reason_code == "CrashLoopBackOff"
    assert sorted(observer.deleted) == sorted(observer.created), "a stable pod was replaced"
    assert [pod["gone"] for pod in release.batches.first().pods] == [True] * 2
    rig.assert_no_trace(before, V1)
    kube.apply(kube.manifest("Deployment", "web", 1, V2, strategy=rolling(1, 1)), "owner")


@pytest.mark.parametrize(
    ("image", "code"),
    [
        (CRASH, "CrashLoopBackOff"),
        ("app:nopull", "ImagePullBackOff"),
        ("app:unschedulable", "Unschedulable"),
    ],
)
def test_a_batch_that_misses_its_deadline_halts_and_names_the_reason(rig, kube, image, code):
    kube.workload("Deployment", replicas=2, strategy=rolling(1, 0))
    release = rig.miss_deadline(rig.start(image, "1,100%"), code)
    assert (release.state, release.reason_code) == ("halted", code)
    assert release.batches.first().pods[0]["name"] in release.reason
    rig.settle()
    assert kube.get("deployments", "web")["spec"]["strategy"] == rolling(1, 0)
    assert kube.images() == {V1: 2, image: 1}


def test_a_full_quota_is_named_and_resume_carries_on_once_it_is_raised(rig, kube):
    kube.workload("Deployment", replicas=2, strategy=rolling(1, 0))
    kube.kubectl("create", "quota", "tight", "--hard=pods=2")
    wait_for(lambda: kube.get("resourcequotas", "tight")["status"].get("used") == {"pods": "2"})
    release = rig.miss_deadline(rig.start(plan=auto("100%")), "quota")
    assert (release.state, release.reason_code) == ("halted", "quota")
    kube.delete("resourcequotas", "tight")
    rig.until(lambda: kube.images()[V2] == 1)
    assert rig.reach(release, "halted")
    decisions.resume(rig.releaser, release.pk)
    rig.reach(release, "succeeded")


def test_pause_stops_the_batch_in_flight_and_resume_finishes_it(rig, kube):
    kube.workload("Deployment", replicas=2, strategy=rolling(1, 0))
    with Observer(kube, "Deployment", floor=2, ceiling=3) as observer:
        observer.allow("app:slow1", 1)
        release = rig.start("app:slow1", auto("100%"))
        rig.until(lambda: len(kube.list("replicasets")) == 2)
        assert decisions.pause(rig.releaser, release.pk).state == "paused"
        rig.until(lambda: Release.objects.get().counts["new_ready"] == 1)
        rig.settle()
        assert kube.images() == {V1: 2, "app:slow1": 1}
        assert kube.get("deployments", "web")["spec"]["strategy"] == rolling(1, 0)
        observer.allow("app:slow1", 2)
        observer.ceiling = 4  # The second new pod can come before the old one goes.
        decisions.resume(rig.releaser, release.pk)
        rig.reach(release, "succeeded")


def test_a_rollback_can_be_paused_and_never_turns_forward(rig, kube):
    kube.workload("Deployment", replicas=2, strategy=rolling(1, 0))
    release = rig.gate(rig.start(plan="1,100%"), 2)
    decisions.rollback(rig.releaser, release.pk)
    decisions.pause(rig.releaser, release.pk)
    rig.settle()
    assert kube.images() == {V1: 2, V2: 1}
    assert decisions.resume(rig.releaser, release.pk).state == "rolling_back"
    rig.reach(release, "rolled_back")
    assert kube.images() == {V1: 2}


def test_a_rollback_after_the_hand_back_patch_takes_the_workload_again(rig, kube):
    before = kube.workload("Deployment", replicas=2, strategy=rolling(1, 0))
    with Observer(kube, "Deployment", floor=2, ceiling=4) as observer:
        observer.allow(V2, 2)
        release = rig.start(plan=auto("100%"))
        rig.until(lambda: Release.objects.get().outcome)
        rig.until(lambda: not kube.get("deployments", "web")["spec"].get("paused"))
        decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
    assert kube.images() == {V1: 2}
    rig.assert_no_trace(before, V1)


def test_a_pause_during_a_pass_stops_that_passs_writes(rig, kube, monkeypatch):
    kube.workload("Deployment", replicas=2)
    release = rig.gate(rig.start(plan="1,100%"), 2)
    decisions.approve(rig.approver, release.pk, 2)
    write = Pass.write

    def pause_first(self, writes):
        monkeypatch.undo()
        decisions.pause(rig.releaser, release.pk)
        write(self, writes)

    monkeypatch.setattr(Pass, "write", pause_first)
    rig.step()
    assert "batch_opened" in rig.actions(release)[-2:]
    rig.settle()
    assert kube.images() == {V1: 2, V2: 1}


def test_losing_readiness_closes_the_gate_and_voids_its_approvals(rig, kube):
    kube.workload("Deployment", replicas=2)
    release = rig.start(plan={"batches": [1, {"replicas": "100%", "approvals": 2}]})
    rig.approve(release, 2)
    canary = next(name for name, image in images_by_pod(kube).items() if image == V2)
    set_unready(kube, canary)
    rig.reach(release, "progressing")
    set_unready(kube, canary, None)
    rig.gate(release, 2)
    assert decisions.approve(rig.admin, release.pk, 2).state == "awaiting_approval"
    rig.approve(release, 2)
    rig.reach(release, "succeeded")
    assert "gate_closed" in rig.actions(release)


def test_a_failure_threshold_lets_a_batch_pass_with_an_unready_pod(rig, kube):
    kube.workload("Deployment", replicas=4, strategy=AT_ONCE)
    release = rig.gate(rig.start(plan={"batches": [3, "100%"], "failureThreshold": 1}), 2)
    first, second, _ = (name for name, image in images_by_pod(kube).items() if image == V2)
    set_unready(kube, first)
    rig.until(lambda: Release.objects.get().counts["new_ready"] == 2)
    assert Release.objects.get().state == "awaiting_approval"
    set_unready(kube, second)
    rig.reach(release, "progressing")


def test_a_timed_gate_opens_by_itself_and_not_before(rig, kube):
    kube.workload("Deployment", replicas=2)
    release = rig.start(plan={"batches": [1, {"replicas": "100%", "wait": "2s"}], "deadline": "1m"})
    offered = rig.reach(release, "waiting").offered_at
    assert Workload.objects.get().due_at <= offered + timedelta(seconds=2)
    rig.reach(release, "succeeded")
    assert release.batches.last().opened_at >= offered + timedelta(seconds=2)


def test_time_without_a_controller_does_not_count_against_the_deadline(rig, kube):
    kube.workload("Deployment", replicas=2, strategy=rolling(1, 0))
    release = rig.start(CRASH, auto("100%"))
    rig.until(lambda: Release.objects.get().problem_code == "CrashLoopBackOff")
    long_ago = timezone.now() - timedelta(hours=1)
    Release.objects.update(advanced_at=long_ago)
    Workload.objects.update(observed_at=long_ago)
    rig.step()
    release.refresh_from_db()
    assert release.state == "progressing"


def test_a_permission_lost_midway_halts_the_release_and_is_named(rig, kube):
    kube.workload("Deployment", replicas=2)
    release = rig.gate(rig.start(plan="1,100%"), 2)
    rules = [{"apiGroups": ["", "apps"], "resources": ["*"], "verbs": ["get", "list"]}]
    rig.connect(kube.sandbox.limited_kubeconfig(rules, kube.namespace))
    rig.approve(release, 2)
    rig.reach(release, "halted")
    assert release.reason_code == "cluster_permission"
    assert 'cannot patch resource "replicasets"' in release.reason


def test_a_rollback_ends_even_if_a_stable_pod_cannot_be_created(rig, kube):
    before = kube.workload("Deployment", replicas=3, strategy=rolling(0, 2))
    release = rig.gate(rig.start(plan="1,100%"), 2)
    kube.kubectl("create", "quota", "tight", "--hard=pods=2")
    wait_for(lambda: kube.get("resourcequotas", "tight")["status"].get("used"))
    decisions.rollback(rig.releaser, release.pk)
    rig.until(lambda: kube.images() == {V1: 2})
    Release.objects.update(plan=release.plan | {"deadline": "1s"})
    rig.reach(release, "rolled_back")
    assert kube.images() == {V1: 2}
    rig.assert_no_trace(before, V1)


def test_a_rollback_does_not_wait_out_the_plans_soak(rig, kube):
    before = kube.workload("Deployment", replicas=2, strategy=rolling(1, 1))
    release = rig.start(plan=auto("100%", minReadySeconds=3600))
    rig.until(lambda: kube.images()[V2])
    decisions.rollback(rig.releaser, release.pk)
    rig.reach(release, "rolled_back")
    rig.assert_no_trace(before, V1)


def test_resuming_does_not_put_two_versions_of_a_recreate_workload_side_by_side(rig, kube):
    kube.workload("Deployment", replicas=2)
    rig.hold(auto(1, "100%"))
    template = kube.manifest("Deployment", image=V2)["spec"]["template"]
    strategy = {"type": "Recreate", "rollingUpdate": None}
    with Observer(kube, "Deployment", floor=2):
        kube.patch("deployments", "web", {"spec": {"template": template, "strategy": strategy}})
        release = rig.reach(rig.opened_after(), "halted")
        decisions.resume(rig.releaser, release.pk)
        assert "allowOverlap" in rig.reach(release, "halted").reason


def test_a_returning_hold_lets_a_bypass_that_is_still_making_progress_finish(rig, kube):
    kube.workload("Deployment", replicas=2, strategy=rolling(1, 0))
    rig.hold("100%")
    template = kube.manifest("Deployment", image="app:slow600")["spec"]["template"]
    kube.patch("deployments", "web", {"spec": {"template": template, "paused": None}})
    rig.until(lambda: Workload.objects.get().notice_code == "waiting")
    wait_for(lambda: kube.images()["app:slow600"])
    long_ago = timezone.now() - timedelta(hours=1)
    Hold.objects.update(created_at=long_ago - timedelta(hours=1))
    Claim.objects.update(ended_at=long_ago)
    rig.step()
    assert not kube.get("deployments", "web")["spec"].get("paused")


@pytest.mark.parametrize("own", [rolling("25%", "25%"), rolling(0, 1)], ids=["default", "no surge"])
def test_with_every_pod_new_and_unready_the_stable_set_grows_before_the_other_goes(rig, kube, own):
    """With both sets empty, Kubernetes would fill that of the spec's template again."""
    kube.workload("Deployment", replicas=2, strategy=own)
    release = rig.start(SLOW, "1,100%")
    rig.until(lambda: kube.images()[SLOW])
    kube.kubectl("scale", "deploy/web", "--replicas=0")
    wait_for(lambda: not kube.pods())
    kube.kubectl("scale", "deploy/web", "--replicas=2")
    wait_for(lambda: kube.images() == {SLOW: 2})
    with Observer(kube, "Deployment", image=V1) as observer:
        observer.allow(SLOW, 1)
        rig.until(lambda: kube.images()[SLOW] == 1 and kube.images()[V1])
        rig.settle()
        decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
    assert (kube.images(), len(observer.created) <= 3) == ({V1: 2}, True)
