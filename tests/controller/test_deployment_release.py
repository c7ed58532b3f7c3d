"""A Deployment from take-over to hand-back, with the observer checking promises 1 and 2."""

import json
from collections import Counter

import pytest

from dashboard.kube import marks
from dashboard.services.audit import verification
from dashboard.services.common.errors import BadInput
from dashboard.services.releases import decisions
from tests.support.cluster import controller_of, image_of
from tests.support.observer import Observer
from tests.support.rig import CRASH, V1, V2, V3, auto, rolling
from tests.support.strategies import strategies_seen
from tests.support.waiting import wait_for


def names(kube, name="web"):
    return {pod["metadata"]["name"] for pod in kube.pods(name)}


def images_asked_for(kube):
    specs = [each["spec"] for each in kube.list("replicasets")]
    return {image_of(spec["template"]) for spec in specs if spec["replicas"]}


def through_the_gates(rig, release, observer, targets, spare, image=V2):
    """1, 30%, 100%, of which the last two come to `targets`."""
    some, total = targets
    observer.allow(image, 1)
    rig.gate(release, 2)
    assert rig.kube.images()[image] == 1
    observer.allow(image, some)
    rig.approve(release, 2)
    rig.gate(release, 3)
    assert rig.kube.images()[image] == some
    rig.until(lambda: rig.kube.images().total() == total + spare)
    assert (release.surge["spare"], release.surge["peak"]) == (spare, total + spare)
    observer.allow(image, total)
    rig.approve(release, 3)
    rig.reach(release, "succeeded")
    assert rig.kube.images() == {image: total}


# test_kinds.py has no surge with one pod unavailable.
@pytest.mark.parametrize(
    ("surge", "unavailable", "floor", "spare", "targets"),
    [
        ("25%", "25%", 8, 3, (3, 10)),
        (1, 0, 4, 1, (2, 4)),
        (0, "100%", 0, 0, (2, 4)),
        ("100%", 0, 4, 4, (2, 4)),
    ],
)
def test_pods_move_batch_by_batch_within_the_limits_and_under_its_own_strategy(
    rig, kube, surge, unavailable, floor, spare, targets
):
    some, total = targets
    before = kube.workload("Deployment", replicas=total, strategy=rolling(surge, unavailable))
    with (
        Observer(kube, "Deployment", floor=floor) as observer,
        strategies_seen(kube) as strategies,
    ):
        release = rig.start()
        through_the_gates(rig, release, observer, targets, spare)
        pods = names(kube)
        kube.wait_ready("Deployment", "web", total)
    assert names(kube) == pods
    assert observer.peak[V2] == total
    assert len(observer.created) == total + max(0, spare - 1), "a pod was started twice"
    assert strategies == [rolling(surge, unavailable)]
    rig.assert_no_trace(before, V2)
    labels = [pod["metadata"]["labels"] for pod in kube.pods()]
    assert {label["rolloutweb.io/release"] for label in labels} == {str(release.pk)}
    sizes = {"1": 1, "2": some - 1, "3": total - some}
    assert Counter(label["rolloutweb.io/batch"] for label in labels) == sizes
    assert [len(batch.pods) for batch in release.batches.all()] == [*sizes.values()]
    assert verification.verify().faults == []


def test_the_owners_next_apply_and_kubectl_undo_work_afterwards(rig, kube):
    kube.workload("Deployment", replicas=2, strategy=rolling(1, 0))
    rig.reach(rig.start(plan=auto(1, "100%")), "succeeded")
    kube.apply(kube.manifest("Deployment", replicas=2, image=V3, strategy=rolling(2, 1)), "owner")
    kube.wait_ready("Deployment", "web", 2)
    kube.kubectl("rollout", "undo", "deployment/web")
    after = kube.wait_ready("Deployment", "web", 2)
    assert kube.images() == {V2: 2}
    assert marks.read(after) is None


@pytest.mark.parametrize("lagging", [(), ("replicasets",), ("deployments",), ("pods",)])
def test_a_native_controller_that_lags_by_a_second_moves_no_extra_pod(rig, kube, lagging):
    kube.workload("Deployment", replicas=4, strategy=rolling(0, 1))
    with (
        Observer(kube, "Deployment", floor=3, ceiling=5) as observer,
        kube.sandbox.lag(1, *lagging),
    ):
        observer.allow(V2, 1)
        release = rig.gate(rig.start(plan="1,2,100%"), 2)
        observer.allow(V2, 2)
        rig.approve(release, 2)
        rig.gate(release, 3)
        rig.settle()
        assert kube.images() == {V1: 2, V2: 2}


def test_without_surge_the_first_step_holds_every_time(rig, kube):
    """The step that is closest to the native controller's rule for a lone ReplicaSet."""
    kube.workload("Deployment", replicas=3, strategy=rolling(0, 1))
    with Observer(kube, "Deployment", floor=2, ceiling=4) as observer:
        observer.allow(V2, 1)
        for _ in range(10):
            release = rig.gate(rig.start(plan="1,100%"), 2)
            assert kube.images() == {V1: 2, V2: 1}
            decisions.rollback(rig.releaser, release.pk)
            rig.reach(release, "rolled_back")


@pytest.mark.parametrize("replicas", [0, 1])
def test_with_one_replica_or_none_approval_comes_before_any_write(rig, kube, replicas):
    before = kube.workload("Deployment", replicas=replicas)
    with Observer(kube, "Deployment", floor=replicas) as observer:
        release = rig.start()
        assert release.state == "awaiting_approval"
        assert [batch.state for batch in release.batches.all()] == ["pending", "skipped", "skipped"]
        rig.settle()
        assert kube.get("deployments", "web")["metadata"] == before["metadata"]
        observer.allow(V2, replicas)
        rig.approve(release, 1)
        rig.reach(release, "succeeded")
    rig.assert_no_trace(before, V2)
    assert kube.images()[V2] == kube.images().total() == replicas


