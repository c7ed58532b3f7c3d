"""Scale releases."""

import pytest

from dashboard.models import Release
from dashboard.services.common.errors import BadInput, Conflict
from dashboard.services.releases import decisions
from tests.support.cluster import plural
from tests.support.kinds import identities
from tests.support.observer import Observer
from tests.support.rig import V1, V2, auto
from tests.support.waiting import wait_for

scalable = pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "CloneSet"])


def size(kube, kind="Deployment"):
    return kube.get(plural(kind), "web")["spec"]["replicas"]


def through(rig, release, kind, sizes):
    """Approve each gate, and see the workload rest at each size."""
    for batch, replicas in enumerate(sizes[:-1], start=2):
        rig.gate(release, batch)
        assert size(rig.kube, kind) == len(rig.kube.pods()) == replicas
        rig.approve(release, batch)
    rig.reach(release, "succeeded")
    assert size(rig.kube, kind) == len(rig.kube.pods()) == sizes[-1]
    assert [batch.target for batch in release.batches.all()] == sizes


@pytest.mark.parametrize(
    ("kind", "up", "down", "sizes"),
    [
        ("Deployment", "1,50%,100%", {"sizing": "incremental", "batches": [1, 3]}, [3, 0]),
        ("StatefulSet", {"sizing": "incremental", "batches": [1, 1, 2]}, {"numBatches": 2}, [2, 0]),
        ("CloneSet", {"numBatches": 3}, "75%,100%", [1, 0]),
    ],
)
def test_a_workload_grows_from_zero_and_shrinks_to_it_in_batches(rig, kube, kind, up, down, sizes):
    before = kube.workload(kind, replicas=0)
    release = rig.scale(4, up, kind)
    through(rig, release, kind, [1, 2, 4])
    assert [len(batch.pods) for batch in release.batches.all()] == [1, 1, 2]
    through(rig, rig.scale(0, down, kind), kind, sizes)
    rig.assert_no_trace(before, V1)
    kube.apply(kube.manifest(kind, replicas=1), "owner")


@scalable
def test_a_rollback_returns_to_the_first_size_from_either_side(rig, kube, kind):
    before = kube.workload(kind, replicas=2)
    for replicas, midway in [(4, 3), (0, 1)]:
        release = rig.gate(rig.scale(replicas, "1,100%", kind), 2)
        assert len(kube.pods()) == midway
        decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
        assert len(kube.pods()) == 2
        rig.assert_no_trace(before, V1)


def test_pause_stops_a_statefulset_that_is_adding_its_pods_one_by_one(rig, kube):
    kube.workload("StatefulSet", replicas=0, image="app:slow600")
    release = rig.scale(3, auto("100%"), "StatefulSet")
    rig.until(kube.pods)
    decisions.pause(rig.releaser, release.pk)
    rig.settle()
    assert size(kube, "StatefulSet") == 1
    decisions.resume(rig.releaser, release.pk)
    rig.until(lambda: size(kube, "StatefulSet") == 3)


def test_pods_that_never_get_ready_miss_the_deadline_and_are_taken_away(rig, kube):
    before = kube.workload("Deployment", replicas=0, image="app:nopull")
    release = rig.scale(2, auto(1, "100%", onFailure="rollback"))
    with Observer(kube, "Deployment", ceiling=1):
        rig.miss_deadline(release, "ImagePullBackOff")
        rig.reach(release, "rolled_back")
    assert release.reason_code == "ImagePullBackOff"
    rig.assert_no_trace(before, "app:nopull")


@scalable
def test_it_is_refused_when_an_autoscaler_owns_the_size(rig, kube, kind):
    workload = kube.workload(kind, replicas=0)
    target = {"apiVersion": workload["apiVersion"], "kind": kind, "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 5}
    kube.create({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "auto"}, "spec": spec})
    with pytest.raises(Conflict, match="autoscaler auto"):
        rig.scale(3, "100%", kind)
    assert not Release.objects.exists()


def test_a_size_or_plan_that_cannot_work_is_refused(rig, kube):
    kube.workload("Deployment", replicas=1)
    for replicas, plan, words in [
        (1, "100%", "unchanged"),
        (-1, "100%", "must be from 0"),
        (4, {"sizing": "incremental", "batches": [1, 1]}, "3"),
    ]:
        with pytest.raises(BadInput, match=words):
            rig.scale(replicas, plan)


@scalable
def test_someone_elses_scale_ends_the_release_and_stands(rig, kube, kind):
    kube.workload(kind, replicas=1)
    release = rig.gate(rig.scale(4, "1,100%", kind), 2)
    kube.patch(plural(kind), "web/scale", {"spec": {"replicas": 1}})
    rig.reach(release, "abandoned")
    assert "scaled to 1" in release.reason
    assert size(kube, kind) == 1


@scalable
def test_a_held_workload_scales_with_its_stable_version_and_stays_held(rig, kube, kind):
    kube.workload(kind, replicas=1)
    rig.hold(kind=kind)
    first = identities(kube, V1)
    with Observer(kube, kind, floor=1):
        release = rig.gate(rig.scale(3, "1,100%", kind), 2)
        kube.apply(kube.manifest(kind, replicas=2, image=V2), "owner")
        rig.approve(release, 2)
        rig.reach(release, "succeeded")
        rig.gate(rig.opened_after(release), 1)
        assert first < identities(kube, V1)
        kube.apply(kube.manifest(kind, replicas=4, image=V2), "owner")
        wait_for(lambda: kube.images() == {V1: 4})
