"""Releases and rollbacks of the kinds that delete pods, while stable pods are failing."""

from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.engine.values import NOT_READY
from dashboard.models import Claim, Release
from dashboard.services.releases import decisions
from rolloutweb.sandbox.api import ApiError
from rolloutweb.sandbox.status import UNREADY
from tests.support.holding import deploy
from tests.support.kinds import images_by_pod, set_unready, under_on_delete
from tests.support.observer import Observer
from tests.support.rig import CRASH, SLOW, V1, V2, V3, auto
from tests.support.waiting import wait_for

SET = "StatefulSet"
policies = pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
SHAPES = {
    "ordered": (SET, {}),
    "parallel": (SET, {"podManagementPolicy": "Parallel"}),
    "daemons": ("DaemonSet", {}),
    "clones": ("CloneSet", {}),
    "in-place": ("CloneSet", {"updateStrategy": {"type": "InPlaceIfPossible"}}),
}
shapes = pytest.mark.parametrize(("kind", "spec"), SHAPES.values(), ids=SHAPES)


def pods_of(kube, image):
    return sorted(name for name, runs in images_by_pod(kube).items() if runs == image)


def blocked(rig, release):
    rig.until(Release.objects.filter(problem__contains="so no ready pod may be replaced").exists)
    rig.miss_deadline(release, NOT_READY)


def force(rig, release):
    Release.objects.filter(pk=release.pk).update(forced=True)
    release.refresh_from_db()
    if release.halt_code:
        decisions.resume(rig.releaser, release.pk)


@policies
def test_a_promoted_fix_reaches_every_pod_although_pod_0_fails(rig, kube, policy):
    kube.make_unkind()
    before = kube.workload(SET, replicas=3, podManagementPolicy=policy)
    set_unready(kube, "web-0")
    with Observer(kube, SET, floor=2) as observer:
        observer.allow(V2, 3)
        release = rig.start(plan="1,100%", kind=SET)
        decisions.promote(rig.approver, release.pk)
        rig.reach(release, "succeeded")
    assert observer.created == ["web-0", "web-2", "web-1"]
    kube.wait_ready(SET, "web", 3)
    rig.assert_no_trace(before, V2)


@policies
def test_the_failing_pod_is_the_canary_and_no_other_follows_it(rig, kube, policy):
    spec = {"podManagementPolicy": policy, "updateStrategy": {"type": "RollingUpdate"}}
    before = kube.workload(SET, replicas=3, **spec)
    set_unready(kube, "web-1")
    with Observer(kube, SET, floor=2) as observer:
        observer.allow(V2, 1)
        release = rig.start(plan="1,100%", kind=SET)
        rig.until(lambda: "web-1" in observer.deleted)
        wait_for(lambda: pods_of(kube, V2) == ["web-1"])  # with Rolloutweb down
        rig.gate(release, 2)
        kube.apply(kube.manifest(SET, replicas=3, image=V2, **spec), "owner")
        assert pods_of(kube, V2) == ["web-1"]
        decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
    assert kube.images() == {V1: 3}
    rig.assert_no_trace(before, V1)


@policies
def test_a_statefulset_that_has_never_been_ready_takes_a_fix_gate_by_gate(rig, kube, policy):
    kube.apply(kube.manifest(SET, replicas=3, image=CRASH, podManagementPolicy=policy), "owner")
    wait_for(lambda: kube.images() == {CRASH: 3 if policy == "Parallel" else 1})
    with Observer(kube, SET) as observer:
        observer.allow(V2, 1)
        release = rig.gate(rig.start(plan="1,100%", kind=SET), 2)
        observer.allow(V2, 3)
        rig.approve(release, 2)
        rig.reach(release, "succeeded")
    assert kube.images() == {V2: 3}


@policies
def test_a_server_side_apply_cannot_end_on_delete(rig, kube, policy):
    spec = {"podManagementPolicy": policy, "updateStrategy": {"type": "RollingUpdate"}}
    kube.workload(SET, replicas=3, **spec)
    with Observer(kube, SET, floor=2) as observer:
        release = under_on_delete(rig, observer)
        with pytest.raises(ApiError, match=r"conflict.*updateStrategy\.type"):
            deploy(kube, SET, V2, **spec)
        rig.gate(release, 2)
        deploy(kube, SET, V2, **spec)


