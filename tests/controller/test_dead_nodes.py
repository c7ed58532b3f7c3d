"""Nodes that stop answering, under the kinds that replace a pod by deleting it."""

from datetime import timedelta

import pytest

from dashboard.kube.workloads import KINDS, unreachable
from dashboard.models import Claim
from dashboard.services.clusters import clusters
from dashboard.services.holds import holds
from dashboard.services.releases import decisions
from tests.support.cluster import POOL, image_of, is_ready
from tests.support.holding import deploy
from tests.support.kinds import set_unready
from tests.support.observer import Observer
from tests.support.rig import V1, V2, auto
from tests.support.waiting import wait_for

KIND = "DaemonSet"


def images_by_node(kube):
    return {pod["spec"].get("nodeName"): image_of(pod) for pod in kube.pods()}


def kill_node_of(kube, image, name=None):
    pod = kube.get("pods", name) if name else next(p for p in kube.pods() if image_of(p) == image)
    node = pod["spec"]["nodeName"]
    kube.kill_node(node)
    return node


def left_out(rig, kube):
    client = clusters.client_for(rig.environment.cluster)
    snapshot = KINDS[KIND].observe(client, kube.get("daemonsets", "web"))
    return " ".join(reason.text for reason in snapshot.left_out)


@pytest.mark.parametrize("tolerations", [[], [{"operator": "Exists"}]], ids=["plain", "tolerant"])
@pytest.mark.parametrize("outcome", ["succeeded", "rolled_back"])
def test_the_live_nodes_proceed_and_the_dead_one_is_named(rig, kube, outcome, tolerations):
    manifest = kube.manifest(KIND, replicas=4)
    manifest["spec"]["template"]["spec"]["tolerations"] = tolerations
    kube.apply(manifest, "owner")
    before = kube.wait_ready(KIND, "web", 4)
    dead = kill_node_of(kube, V1)
    with Observer(kube, KIND, floor=2) as observer:
        observer.allow(V2, 1)
        release = rig.gate(rig.start(plan="1,100%", kind=KIND), 2)
        assert (release.total, images_by_node(kube)[dead]) == (3, V1)
        assert any(f"Node {dead} does not answer" in each["text"] for each in release.warnings)
        if outcome == "succeeded":
            observer.allow(V2, 3)
            rig.approve(release, 2)
        else:
            decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, outcome)
        image = V2 if outcome == "succeeded" else V1
        assert [image_of(pod) for pod in kube.pods() if is_ready(pod)] == [image] * 3
    rig.assert_no_trace(before, image)


def test_a_dead_node_counts_towards_max_unavailable(rig, kube):
    kube.workload(KIND, replicas=5, updateStrategy={"rollingUpdate": {"maxUnavailable": 2}})
    kill_node_of(kube, V1)
    with Observer(kube, KIND, floor=3) as observer:
        observer.allow(V2, 4)
        rig.reach(rig.start(plan=auto("100%"), kind=KIND), "succeeded")


def test_a_hold_outlasts_a_dead_node_and_updates_it_when_it_returns(rig, kube):
    before = kube.workload(KIND, replicas=3)
    dead = kill_node_of(kube, V1)
    hold = rig.hold(auto(1, "100%"), KIND).hold
    with Observer(kube, KIND, floor=1) as observer:
        observer.allow(V2, 3)
        deploy(kube, KIND, V2)
        rig.reach(rig.opened_after(), "succeeded")
        assert kube.images() == {V1: 1, V2: 2}
        observer.floor = 2
        kube.revive_node(dead)
        rig.until(lambda: kube.images() == {V2: 3})
        assert not left_out(rig, kube)
    kill_node_of(kube, V2)
    holds.lift(rig.approver, hold.pk)
    rig.until(lambda: Claim.objects.get().ended_at)
    rig.assert_no_trace(before, V2)


def test_a_node_that_dies_at_a_gate_and_returns_takes_its_turn(rig, kube):
    kube.workload(KIND, replicas=4)
    with Observer(kube, KIND, floor=2) as observer:
        observer.allow(V2, 1)
        release = rig.gate(rig.start(plan="1,2,100%", kind=KIND), 2)
        dead = kill_node_of(kube, V1)
        observer.allow(V2, 2)
        rig.settle()
        rig.approve(release, 2)
        rig.gate(release, 3)
        kube.revive_node(dead)
        wait_for(lambda: sum(map(is_ready, kube.pods())) == 4)
        observer.floor = 3
        observer.allow(V2, 4)
        rig.settle()
        rig.approve(release, 3)
        rig.reach(release, "succeeded")
    assert kube.images() == {V2: 4}


