import pytest

from rolloutweb.sandbox.api import ApiError
from rolloutweb.sandbox.status import UNREADY
from tests.support.cluster import is_ready
from tests.support.pods import container, make_pod, pod_once, reason
from tests.support.waiting import wait_for


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_a_native_controller_rolls_every_pod(kube, kind):
    kube.workload(kind, replicas=3)
    assert kube.images("web") == {"app:v1": 3}
    kube.workload(kind, replicas=3, image="app:v2")
    assert kube.images("web") == {"app:v2": 3}
    assert all(is_ready(pod) for pod in kube.pods("web"))


def test_a_daemonset_follows_nodes_that_come_and_go(kube):
    kube.workload("DaemonSet", replicas=2)
    node = kube.add_node()
    kube.wait_ready("DaemonSet", "web", 3)
    assert [pod["spec"]["nodeName"] for pod in kube.pods("web")].count(node) == 1
    kube.delete("nodes", node)
    wait_for(lambda: len(kube.pods("web")) == 2)


@pytest.mark.parametrize(
    ("image", "phase", "waiting"),
    [
        ("app:crash", "Running", "CrashLoopBackOff"),
        ("app:nopull", "Pending", "ImagePullBackOff"),
        ("missing:v2", "Pending", "ImagePullBackOff"),
    ],
)
def test_the_image_name_picks_the_fault(kube, image, phase, waiting):
    make_pod(kube, image)
    pod = pod_once(kube, container)
    assert pod["status"]["phase"] == phase
    assert container(pod)["state"]["waiting"]["reason"] == waiting
    assert reason(pod, "Ready") == "ContainersNotReady"


def test_a_slow_pod_turns_ready_by_itself(kube):
    make_pod(kube, "app:slow0.3")
    assert container(pod_once(kube, is_ready))["restartCount"] == 0


def test_a_slow_start_can_be_cut_short(kube):
    make_pod(kube, "app:slow600")
    assert not is_ready(pod_once(kube, container))
    assert kube.make_ready("app:slow600") == 1
    pod_once(kube, is_ready)


def test_an_unschedulable_image_gets_no_node(kube):
    make_pod(kube, "app:unschedulable")
    pod = pod_once(kube, lambda pod: reason(pod, "PodScheduled") == "Unschedulable")
    assert "nodeName" not in pod["spec"]


def test_a_pod_waits_for_a_node_that_matches_its_selector(kube):
    make_pod(kube, nodeSelector={"sandbox.rolloutweb.io/pool": f"{kube.namespace}-web"})
    pod_once(kube, lambda pod: reason(pod, "PodScheduled") == "Unschedulable")
    node = kube.add_node()
    assert pod_once(kube, is_ready)["spec"]["nodeName"] == node


def test_readiness_follows_a_gate_both_ways(kube):
    def set_gate(value):
        patch = {"status": {"conditions": [{"type": "Open", "status": value}]}}
        path = kube.path("pods", "one/status")
        kube.api.request("PATCH", path, patch, "application/strategic-merge-patch+json")

    make_pod(kube, readinessGates=[{"conditionType": "Open"}])
    pod_once(kube, lambda pod: reason(pod, "Ready") == "ReadinessGatesNotReady")
    set_gate("True")
    pod_once(kube, is_ready)
    set_gate("False")
    pod_once(kube, lambda pod: reason(pod, "Ready") == "ReadinessGatesNotReady")


def test_the_annotation_makes_a_pod_unready_until_it_is_removed(kube):
    make_pod(kube)
    pod_once(kube, is_ready)
    kube.patch("pods", "one", {"metadata": {"annotations": {UNREADY: "true"}}})
    pod_once(kube, lambda pod: not is_ready(pod))
    kube.patch("pods", "one", {"metadata": {"annotations": {UNREADY: None}}})
    assert container(pod_once(kube, is_ready))["restartCount"] == 0


def test_an_image_changed_in_place_is_judged_anew(kube):
    make_pod(kube, "app:nopull")
    pod_once(kube, container)
    kube.kubectl("set", "image", "pod/one", "app=app:v1")
    pod_once(kube, is_ready)
    kube.kubectl("set", "image", "pod/one", "app=app:crash")
    pod = pod_once(kube, lambda pod: not is_ready(pod))
    assert container(pod)["lastState"]["terminated"]["exitCode"] == 1


def test_a_finalizer_keeps_a_deleted_pod_in_view_but_not_running(kube):
    make_pod(kube, metadata={"finalizers": ["example.com/keep"]})
    pod_once(kube, is_ready)
    kube.delete("pods", "one")
    pod = pod_once(kube, lambda pod: pod["metadata"]["deletionGracePeriodSeconds"] == 0)
    assert not is_ready(pod)
    kube.patch("pods", "one", {"metadata": {"finalizers": None}})
    with pytest.raises(ApiError, match="404"):
        kube.get("pods", "one")


def test_a_crashing_pod_has_logs_and_a_warning(kube):
    make_pod(kube, "app:crash")
    [event, *_] = wait_for(lambda: kube.list("events"))
    assert (event["reason"], event["involvedObject"]["name"]) == ("BackOff", "one")
    wait_for(lambda: "fatal" in kube.kubectl("logs", "one", "--previous").stdout)


def test_a_healthy_pod_has_a_log_but_no_previous_one(kube):
    make_pod(kube)
    pod_once(kube, is_ready)
    wait_for(lambda: kube.kubectl("logs", "one", "--tail=1").stdout == "app:v1 is ready\n")
    assert "no previous run" in kube.kubectl("logs", "one", "--previous", check=False).stderr
