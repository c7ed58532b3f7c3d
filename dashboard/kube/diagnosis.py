"""Read one pod's containers, events and logs on request."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from dashboard.kube import masking
from dashboard.kube.client import Client
from dashboard.kube.failures import EVENTS, last_seen
from dashboard.kube.pods import controller_of
from dashboard.kube.resources import PODS, REPLICA_SETS, Json, Resource, dig

LOG_BYTES = 256 * 1024
MOST_EVENTS = 50
_MESSAGE = 1000
# Colour codes and other control characters, which would also reach the terminal of the CLI.
_TERMINAL = re.compile(r"\x1b\[[0-9;?]{0,30}[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Container:
    name: str
    image: str
    init: bool
    ready: bool
    restarts: int
    state: str  # in words, such as "Waiting: CrashLoopBackOff"
    message: str
    last_exit: str  # how its previous run ended; blank if there was none


@dataclass(frozen=True)
class PodEvent:
    at: datetime  # when it last happened
    warning: bool
    reason: str
    message: str
    count: int


@dataclass(frozen=True)
class Log:
    container: str
    previous: bool
    text: str
    truncated: bool  # there may be more than this


def find(client: Client, namespace: str, name: str, workload_uid: str) -> Json | None:
    """The pod, if this workload controls it. Labels cannot show that, as selectors may overlap."""
    pod = _named(client, PODS, namespace, name)
    if pod is None or controller_of(pod) == workload_uid:
        return pod
    for owner in dig(pod, "metadata.ownerReferences", []):
        if owner.get("controller") and owner["kind"] == "ReplicaSet":
            parent = _named(client, REPLICA_SETS, namespace, owner["name"]) or {}
            same = dig(parent, "metadata.uid") == owner["uid"]
            return pod if same and controller_of(parent) == workload_uid else None
    return None


def containers(pod: Json) -> list[Container]:
    """Init containers first, as they run."""
    found = []
    for init, group in ((True, "initContainer"), (False, "container")):
        statuses = {each["name"]: each for each in dig(pod, f"status.{group}Statuses", [])}
        for spec in dig(pod, f"spec.{group}s", []):
            status = statuses.get(spec["name"], {})
            state, details = next(iter(dig(status, "state", {}).items()), ("waiting", {}))
            last = dig(status, "lastState.terminated")
            found.append(
                Container(
                    name=spec["name"],
                    image=spec.get("image", ""),
                    init=init,
                    ready=bool(status.get("ready")),
                    restarts=status.get("restartCount", 0),
                    state=": ".join(filter(None, [state.capitalize(), _cause(details)])),
                    message=_message(details),
                    last_exit=_cause(last) if last else "",
                )
            )
    return found


def events(
    client: Client, namespace: str, name: str, uid: str, about: Sequence[Json]
) -> list[PodEvent]:
    """The pod's events, newest first. Without a UID, the events of every pod with this name."""
    selector = f"involvedObject.kind=Pod,involvedObject.name={name}"
    selector += f",involvedObject.uid={uid}" if uid else ""
    items = client.get(EVENTS.path(namespace), about, fieldSelector=selector, limit=500)["items"]
    return sorted(map(_event, items or ()), key=lambda event: event.at, reverse=True)[:MOST_EVENTS]


def log(client: Client, pod: Json, container: str, lines: int, *, previous: bool) -> Log:
    options = {"container": container, "previous": "true" if previous else ""}
    path, asked = f"{PODS.path_of(pod)}/log", lines
    # The byte limit cuts off the newest lines, which matter most, so ask for fewer until they fit.
    while True:
        data = client.read(path, LOG_BYTES, tailLines=lines, limitBytes=LOG_BYTES, **options)
        if len(data) < LOG_BYTES or lines == 1:
            break
        lines = max(1, lines // 4)
    truncated = lines < asked or len(data) >= LOG_BYTES or data.count(b"\n") >= lines
    return Log(container, previous, masking.text(_readable(data)), truncated)


def _named(client: Client, resource: Resource, namespace: str, name: str) -> Json | None:
    """Find an object by listing, because Rolloutweb has the permission `list` but not `get`."""
    items = client.get(resource.path(namespace), fieldSelector=f"metadata.name={name}")["items"]
    return next(iter(items or ()), None)


def _readable(data: bytes) -> str:
    return _TERMINAL.sub("", data.decode(errors="replace"))


def _cause(state: Json) -> str:
    code = f"exit code {state['exitCode']}" if "exitCode" in state else ""
    return ", ".join(filter(None, [state.get("reason"), code]))


def _message(source: Json) -> str:
    return str(dig(source, "message", ""))[:_MESSAGE]


def _event(raw: Json) -> PodEvent:
    return PodEvent(
        at=last_seen(raw),
        warning=raw.get("type") == "Warning",
        reason=dig(raw, "reason", ""),
        message=_message(raw),
        count=dig(raw, "series.count") or raw.get("count") or 1,
    )
