"""Helpers for tests of a single pod, which is named "one"."""

from rolloutweb.sandbox.status import condition
from tests.support.waiting import wait_for


def make_pod(kube, image="app:v1", metadata=None, **spec):
    containers = [{"name": "app", "image": image}]
    metadata = {"name": "one", **(metadata or {})}
    kube.create({"kind": "Pod", "metadata": metadata, "spec": {"containers": containers, **spec}})


def pod_once(kube, holds):
    return wait_for(lambda: holds(pod := kube.get("pods", "one")) and pod)


def container(pod):
    return pod["status"].get("containerStatuses", [{}])[0]


def reason(pod, kind):
    return condition(pod, kind).get("reason")
