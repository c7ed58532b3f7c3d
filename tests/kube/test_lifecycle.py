"""The writes that take one pod through its hooks, against the real API server."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from dashboard.kube import kubeconfig, lifecycle
from dashboard.kube.client import Client
from dashboard.kube.pods import Pod, condition
from dashboard.plans.plan import Hook

MARKER = "example.com/drain"
HOOK = Hook(((MARKER, "true"),), (MARKER,), mark_not_ready=True)
NOW = datetime(2030, 1, 1, tzinfo=UTC)
OURS = {"userAgent": "Lifecycle", "key": "preDeleteHook"}


@pytest.fixture
def pod(kube):
    """Reads a pod that is never scheduled, so only the test writes to it."""
    metadata = {
        "name": "p",
        "labels": {MARKER: "true"},
        "annotations": {lifecycle.DELETION_COST: "7"},
        "finalizers": [MARKER],
    }
    spec = {
        "schedulerName": "none",
        "readinessGates": [{"conditionType": lifecycle.READY_GATE}],
        "containers": [{"name": "app", "image": "app:v1"}],
    }
    kube.create({"kind": "Pod", "metadata": metadata, "spec": spec})
    return lambda: Pod(kube.get("pods", "p"), "")


@pytest.fixture
def converge(kube, pod):
    """Sends writes until there are none, and returns the pod as it was after each."""
    client = Client(kubeconfig.from_file(kube.kubeconfig))

    def converge(writes_for):
        seen = []
        while writes := writes_for(pod()):
            assert len(seen) < 5, "it never settles"
            seen.append(Pod(client.send(writes[0]), ""))
        return seen

    return converge


def prepare(pod, now=NOW):
    return lifecycle.prepare([pod], HOOK, now).writes


def reprieve(pod):
    return lifecycle.cancel_pre_delete([pod], (), NOW)


def gate(pod):
    found = condition(pod.raw, lifecycle.READY_GATE)
    return found["status"], json.loads(found["message"])


def set_gate(kube, status, entries):
    found = {"type": lifecycle.READY_GATE, "status": status, "message": json.dumps(entries)}
    kube.patch("pods", "p/status", {"status": {"conditions": [found]}})


def test_the_gate_closes_before_the_state_and_a_repeat_repairs_it(kube, pod, converge):
    closed, announced = converge(prepare)
    assert gate(closed) == ("False", [OURS])
    assert lifecycle.STATE not in closed.labels
    assert announced.labels[lifecycle.STATE] == "PreparingDelete"
    set_gate(kube, "True", [])
    [repaired] = converge(lambda each: prepare(each, NOW + timedelta(hours=1)))
    assert gate(repaired) == ("False", [OURS])
    assert lifecycle.since(repaired) == NOW


def test_a_pod_is_cleared_only_once_every_marker_is_gone(kube, pod):
    kube.patch("pods", "p", {"metadata": {"labels": {MARKER: "another"}}})
    removal = lifecycle.prepare([pod()], HOOK, NOW)
    assert not removal.cleared
    assert removal.blocker.text.endswith(f"to remove finalizer {MARKER}")
    kube.patch("pods", "p", {"metadata": {"finalizers": None}})
    assert lifecycle.prepare([pod()], HOOK, NOW).cleared == {"p"}


def test_a_reprieve_puts_state_markers_and_cost_back_in_one_patch(kube, pod, converge):
    converge(prepare)
    kube.patch("pods", "p", {"metadata": {"labels": {MARKER: None}, "finalizers": None}})
    opened, returned = converge(reprieve)
    assert gate(opened) == ("True", [])
    assert opened.labels == {lifecycle.STATE: "PreparingDelete"}
    assert returned.labels == {lifecycle.STATE: "Normal", MARKER: "true"}
    assert returned.raw["metadata"]["finalizers"] == [MARKER]
    assert returned.raw["metadata"]["annotations"][lifecycle.DELETION_COST] == "7"
    assert not lifecycle.waiting(returned)


def test_another_programs_hold_on_the_gate_is_kept(kube, pod, converge):
    theirs = {"userAgent": "Other", "key": "busy"}
    set_gate(kube, "False", [theirs])
    assert gate(converge(prepare)[-1]) == ("False", [OURS, theirs])
    assert gate(converge(reprieve)[-1]) == ("False", [theirs])


@pytest.mark.parametrize("text", ["soon", '"text"', "[1]", "{}"])
def test_values_that_someone_has_garbled_do_not_stop_a_pod_returning(kube, pod, converge, text):
    annotations = {lifecycle.WAITING: text, lifecycle.TIMESTAMP: text}
    kube.patch("pods", "p", {"metadata": {"annotations": annotations}})
    found = {"type": lifecycle.READY_GATE, "status": "True", "message": text}
    kube.patch("pods", "p/status", {"status": {"conditions": [found]}})
    assert lifecycle.since(pod()) == pod().created
    converge(prepare)
    returned = converge(reprieve)[-1]
    assert (returned.labels[lifecycle.STATE], gate(returned)) == ("Normal", ("True", []))
