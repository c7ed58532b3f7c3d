import time

import pytest

from rolloutweb.sandbox.nodes import START, UNREACHABLE
from rolloutweb.sandbox.status import condition
from tests.support.cluster import Kube, image_of, is_ready, plural
from tests.support.pods import container, make_pod, pod_once, reason
from tests.support.waiting import wait_for

APART = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {
                "topologyKey": "kubernetes.io/hostname",
                "labelSelector": {"matchLabels": {"app": "web"}},
            }
        ]
    }
}


def warning(kube, why):
    events = wait_for(lambda: [each for each in kube.list("events") if each["reason"] == why])
    assert events[0]["type"] == "Warning"
    return events[0]["message"]


def replicas(kube, kind="Deployment"):
    return kube.get(plural(kind), "web")["spec"]["replicas"]


def test_a_pod_takes_the_namespaces_time_to_start_and_to_stop(kube):
    kube.make_unkind(start="0.6-0.8", stop="0.6-0.8")
    began = time.monotonic()
    make_pod(kube)
    pod_once(kube, is_ready)
    ready = time.monotonic()
    kube.delete("pods", "one")
    wait_for(lambda: not kube.list("pods"))
    assert min(ready - began, time.monotonic() - ready) >= 0.6


def test_a_pod_stops_within_its_grace_period(kube):
    kube.make_unkind(start="0", stop="600")
    make_pod(kube, terminationGracePeriodSeconds=1)
    pod_once(kube, is_ready)
    kube.delete("pods", "one")
    wait_for(lambda: not kube.list("pods"))


def test_a_terminating_pod_counts_against_the_quota(kube):
    kube.make_unkind(start="0", stop="600")
    kube.quota(pods=1)
    kube.workload("Deployment", replicas=1)
    kube.delete("pods", kube.pods()[0]["metadata"]["name"])
    assert "exceeded quota" in warning(kube, "FailedCreate")
    assert (len(kube.list("pods")), kube.pods()) == (1, [])


def test_a_flapping_pod_loses_and_regains_readiness_without_a_restart(kube):
    make_pod(kube, "app:flap0.4of0.8")
    pod_once(kube, is_ready)
    pod_once(kube, lambda pod: not is_ready(pod))
    assert container(pod_once(kube, is_ready))["restartCount"] == 0


@pytest.mark.parametrize(
    ("image", "phase", "why"),
    [
        ("app:neverready", "Running", "Unhealthy"),
        ("app:nomount", "Pending", "FailedMount"),
        ("app:refused", "Failed", "OutOfcpu"),
    ],
)
def test_a_pod_that_never_serves_has_a_warning(kube, image, phase, why):
    make_pod(kube, image)
    warning(kube, why)
    pod = kube.get("pods", "one")
    assert (pod["status"]["phase"], is_ready(pod)) == (phase, False)


@pytest.mark.parametrize(
    ("in_container", "in_pod", "waiting", "why"),
    [
        (
            {"envFrom": [{"configMapRef": {"name": "a"}}]},
            {},
            "CreateContainerConfigError",
            "Failed",
        ),
        (
            {"env": [{"name": "K", "valueFrom": {"configMapKeyRef": {"name": "a", "key": "k"}}}]},
            {},
            "CreateContainerConfigError",
            "Failed",
        ),
        (
            {},
            {"volumes": [{"name": "v", "configMap": {"name": "a"}}]},
            "ContainerCreating",
            "FailedMount",
        ),
    ],
)
def test_a_pod_starts_only_once_its_configmap_exists(kube, in_container, in_pod, waiting, why):
    make_pod(kube, containers=[{"name": "app", "image": "app:v1", **in_container}], **in_pod)
    assert 'configmap "a" not found' in warning(kube, why)
    assert container(kube.get("pods", "one"))["state"]["waiting"]["reason"] == waiting
    kube.create({"kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": "1"}})
    pod_once(kube, is_ready)


def test_an_optional_configmap_may_be_missing(kube):
    make_pod(kube, volumes=[{"name": "v", "configMap": {"name": "a", "optional": True}}])
    pod_once(kube, is_ready)


def test_an_evicted_pod_stays_as_failed_beside_its_successor(kube):
    kube.workload("Deployment", replicas=1)
    name = kube.pods()[0]["metadata"]["name"]
    kube.evict(name)
    pod = kube.get("pods", name)
    assert (pod["status"]["reason"], is_ready(pod)) == ("Evicted", False)
    assert reason(pod, "DisruptionTarget") == "TerminationByKubelet"
    assert kube.kubectl("logs", name).stdout.splitlines()[-1] == "stopped"
    wait_for(lambda: [is_ready(pod) for pod in kube.pods()] == [True])


