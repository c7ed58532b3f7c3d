"""Find failures that only events report: a pod that cannot be created or start, or is gone."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from dashboard.engine.values import Reason
from dashboard.kube.client import Client
from dashboard.kube.errors import Denied
from dashboard.kube.pods import Pod, quoted
from dashboard.kube.resources import Json, Resource, dig

EVENTS = Resource("", "v1", "events")
# The kubelet's reasons for ending a pod or refusing it, besides OutOfcpu and the like.
_ENDINGS = {
    *("Evicted", "Preempting", "DeadlineExceeded", "NodeShutdown", "UnexpectedAdmissionError"),
    *("NodeAffinity", "NodeName", "NodePorts", "TaintToleration", "InvalidNodeInfo"),
    *("TopologyAffinityError", "SMTAlignmentError", "SysctlForbidden", "AppArmor"),
    *("PodOSNotSupported", "PodOSSelectorNodeLabelDoesNotMatch"),
}


@dataclass(frozen=True)
class EndedPod:
    uid: str
    name: str
    node: str
    reason: str
    message: str


def reason(code: str, source: Json) -> Reason:
    message = source.get("message", "")
    return Reason("quota" if "quota" in message else code, message)


def last_refusal(
    client: Client, obj: Json, templates: Sequence[Json], pods: list[Pod]
) -> Reason | None:
    """The latest failure to create a pod, unless one has been created since."""
    metadata = obj["metadata"]
    selector = f"involvedObject.uid={metadata['uid']},reason=FailedCreate"
    found = _events(client, metadata["namespace"], selector, [obj, *templates])
    dated = [event for event in found if event.get("lastTimestamp")]
    last = max(dated, key=lambda event: event["lastTimestamp"], default=None)
    if last is None:
        return None
    moment = datetime.fromisoformat(last["lastTimestamp"])
    return None if any(pod.created > moment for pod in pods) else reason("FailedCreate", last)


def last_warning(client: Client, pod: Pod) -> str:
    """The pod's latest warning event, or nothing."""
    selector = f"involvedObject.uid={pod.uid},type=Warning"
    found = _events(client, pod.raw["metadata"]["namespace"], selector, [pod.raw])
    if (last := max(found, key=last_seen, default=None)) is None:
        return ""
    return f"{dig(last, 'reason', 'Warning')} ({quoted(dig(last, 'message', ''))})"


def ended_pods(client: Client, namespace: str, templates: Sequence[Json]) -> list[EndedPod]:
    """The pods that their nodes have evicted or refused lately, oldest first."""
    found = _events(client, namespace, "involvedObject.kind=Pod,type=Warning", templates)
    return [
        EndedPod(
            uid=dig(event, "involvedObject.uid", ""),
            name=dig(event, "involvedObject.name", ""),
            node=dig(event, "source.host", ""),
            reason=code,
            message=dig(event, "message", ""),
        )
        for event in sorted(found, key=last_seen)
        if (code := dig(event, "reason", "")) in _ENDINGS or code.startswith("OutOf")
    ]


def last_seen(event: Json) -> datetime:
    times = ("series.lastObservedTime", "lastTimestamp", "eventTime", "metadata.creationTimestamp")
    return datetime.fromisoformat(next(filter(None, (dig(event, path) for path in times))))


def _events(client: Client, namespace: str, selector: str, about: Sequence[Json]) -> list[Json]:
    """List events. The permission is optional, so a refusal gives an empty list."""
    try:
        return list(
            client.get(EVENTS.path(namespace), about, fieldSelector=selector)["items"] or ()
        )
    except Denied:
        return []