def test_a_node_that_dies_under_the_new_version_costs_no_second_node(rig, kube):
    before = kube.workload(KIND, replicas=3)
    with Observer(kube, KIND, floor=2) as observer:
        observer.allow(V2, 1)
        release = rig.gate(rig.start(plan="1,100%", kind=KIND), 2)
        dead = kill_node_of(kube, V2)
        rig.until(lambda: release.refresh_from_db() or release.problem_code)
        rig.miss_deadline(release, release.problem_code)
        assert dead in release.reason
        decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
        rig.assert_no_trace(before, V1)
        kube.revive_node(dead)
        wait_for(lambda: kube.images() == {V1: 3})


def test_a_dead_node_whose_pod_was_unready_already_shows_by_not_stopping_it(rig, kube, monkeypatch):
    monkeypatch.setattr(unreachable, "PATIENCE", timedelta(0))
    manifest = kube.manifest(KIND, replicas=3)
    manifest["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 1
    kube.apply(manifest, "owner")
    kube.wait_ready(KIND, "web", 3)
    name = kube.pods()[0]["metadata"]["name"]
    set_unready(kube, name)
    since = {"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    dead = kill_node_of(kube, V1, name)
    kube.patch("pods", f"{name}/status", {"status": {"conditions": [since]}})
    with Observer(kube, KIND, floor=1) as observer:
        observer.allow(V2, 2)
        rig.reach(rig.start(plan=auto(1, "100%"), kind=KIND), "succeeded")
    assert kube.images() == {V2: 2}
    assert dead in left_out(rig, kube)


def on_own_nodes(kube, kind, **spec):
    """Three pods, each on a node that no other test uses."""
    for _ in range(3):
        kube.add_node()
    manifest = kube.manifest(kind, replicas=3, **spec)
    apart = {"labelSelector": manifest["spec"]["selector"], "topologyKey": "kubernetes.io/hostname"}
    manifest["spec"]["template"]["spec"] |= {
        "nodeSelector": {POOL: f"{kube.namespace}-web"},
        "affinity": {
            "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
        },
    }
    kube.apply(manifest, "owner")
    return kube.wait_ready(kind, "web", 3)


@pytest.mark.parametrize("name", ["web-0", "web-2"])
def test_a_statefulset_halts_on_a_dead_node_names_it_and_goes_on_when_it_returns(rig, kube, name):
    on_own_nodes(kube, "StatefulSet")
    dead = kill_node_of(kube, V1, name)
    with Observer(kube, "StatefulSet", floor=2) as observer:
        observer.allow(V2, 3)
        release = rig.start(plan=auto(1, "100%"), kind="StatefulSet")
        rig.miss_deadline(release, unreachable.CODE)
        assert f"pod {name} is on node {dead}, which does not answer" in release.reason
        kube.revive_node(dead)
        decisions.resume(rig.releaser, release.pk)
        rig.reach(release, "succeeded")
    assert kube.images() == {V2: 3}


def test_a_cloneset_replaces_a_pod_of_a_dead_node_elsewhere(rig, kube):
    on_own_nodes(kube, "CloneSet")
    kill_node_of(kube, V1)
    kube.add_node()
    with Observer(kube, "CloneSet", floor=2) as observer:
        observer.allow(V2, 3)
        rig.reach(rig.start(plan=auto(1, "100%"), kind="CloneSet"), "succeeded")
    assert kube.images() == {V2: 3}


def test_a_cloneset_that_is_updated_in_place_halts_on_a_dead_node_and_names_it(rig, kube):
    on_own_nodes(kube, "CloneSet", updateStrategy={"type": "InPlaceIfPossible"})
    dead = kill_node_of(kube, V1)
    with Observer(kube, "CloneSet", floor=2) as observer:
        observer.allow(V2, 1)
        release = rig.start(plan=auto(1, "100%"), kind="CloneSet")
        rig.until(lambda: kube.images()[V2])
        rig.step()
        release.refresh_from_db()
        rig.miss_deadline(release, release.problem_code)
    assert f"node {dead}" in release.reason
