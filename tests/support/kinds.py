"""How each workload kind spells the same thing."""

from tests.support.cluster import image_of, is_ready, plural
from tests.support.rig import V2, rolling
from tests.support.waiting import wait_for

KINDS = ["Deployment", "StatefulSet", "DaemonSet", "CloneSet"]
# One pod at a time, without surge.
STRICT = {
    "Deployment": {"strategy": rolling(0, 1)},
    "StatefulSet": {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}}},
    "DaemonSet": {"updateStrategy": rolling(0, 1)},
    "CloneSet": {"updateStrategy": {"partition": 0, "maxSurge": 0, "maxUnavailable": 1}},
}
PARKED = {
    "Deployment": ("spec.strategy.type", "RollingUpdate"),
    "StatefulSet": ("spec.updateStrategy.rollingUpdate.partition", 1_000_000),
    "DaemonSet": ("spec.updateStrategy.type", "OnDelete"),
    "CloneSet": ("spec.updateStrategy.partition", "100%"),
}


def identities(kube, image):
    """UIDs, because a StatefulSet's pods keep their names."""
    return {pod["metadata"]["uid"] for pod in kube.pods() if image_of(pod) == image}


def images_by_pod(kube):
    return {pod["metadata"]["name"]: image_of(pod) for pod in kube.pods()}


def set_unready(kube, name, value="true"):
    annotations = {"sandbox.rolloutweb.io/unready": value}
    kube.patch("pods", name, {"metadata": {"annotations": annotations}})
    wait_for(lambda: is_ready(kube.get("pods", name)) == (value is None))


def under_on_delete(rig, observer):
    """Returns the release once its failing pod, which is slow to stop, has been deleted."""
    rig.kube.make_unkind(start="0-0", stop="4-4")
    set_unready(rig.kube, "web-0")
    observer.allow(V2, 1)
    release = rig.start(plan="1,100%", kind="StatefulSet")
    rig.until(lambda: "web-0" in observer.deleted)
    rig.step()
    return release


def scale(kube, kind, replicas):
    """As an autoscaler does it."""
    kube.patch(plural(kind), "web/scale", {"spec": {"replicas": replicas}})
