"""Ordinary scaling leaves a gate's wait, approvals and checks as they are."""

import pytest

from dashboard.models import Release
from dashboard.services.releases import decisions
from tests.support.cluster import image_of, is_ready
from tests.support.holding import SCALABLE
from tests.support.kinds import KINDS, scale, set_unready
from tests.support.rig import SLOW

TWO_APPROVALS = {"batches": ["50%", {"replicas": "100%", "approvals": 2}]}


def new_pods(kube):
    return [pod for pod in kube.pods() if image_of(pod) == SLOW]


def start_pods(rig, kube, count):
    """Let the slow pods finish starting, until the release has this many and is at rest."""

    def settled():
        kube.make_ready(SLOW)
        release = Release.objects.get()
        ready = release.counts.get("new") == release.counts.get("new_ready") == count
        return ready and release.offered_at and release.ready and not release.rescaled

    rig.until(settled)


def grow(rig, kube, kind):
    """From 2 to 3, which makes a half 2 pods. The second of them is still starting."""
    kube.add_node() if kind == "DaemonSet" else scale(kube, kind, 3)
    rig.until(lambda: len(new_pods(kube)) == 2 and not Release.objects.get().ready)


def at_gate(rig, kube, kind, plan):
    kube.workload(kind, replicas=2)
    release = rig.start(SLOW, plan, kind)
    start_pods(rig, kube, 1)
    release.refresh_from_db()
    return release


@pytest.mark.parametrize("kind", SCALABLE)
def test_scaling_up_and_down_restarts_neither_the_wait_nor_a_check(rig, kube, kind):
    plan = {"batches": ["50%", {"replicas": "100%", "wait": "1h"}]}
    release = at_gate(rig, kube, kind, plan | {"checks": [{"maxRestarts": 0, "for": "1h"}]})
    offer = release.offered_at, release.opening

    grow(rig, kube, kind)
    start_pods(rig, kube, 2)
    scale(kube, kind, 2)
    start_pods(rig, kube, 1)

    rig.reach(release, "waiting")
    assert (release.offered_at, release.opening) == offer
    assert [run.state for run in release.check_runs.all()] == ["running"]
    assert "readiness_lost" not in rig.actions(release)


@pytest.mark.parametrize("kind", SCALABLE)
def test_a_wait_outlasts_scaling_that_removes_the_canary_when_pods_are_slow(rig, kube, kind):
    kube.workload(kind, replicas=4)
    kube.make_unkind()
    plan = {"batches": [1, {"replicas": "100%", "wait": "1h"}], "checks": [{"maxRestarts": 0}]}
    release = rig.reach(rig.start(plan=plan, kind=kind), "waiting")
    offer = release.offered_at, release.opening

    for replicas in (5, 3, 4):
        scale(kube, kind, replicas)
        settled = Release.objects.filter(total=replicas, ready=True, rescaled=False)
        rig.until(settled.exists)

    rig.reach(release, "waiting")
    assert (release.offered_at, release.opening) == offer


@pytest.mark.parametrize("kind", KINDS)
def test_approvals_outlast_scaling_and_the_gate_waits_for_the_added_pod(rig, kube, kind):
    release = at_gate(rig, kube, kind, TWO_APPROVALS)
    rig.approve(release, 2)
    grow(rig, kube, kind)
    decisions.approve(rig.admin, release.pk, 2)
    rig.step()
    release.refresh_from_db()
    assert (release.opened, len(new_pods(kube))) == (1, 2)

    kube.make_ready(SLOW)
    rig.until(lambda: Release.objects.get().opened == 2)
    assert "gate_closed" not in rig.actions(release)


def test_a_canary_that_loses_readiness_during_scaling_voids_the_approvals(rig, kube):
    release = at_gate(rig, kube, "Deployment", TWO_APPROVALS)
    rig.approve(release, 2)
    grow(rig, kube, "Deployment")
    (canary,) = filter(is_ready, new_pods(kube))
    set_unready(kube, canary["metadata"]["name"])
    rig.until(lambda: "gate_closed" in rig.actions(release))
    assert Release.objects.get().offered_at is None
