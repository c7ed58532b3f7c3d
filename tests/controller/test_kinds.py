"""What every kind does alike, with the observer checking promises 1 and 2."""

import pytest

from dashboard.kube.resources import dig
from dashboard.models import Release
from dashboard.services.releases import decisions
from tests.support.cluster import plural
from tests.support.kinds import KINDS, PARKED, STRICT, identities
from tests.support.observer import Observer
from tests.support.rig import CRASH, SLOW, V1, V2, V3, auto

pytestmark = pytest.mark.usefixtures("weather")
kinds = pytest.mark.parametrize("kind", KINDS)


def assert_parked(kube, kind):
    field, value = PARKED[kind]
    assert dig(kube.get(plural(kind), "web"), field) == value


@kinds
def test_pods_move_gate_by_gate_and_the_workload_is_handed_back(rig, kube, kind):
    before = kube.workload(kind, replicas=4, **STRICT[kind])
    with Observer(kube, kind, floor=3, ceiling=5) as observer:
        observer.allow(V2, 1)
        release = rig.gate(rig.start(plan="1,50%,100%", kind=kind), 2)
        assert kube.images() == {V1: 3, V2: 1}
        assert_parked(kube, kind)
        observer.allow(V2, 2)
        rig.approve(release, 2)
        rig.gate(release, 3)
        assert kube.images() == {V1: 2, V2: 2}
        generation = kube.get(plural(kind), "web")["metadata"]["generation"]
        rig.settle()
        assert kube.get(plural(kind), "web")["metadata"]["generation"] == generation
        observer.allow(V2, 4)
        rig.approve(release, 3)
        rig.reach(release, "succeeded")
        kube.wait_ready(kind, "web", 4)
    assert len(observer.created) == 4, "a pod was replaced twice"
    rig.assert_no_trace(before, V2)
    labels = [pod["metadata"]["labels"] for pod in kube.pods()]
    assert {label["rolloutweb.io/release"] for label in labels} == {str(release.pk)}
    assert sorted(label["rolloutweb.io/batch"] for label in labels) == list("1233")
    assert [len(batch.pods) for batch in release.batches.all()] == [1, 1, 2]

    kube.workload(kind, replicas=4, image=V3, **STRICT[kind])
    assert kube.images() == {V3: 4}


@kinds
def test_pause_stops_the_batch_in_flight_and_so_does_a_rollback(rig, kube, kind):
    before = kube.workload(kind, replicas=3, **STRICT[kind])
    with Observer(kube, kind, floor=2, ceiling=4) as observer:
        observer.allow(SLOW, 1)
        release = rig.start(SLOW, auto("100%"), kind)
        rig.until(lambda: kube.images()[SLOW])
        decisions.pause(rig.releaser, release.pk)
        rig.settle()
        kube.make_ready(SLOW)
        rig.until(lambda: Release.objects.get().counts["new_ready"] == 1)
        rig.settle()
        assert kube.images()[SLOW] == 1
        assert_parked(kube, kind)
        observer.allow(SLOW, 2)
        decisions.resume(rig.releaser, release.pk)
        rig.until(lambda: kube.images()[SLOW] == 2)
        decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
    assert kube.images() == {V1: 3}
    rig.assert_no_trace(before, V1)


@kinds
def test_a_rollback_at_a_gate_replaces_only_the_new_pods(rig, kube, kind):
    before = kube.workload(kind, replicas=3, **STRICT[kind])
    with Observer(kube, kind, floor=2, ceiling=4) as observer:
        observer.allow(V2, 2)
        release = rig.gate(rig.start(plan="2,100%", kind=kind), 2)
        stable = identities(kube, V1)
        observer.allow(V2, 0)
        decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
        kube.wait_ready(kind, "web", 3)
    assert kube.images() == {V1: 3}
    assert stable < identities(kube, V1)
    rig.assert_no_trace(before, V1)


@kinds
def test_a_rollback_still_works_once_every_pod_is_new(rig, kube, kind):
    before = kube.workload(kind, replicas=2, **STRICT[kind])
    with Observer(kube, kind, floor=1, ceiling=3) as observer:
        observer.allow(V2, 2)
        release = rig.start(plan=auto("100%"), kind=kind)
        rig.until(lambda: Release.objects.get().outcome)
        kube.wait_ready(kind, "web", 2)
        observer.allow(V2, 0)
        decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
    assert kube.images() == {V1: 2}
    rig.assert_no_trace(before, V1)


@kinds
def test_a_crashing_batch_halts_parked_with_its_reason_and_rolls_back(rig, kube, kind):
    before = kube.workload(kind, replicas=3, **STRICT[kind])
    with Observer(kube, kind, floor=2, ceiling=4) as observer:
        observer.allow(CRASH, 2)
        release = rig.miss_deadline(rig.start(CRASH, auto("100%"), kind), "CrashLoopBackOff")
        assert (release.state, release.reason_code) == ("halted", "CrashLoopBackOff")
        assert any(pod["name"] in release.reason for pod in release.batches.first().pods)
        rig.settle()
        assert_parked(kube, kind)
        observer.allow(CRASH, 0)
        decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
    assert kube.images() == {V1: 3}
    rig.assert_no_trace(before, V1)


# test_deployment_release.py asks this, and more, of Deployments.
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "Deployment"])
@pytest.mark.parametrize("replicas", [0, 1])
def test_with_one_replica_or_none_nothing_is_written_before_approval(rig, kube, kind, replicas):
    before = kube.workload(kind, replicas=replicas)
    with Observer(kube, kind) as observer:
        release = rig.gate(rig.start(kind=kind), 1)
        rig.settle()
        assert kube.get(plural(kind), "web")["spec"] == before["spec"]
        observer.allow(V2, replicas)
        rig.approve(release, 1)
        rig.reach(release, "succeeded")
    assert kube.images()[V2] == kube.images().total() == replicas
    rig.assert_no_trace(before, V2)
