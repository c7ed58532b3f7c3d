"""Recognize pods whose node has stopped answering, without having to read the node."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from dashboard.engine.values import Reason
from dashboard.kube.pods import Pod, condition
from dashboard.kube.resources import dig

CODE = "node_unreachable"
# A working kubelet needs far less time to report on a new pod, or to confirm that one has stopped.
PATIENCE = timedelta(seconds=30)


def is_stranded(pod: Pod) -> bool:
    return _marked_unready(pod) or _never_stopped(pod) or never_started(pod)


def first_reason(pods: Iterable[Pod]) -> Reason | None:
    pod = next(filter(is_stranded, pods), None)
    if pod is None:
        return None
    return Reason(
        CODE,
        f"pod {pod.name} is on node {pod.node}, which does not answer. "
        "Repair the node, or delete it from the cluster",
    )


def never_started(pod: Pod) -> bool:
    if not pod.node or dig(pod.raw, "status.startTime"):
        return False
    bound = condition(pod.raw, "PodScheduled").get("lastTransitionTime")
    return _long_ago(datetime.fromisoformat(bound) if bound else pod.created)


def _marked_unready(pod: Pod) -> bool:
    """The node controller changes only `Ready`. A kubelet would also say what is not ready."""
    ready = condition(pod.raw, "Ready")
    return (
        ready.get("status") in ("False", "Unknown")
        and ready.get("reason") != "ReadinessGatesNotReady"
        and condition(pod.raw, "ContainersReady").get("status") == "True"
    )


def _never_stopped(pod: Pod) -> bool:
    """Whether a deleted pod that was already unready has failed to stop.

    If such a pod's node dies, its conditions do not change. A pod that lost readiness after its
    deletion does not count, because its kubelet works. Otherwise, a version that hangs when it
    stops would be taken down on one node after another.
    """
    metadata = pod.raw["metadata"]
    grace = metadata.get("deletionGracePeriodSeconds")
    if not grace or pod.ready or dig(pod.raw, "status.phase") in ("Succeeded", "Failed"):
        return False
    due = datetime.fromisoformat(metadata["deletionTimestamp"])
    since = condition(pod.raw, "Ready").get("lastTransitionTime")
    before = not since or datetime.fromisoformat(since) < due - timedelta(seconds=grace)
    return before and _long_ago(due)


def _long_ago(moment: datetime) -> bool:
    return datetime.now(UTC) - moment > PATIENCE