def test_a_daemonset_stops_counting_a_dead_node_and_rolls_past_it(kube):
    # The dead node is not desired any more, but its pod still uses up one of maxUnavailable.
    kube.workload("DaemonSet", replicas=3, updateStrategy={"rollingUpdate": {"maxUnavailable": 2}})
    node = kube.pods()[0]["spec"]["nodeName"]
    kube.kill_node(node)
    taints = kube.get("nodes", node)["spec"]["taints"]
    assert {(each["key"], each["effect"]) for each in taints} == {
        (UNREACHABLE, "NoSchedule"),
        (UNREACHABLE, "NoExecute"),
    }
    kube.kubectl("set", "image", "daemonset/web", "app=app:v2")
    assert kube.wait_ready("DaemonSet", "web", 2)["status"]["numberMisscheduled"] == 1
    [stuck] = [pod for pod in kube.list("pods") if pod["spec"]["nodeName"] == node]
    assert (image_of(stuck), "deletionTimestamp" in stuck["metadata"]) == ("app:v1", True)
    kube.revive_node(node)
    kube.wait_ready("DaemonSet", "web", 3)


def test_a_dead_node_gets_no_pod_starts_none_and_leaves_none_behind(sandbox):
    with Kube(sandbox) as kube:
        node = kube.add_node()
        kube.kill_node(node)
        make_pod(kube, nodeName=node)
        kube.workload("Deployment", replicas=4)
        assert node not in {pod["spec"]["nodeName"] for pod in kube.pods()}
        assert not container(kube.get("pods", "one"))
    wait_for(lambda: not kube.list("pods"))
    assert node not in {each["metadata"]["name"] for each in kube.list("nodes")}


def test_a_shared_node_cannot_be_killed(kube):
    with pytest.raises(AssertionError, match="its own"):
        kube.kill_node("node-1")


@pytest.mark.parametrize("words", ["anti-affinity", "free ports"])
def test_a_pod_with_no_room_waits_until_another_goes(kube, words):
    manifest = kube.manifest("Deployment", replicas=4)
    spec = manifest["spec"]["template"]["spec"]
    if words == "anti-affinity":
        spec["affinity"] = APART
    else:
        spec["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8080}]
    kube.apply(manifest, "owner")
    [waiting] = wait_for(lambda: [pod for pod in kube.pods() if reason(pod, "PodScheduled")])
    assert words in condition(waiting, "PodScheduled")["message"]
    wait_for(lambda: sum(map(is_ready, kube.pods())) == 3)
    # Without its ReplicaSet, no successor competes for the room.
    kube.kubectl("delete", "deploy,rs", "--all", "--cascade=orphan")
    kube.delete("pods", next(filter(is_ready, kube.list("pods")))["metadata"]["name"])
    wait_for(lambda: is_ready(kube.get("pods", waiting["metadata"]["name"])))


@pytest.mark.parametrize("kind", ["Deployment", "CloneSet"])
def test_admission_adds_its_default_only_here_and_only_meanwhile(kube, sandbox, kind):
    def annotations(where, name):
        stored = where.apply(where.manifest(kind, name, replicas=0), "owner")
        return stored["spec"]["template"]["metadata"].get("annotations")

    with Kube(sandbox) as other, kube.admission_default([plural(kind)], ("example.com/a", "on")):
        assert annotations(kube, "web") == {"example.com/a": "on"}
        assert annotations(other, "web") is None
    assert annotations(kube, "later") is None


def test_an_autoscaler_follows_load_that_spreads_over_the_pods(kube):
    manifest = kube.manifest("Deployment", replicas=2)
    manifest["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "2"}}
    kube.apply(manifest, "owner")
    kube.autoscale("Deployment", "web", 1, 10, "cpu")
    kube.set_load("web", cpu_total=300)
    kube.wait_ready("Deployment", "web", 4)
    kube.set_load("web", cpu_total=70)
    kube.wait_ready("Deployment", "web", 1)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "CloneSet"])
def test_memory_that_each_pod_uses_drives_an_autoscaler_to_its_maximum(kube, kind):
    kube.workload(kind, replicas=2)
    kube.autoscale(kind, "web", 1, 4)
    kube.set_load("web", memory_each=100)
    wait_for(lambda: replicas(kube, kind) == 4)


def test_a_native_rollout_finishes_in_any_weather(kube, weather):
    kube.workload("StatefulSet", replicas=2)
    kube.workload("StatefulSet", replicas=2, image="app:v2")
    annotations = kube.get("namespaces", kube.namespace)["metadata"].get("annotations", {})
    assert (START in annotations) == (weather == "unkind")
