"""What is particular to StatefulSets."""

import pytest

from dashboard.models import Release
from dashboard.services.common.errors import BadInput
from dashboard.services.releases import decisions
from tests.support.kinds import identities, images_by_pod, set_unready
from tests.support.observer import Observer
from tests.support.rig import CRASH, V1, V2, auto
from tests.support.waiting import wait_for

KIND = "StatefulSet"
policies = pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])


@policies
def test_the_highest_ordinals_go_first_wherever_they_start(rig, kube, policy):
    before = kube.workload(KIND, replicas=3, ordinals={"start": 9}, podManagementPolicy=policy)
    with Observer(kube, KIND, floor=2) as observer:
        observer.allow(V2, 2)
        release = rig.gate(rig.start(plan="2,100%", kind=KIND), 2)
        assert images_by_pod(kube) == {"web-9": V1, "web-10": V2, "web-11": V2}
        observer.allow(V2, 3)
        rig.approve(release, 2)
        rig.reach(release, "succeeded")
    rig.assert_no_trace(before, V2)


@policies
@pytest.mark.parametrize("outcome", ["succeeded", "rolled_back"])
def test_one_stuck_on_a_crash_looping_pod_takes_a_fix(rig, kube, policy, outcome):
    kube.workload(KIND, replicas=3, podManagementPolicy=policy)
    kube.apply(kube.manifest(KIND, replicas=3, image=CRASH, podManagementPolicy=policy), "owner")
    wait_for(lambda: kube.images() == {V1: 2, CRASH: 1})
    with Observer(kube, KIND, floor=2) as observer:
        observer.allow(V2, 1)
        release = rig.gate(rig.start(plan="1,100%", kind=KIND), 2)
        assert kube.images() == {V1: 2, V2: 1}
        if outcome == "succeeded":
            observer.allow(V2, 3)
            rig.approve(release, 2)
        else:
            decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, outcome)
        kube.wait_ready(KIND, "web", 3)
    assert kube.images() == {V2 if outcome == "succeeded" else V1: 3}


def test_a_last_batch_replaces_a_failing_pod_that_blocks_the_others(rig, kube):
    kube.workload(KIND, replicas=3)
    set_unready(kube, "web-0")
    with Observer(kube, KIND, floor=2) as observer, kube.sandbox.lag(0.3, "pods"):
        observer.allow(V2, 3)
        rig.reach(rig.start(plan=auto("100%"), kind=KIND), "succeeded")
    assert sorted(observer.created) == ["web-0", "web-1", "web-2"]


def test_a_finalizer_that_keeps_a_pods_successor_from_starting_is_named(rig, kube):
    kube.workload(KIND, replicas=1)
    kube.patch("pods", "web-0", {"metadata": {"finalizers": ["example.com/backup"]}})
    release = rig.start(plan=auto("100%"), kind=KIND)
    rig.until(
        lambda: "web-0 is deleted but waits for example.com/backup" in Release.objects.get().reason
    )
    kube.patch("pods", "web-0", {"metadata": {"finalizers": None}})
    rig.reach(release, "succeeded")


def test_parked_it_scales_with_the_stable_version_and_a_lost_canary_is_made_again(rig, kube):
    kube.workload(KIND, replicas=2)
    with Observer(kube, KIND) as observer:
        observer.allow(V2, 1)
        release = rig.gate(rig.start(plan="1,100%", kind=KIND), 2)
        canary = identities(kube, V2)
        kube.patch("statefulsets", "web", {"spec": {"replicas": 4}})
        wait_for(lambda: kube.images() == {V1: 3, V2: 1})
        kube.delete("pods", "web-1")
        wait_for(lambda: kube.images() == {V1: 4})
        rig.until(lambda: identities(kube, V2) - canary)
        rig.gate(release, 2)
        assert kube.images() == {V1: 3, V2: 1}


def test_what_a_statefulset_cannot_do_is_refused_with_the_reason(rig, kube):
    kube.workload(KIND, replicas=3)
    for options, words in [
        ({"maxSurge": 1}, "cannot surge"),
        ({"maxUnavailable": 0}, "cannot be 0"),
        ({"maxUnavailable": 2}, "looser"),
    ]:
        with pytest.raises(BadInput, match=words):
            rig.start(plan=auto("100%", **options), kind=KIND)
    strategy = {"type": "OnDelete", "rollingUpdate": None}
    kube.patch("statefulsets", "web", {"spec": {"updateStrategy": strategy}})
    with pytest.raises(BadInput, match="OnDelete"):
        rig.start(kind=KIND)


def test_a_pod_that_scaling_is_about_to_remove_does_not_count_as_available(rig, kube):
    kube.workload(KIND, replicas=6)
    release = rig.gate(rig.start(plan="5,100%", kind=KIND), 2)
    before = {pod["metadata"]["uid"] for pod in kube.pods() if pod["metadata"]["name"] < "web-4"}
    # Until this pod has gone, web-4 stays. After that, it can go at any moment.
    kube.patch("pods", "web-5", {"metadata": {"finalizers": ["example.com/backup"]}})
    kube.patch("statefulsets", "web/scale", {"spec": {"replicas": 4}})
    wait_for(lambda: len(kube.pods()) == 5)
    decisions.rollback(rig.releaser, release.pk)

    deleted = rig.until(lambda: before - {pod["metadata"]["uid"] for pod in kube.pods()})

    assert len(deleted) == 1
    kube.patch("pods", "web-5", {"metadata": {"finalizers": None}})
    rig.reach(release, "rolled_back")
    assert kube.images() == {V1: 4}


def test_a_rollback_removes_a_new_pod_that_scaling_has_left_above_a_failing_one(rig, kube):
    kube.workload(KIND, replicas=6)
    release = rig.gate(rig.start(plan="1,100%", kind=KIND), 2)
    # Kubernetes keeps web-5, the new pod, for as long as web-0 is down.
    set_unready(kube, "web-0")
    wait_for(lambda: kube.get("statefulsets", "web")["status"]["readyReplicas"] == 5)
    kube.patch("statefulsets", "web/scale", {"spec": {"replicas": 5}})
    stable = identities(kube, V1)

    decisions.rollback(rig.releaser, release.pk)

    rig.reach(release, "rolled_back")
    assert (kube.images(), identities(kube, V1)) == ({V1: 5}, stable)
