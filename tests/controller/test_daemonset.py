"""What is particular to DaemonSets."""

import pytest

from dashboard.services.common.errors import BadInput
from tests.support.cluster import POOL
from tests.support.kinds import identities, images_by_pod, set_unready
from tests.support.observer import Observer
from tests.support.rig import V1, V2, auto, rolling
from tests.support.waiting import wait_for

KIND = "DaemonSet"


def test_a_node_that_joins_at_a_gate_ends_up_with_the_stable_version(rig, kube):
    before = kube.workload(KIND, replicas=3)
    with Observer(kube, KIND, floor=2) as observer:
        observer.allow(V2, 1)
        release = rig.gate(rig.start(plan="1,100%", kind=KIND), 2)
        canary = identities(kube, V2)
        observer.allow(V2, 2)
        kube.add_node()
        wait_for(lambda: kube.images() == {V1: 2, V2: 2})
        observer.allow(V2, 1)
        observer.floor = 3
        rig.until(lambda: kube.images() == {V1: 3, V2: 1})
        rig.settle()
        assert identities(kube, V2) == canary
        assert "excess" in rig.actions(release)
        observer.allow(V2, 4)
        rig.approve(release, 2)
        rig.reach(release, "succeeded")
    rig.assert_no_trace(before, V2)


def test_a_node_that_joins_in_mid_batch_counts_towards_the_batch(rig, kube):
    kube.workload(KIND, replicas=3)
    with Observer(kube, KIND, floor=2) as observer:
        observer.allow("app:slow1", 2)
        release = rig.start("app:slow1", "2,100%", KIND)
        rig.until(lambda: kube.images()["app:slow1"])
        kube.add_node()
        wait_for(lambda: kube.images().total() == 4)
        rig.gate(release, 2)
    assert kube.images() == {V1: 2, "app:slow1": 2}
    assert len(observer.deleted) == 1


def test_a_pod_on_a_node_that_was_tainted_since_does_not_stall_the_release(rig, kube):
    kube.workload(KIND, replicas=3)
    taint = {"key": "example.com/retiring", "effect": "NoSchedule"}
    kube.patch("nodes", kube.pods()[0]["spec"]["nodeName"], {"spec": {"taints": [taint]}})
    # The taint alone does not make the controller count again.
    kube.patch("daemonsets", "web", {"spec": {"revisionHistoryLimit": 5}})
    wait_for(lambda: kube.get("daemonsets", "web")["status"]["numberMisscheduled"] == 1)
    with Observer(kube, KIND, floor=1) as observer:
        observer.allow(V2, 1)
        release = rig.gate(rig.start(plan="1,100%", kind=KIND), 2)
        observer.allow(V2, 2)
        rig.approve(release, 2)
        rig.reach(release, "succeeded")
    assert kube.images() == {V2: 2}


def test_a_held_change_that_selects_more_nodes_is_recorded_and_does_not_loop(rig, kube):
    kube.workload(KIND, replicas=1)
    node, taint = kube.add_node("spare"), {"key": "example.com/special", "effect": "NoSchedule"}
    pool = {POOL: f"{kube.namespace}-web"}
    kube.patch("nodes", node, {"metadata": {"labels": pool}, "spec": {"taints": [taint]}})
    rig.hold(kind=KIND)
    manifest = kube.manifest(KIND, replicas=1, image=V2)
    manifest["spec"]["template"]["spec"]["tolerations"] = [taint]
    with Observer(kube, KIND, floor=1) as observer:
        observer.allow(V2, 1)
        kube.apply(manifest, "owner")
        wait_for(lambda: kube.images() == {V1: 1, V2: 1})
        release = rig.gate(rig.opened_after(), 1)
        rig.settle()
    assert observer.deleted == []
    assert "excess" in rig.actions(release)


def test_an_unready_pod_goes_first_and_an_on_delete_daemonset_stays_so(rig, kube):
    before = kube.workload(KIND, replicas=3, updateStrategy={"type": "OnDelete"})
    failing = max(images_by_pod(kube))
    set_unready(kube, failing)
    with Observer(kube, KIND, floor=2) as observer:
        observer.allow(V2, 3)
        rig.reach(rig.start(plan=auto(1, "100%"), kind=KIND), "succeeded")
    assert observer.deleted[0] == failing
    rig.assert_no_trace(before, V2)


def test_what_a_daemonset_cannot_do_is_refused_with_the_reason(rig, kube):
    kube.workload(KIND, replicas=1, updateStrategy=rolling(1, 0))
    with pytest.raises(BadInput, match="maxUnavailable is 0"):
        rig.start(kind=KIND)
    with pytest.raises(BadInput, match="cannot surge"):
        rig.start(plan=auto("100%", maxSurge=1), kind=KIND)
    with pytest.raises(BadInput, match="no replica count"):
        rig.scale(3, "100%", KIND)