def test_recreate_is_refused_unless_overlap_is_allowed_and_then_goes_pod_by_pod(rig, kube):
    before = kube.workload("Deployment", replicas=3, strategy={"type": "Recreate"})
    with pytest.raises(BadInput, match=r"Recreate.*allowOverlap"):
        rig.start()
    with Observer(kube, "Deployment", floor=2, ceiling=4) as observer:
        observer.allow(V2, 1)
        release = rig.gate(rig.start(plan={"batches": [1, 2, "100%"], "allowOverlap": True}), 2)
        assert kube.images() == {V1: 2, V2: 1}
        observer.allow(V2, 2)
        rig.approve(release, 2)
        rig.gate(release, 3)
        observer.allow(V2, 3)
        rig.approve(release, 3)
        rig.reach(release, "succeeded")
    rig.assert_no_trace(before, V2)


@pytest.mark.parametrize("decision", ["succeeded", "rolled_back"])
def test_a_paused_deployment_is_released_from_what_serves_and_stays_paused(rig, kube, decision):
    kube.workload("Deployment", replicas=2)
    kube.apply(kube.manifest("Deployment", replicas=2, image=V3, paused=True), "owner")
    before = kube.get("deployments", "web")
    with Observer(kube, "Deployment", floor=2) as observer:
        observer.allow(V2, 1)
        release = rig.gate(rig.start(plan="1,100%"), 2)
        assert kube.images() == {V1: 2, V2: 1}
        if decision == "succeeded":
            observer.allow(V2, 2)
            rig.approve(release, 2)
        else:
            decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, decision)
    image = V2 if decision == "succeeded" else V1
    assert kube.images() == {image: 2}
    rig.assert_no_trace(before, image)


def test_a_deployment_stuck_mid_rollout_takes_a_fix_and_drops_its_failing_pods_first(rig, kube):
    strategy = rolling(1, 1)
    kube.workload("Deployment", replicas=5, strategy=strategy)
    kube.apply(kube.manifest("Deployment", replicas=5, image=CRASH, strategy=strategy), "owner")
    wait_for(lambda: kube.images() == {V1: 4, CRASH: 2})
    with Observer(kube, "Deployment", floor=4) as observer:
        observer.allow(V2, 1)
        release = rig.gate(rig.start(plan="1,100%"), 2)
        assert kube.images() == {V1: 5, V2: 1}
        decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
    assert kube.images() == {V1: 5}


def test_with_no_revision_history_a_rollback_recreates_the_stable_set(rig, kube):
    before = kube.workload("Deployment", replicas=2, revisionHistoryLimit=0, strategy=rolling(1, 0))
    with Observer(kube, "Deployment", floor=2) as observer:
        observer.allow(V2, 2)
        release = rig.start(plan=auto("100%"))
        # Not "until a set is empty": the native controller may prune it before we look.
        rig.until(lambda: images_asked_for(kube) == {V2})
        wait_for(lambda: len(kube.list("replicasets")) == 1)
        decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
    assert kube.images() == {V1: 2}
    rig.assert_no_trace(before, V1)


def test_an_earlier_version_reuses_its_replica_set_and_a_lookalike_is_left_alone(rig, kube):
    neighbour = kube.manifest("Deployment", "other", replicas=1, image="other:v1")
    neighbour["spec"]["selector"]["matchLabels"] = {"app": "web"}
    neighbour["spec"]["template"]["metadata"]["labels"] = {"app": "web"}
    kube.apply(neighbour, "owner")
    kube.wait_ready("Deployment", "other", 1)
    kube.workload("Deployment", replicas=4)
    theirs = kube.pods("other")
    with Observer(kube, "Deployment", floor=3) as observer:
        observer.allow(V2, 4)
        rig.reach(rig.start(plan=auto("100%")), "succeeded")
        through_the_gates(rig, rig.start(V1), observer, (2, 4), 1, V1)
    assert kube.pods("other") == theirs
    assert Counter(controller_of(rs)["name"] for rs in kube.list("replicasets"))["web"] == 2


def test_at_a_gate_it_is_paused_and_further_passes_write_nothing(rig, kube):
    kube.workload("Deployment", replicas=3, strategy=rolling(1, 2))
    release = rig.gate(rig.start(plan="1,100%"), 2)
    spec = kube.get("deployments", "web")["spec"]
    assert (spec["paused"], spec["strategy"]) == (True, rolling(1, 2))
    kube.kubectl("wait", "deployment/web", "--for=jsonpath={.status.availableReplicas}=4")

    def everything():
        objects = [kube.list(resource) for resource in ("deployments", "replicasets", "pods")]
        return objects, rig.history(), list(release.batches.values())

    before = everything()
    for _ in range(3):
        rig.step()
    assert everything() == before


def test_the_original_annotation_is_a_patch_that_recovers_the_workload(rig, kube):
    before = kube.workload("Deployment", replicas=3, strategy={"type": "Recreate"})
    rig.gate(rig.start(plan={"batches": [1, "100%"], "allowOverlap": True}), 2)
    patch = kube.get("deployments", "web")["metadata"]["annotations"][marks.ORIGINAL]
    after = kube.patch("deployments", "web", json.loads(patch))
    assert after["spec"] | {"template": None} == before["spec"] | {"template": None}
    assert marks.read(after) is None