def test_an_edit_that_ends_on_delete_is_put_right_and_recorded(rig, kube):
    kube.workload(SET, replicas=3)
    with Observer(kube, SET, floor=2) as observer:
        release = under_on_delete(rig, observer)
        kube.patch("statefulsets", "web", {"spec": {"updateStrategy": {"type": "RollingUpdate"}}})
        rig.gate(release, 2)
    assert (pods_of(kube, V2), "drift" in rig.actions(release)) == (["web-0"], True)


def test_a_pod_that_scaling_adds_at_a_gate_is_given_time_to_start(rig, kube):
    kube.workload(SET, replicas=2)
    release = rig.gate(rig.start(plan="50%,100%", kind=SET), 2)
    wait_for(lambda: timezone.now() - release.created_at > timedelta(seconds=1))  # pods' times
    kube.make_unkind(start="5-5", stop="0-0")
    with Observer(kube, SET, image=V1) as observer:
        observer.allow(V2, 2)
        deploy(kube, SET, V2, 4)
        rig.until(lambda: Release.objects.get().counts["new_ready"] == 2)
        rig.gate(release, 2)
    assert "web-2" not in observer.deleted


@shapes
def test_a_rollback_does_what_is_safe_names_the_pod_and_can_be_forced(rig, kube, kind, spec):
    before = kube.workload(kind, replicas=4, **spec)
    with Observer(kube, kind) as observer:
        observer.allow(V2, 3)
        release = rig.gate(rig.start(plan="3,100%", kind=kind), 2)
        [stable], new = pods_of(kube, V1), pods_of(kube, V2)
        set_unready(kube, stable)
        set_unready(kube, new[-1])
        observer.allow(V2, 0)
        observer.floor = 2
        decisions.rollback(rig.releaser, release.pk)
        rig.until(lambda: pods_of(kube, V2) == new[:2])
        blocked(rig, release)
        assert release.state == "halted"
        assert f"pod {stable} on node" in release.reason
        assert pods_of(kube, V2) == new[:2]

        observer.floor = 0
        force(rig, release)
        rig.reach(release, "rolled_back")
    assert not kube.images()[V2]
    rig.assert_no_trace(before, V1)


@shapes
@pytest.mark.parametrize("held", [False, True], ids=["free", "held"])
def test_a_forced_rollback_ends_although_the_stable_version_no_longer_starts(
    rig, kube, kind, spec, held
):
    kube.apply(kube.manifest(kind, replicas=3, image=SLOW, **spec), "owner")
    wait_for(lambda: kube.make_ready(SLOW) == 3)
    kube.wait_ready(kind, "web", 3)
    for name in pods_of(kube, SLOW):  # or, updated in place, they would start at once again
        kube.patch("pods", name, {"metadata": {"annotations": {UNREADY: None}}})
    if held:
        rig.hold(auto("100%"), kind=kind)
    with Observer(kube, kind, floor=2) as observer:
        observer.allow(V2, 3)
        release = rig.start(plan=auto("100%"), kind=kind)
        rig.until(lambda: Release.objects.get().outcome)
        kube.wait_ready(kind, "web", 3)
        observer.allow(V2, 0)
        decisions.rollback(rig.releaser, release.pk)
        blocked(rig, release)
        [stable] = pods_of(kube, SLOW)
        assert f"pod {stable} on node" in release.reason

        observer.floor = 0
        force(rig, release)
        rig.reach(release, "rolled_back")
        if kind == SET:
            wait_for(lambda: kube.make_ready(SLOW) == 3)
    assert not kube.images()[V2]


@pytest.mark.parametrize("shape", ["parallel", "daemons", "clones"])
def test_unapproved_pods_that_wait_for_a_failing_one_do_not_block_its_fix(rig, kube, shape):
    kind, spec = SHAPES[shape]
    kube.workload(kind, replicas=3, **spec)
    rig.hold("1,100%", kind)
    deploy(kube, kind, V2, **spec)
    first = rig.opened_after()
    rig.approve(first, 1)
    rig.gate(first, 2)
    set_unready(kube, pods_of(kube, V1)[0])
    deploy(kube, kind, V3, **spec)
    second = rig.opened_after(first)
    Claim.objects.update(leftovers={})  # as if scaling had started that pod
    decisions.promote(rig.approver, second.pk)
    with Observer(kube, kind, floor=2, image=V1) as observer:
        observer.allow(V3, 3)
        rig.reach(second, "succeeded")
    assert kube.images() == {V3: 3}
