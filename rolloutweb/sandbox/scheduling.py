"""Which node a pod runs on. Resources, preferences and pod affinity are not considered."""

import itertools
import threading
from collections import Counter
from collections.abc import Mapping, Sequence

from rolloutweb.sandbox.api import Json
from rolloutweb.sandbox.control import Mirror, key_of
from rolloutweb.sandbox.status import is_completed, names_fault

HOSTNAME = "kubernetes.io/hostname"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


class Unschedulable(Exception):
    """No node fits. The message is worded as the real scheduler's."""


class Scheduler:
    def __init__(self, pods: Mirror, nodes: Mirror) -> None:
        self._pods, self._nodes = pods, nodes
        self._turns = itertools.count()
        self._lock = threading.Lock()
        # The UID and node of each pod that was placed. The mirror shows a binding only later.
        self._placed: dict[str, tuple[str, str]] = {}
        # Pods that keep others off their node. Most pods need to be compared with these only.
        self._exclusive: set[str] = set()
        pods.listeners.append(self._note)

    def _note(self, pod: Json) -> None:
        key = key_of(pod)
        with self._lock:
            if key not in self._pods.objects:
                self._placed.pop(key, None)
                self._exclusive.discard(key)
            elif _is_exclusive(pod):
                self._exclusive.add(key)

    def place(self, pod: Json) -> str:
        with self._lock:
            nodes, neighbours = list(self._nodes.objects.values()), self._neighbours(pod)
            objections = {
                (name := node["metadata"]["name"]): _objection(pod, node, neighbours.get(name, []))
                for node in nodes
            }
            if names := [name for name, objection in objections.items() if not objection]:
                chosen: str = names[next(self._turns) % len(names)]
                self._placed[key_of(pod)] = pod["metadata"]["uid"], chosen
                return chosen
        counts = sorted(f"{count} {why}" for why, count in Counter(objections.values()).items())
        raise Unschedulable(f"0/{len(nodes)} nodes are available: {', '.join(counts)}.")

    def _neighbours(self, pod: Json) -> dict[str, list[Json]]:
        """By node. A Terminating pod still takes its room."""
        found: dict[str, list[Json]] = {}
        for key in list(self._pods.objects) if _is_exclusive(pod) else self._exclusive:
            other = self._pods.objects.get(key)
            if other and key != key_of(pod) and not is_completed(other):
                uid, node = self._placed.get(key, ("", ""))
                assumed = node if uid == other["metadata"]["uid"] else ""
                found.setdefault(other["spec"].get("nodeName", assumed), []).append(other)
        return found


def _objection(pod: Json, node: Json, neighbours: Sequence[Json]) -> str | None:
    spec = pod["spec"]
    if names_fault(pod, "unschedulable"):
        return "Insufficient cpu"
    if node["spec"].get("unschedulable") and not _tolerates(spec, _CORDON):
        return "node(s) were unschedulable"
    for taint in node["spec"].get("taints", []):
        if taint["effect"] != "PreferNoSchedule" and not _tolerates(spec, taint):
            return f"node(s) had untolerated taint {{{taint['key']}: {taint.get('value', '')}}}"
    if not _fits(spec, node["metadata"]):
        return "node(s) didn't match Pod's node affinity/selector"
    if any(_host_ports(pod) & _host_ports(other) for other in neighbours):
        return "node(s) didn't have free ports for the requested pod ports"
    if any(_repels(pod, other) for other in neighbours):
        return "node(s) didn't match pod anti-affinity rules"
    if any(_repels(other, pod) for other in neighbours):
        return "node(s) didn't satisfy existing pods anti-affinity rules"
    return None


def _tolerates(spec: Json, taint: Json) -> bool:
    return any(
        each.get("key", taint["key"]) == taint["key"]
        and each.get("effect", taint["effect"]) == taint["effect"]
        and (each.get("operator") == "Exists" or each.get("value") == taint.get("value"))
        for each in spec.get("tolerations", [])
    )


def _is_exclusive(pod: Json) -> bool:
    return bool(_anti_affinity(pod) or _host_ports(pod))


def _host_ports(pod: Json) -> set[tuple[str, int]]:
    ports = [port for each in pod["spec"]["containers"] for port in each.get("ports", [])]
    return {(port["protocol"], port["hostPort"]) for port in ports if port.get("hostPort")}


def _anti_affinity(pod: Json) -> list[Json]:
    terms = pod["spec"].get("affinity", {}).get("podAntiAffinity", {}).get(_REQUIRED, [])
    return [term for term in terms if term["topologyKey"] == HOSTNAME and "labelSelector" in term]


def _repels(pod: Json, other: Json) -> bool:
    labels = other["metadata"].get("labels", {})
    return any(
        other["metadata"]["namespace"] in term.get("namespaces", [pod["metadata"]["namespace"]])
        and term["labelSelector"].get("matchLabels", {}).items() <= labels.items()
        and all(_holds(rule, labels) for rule in term["labelSelector"].get("matchExpressions", []))
        for term in _anti_affinity(pod)
    )


def _fits(spec: Json, node: Json) -> bool:
    labels = node.get("labels", {})
    if not spec.get("nodeSelector", {}).items() <= labels.items():
        return False
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    required = affinity.get(_REQUIRED)
    return not required or any(
        all(_holds(rule, labels) for rule in term.get("matchExpressions", []))
        and all(
            _holds(rule, {"metadata.name": node["name"]}) for rule in term.get("matchFields", [])
        )
        for term in required["nodeSelectorTerms"]
    )


def _holds(rule: Json, values: Mapping[str, str]) -> bool:
    value, listed = values.get(rule["key"]), rule.get("values", [])
    match rule["operator"]:
        case "In":
            return value in listed
        case "NotIn":
            return value not in listed
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    if value is None or not value.isdigit():
        return False
    return int(value) > int(listed[0]) if rule["operator"] == "Gt" else int(value) < int(listed[0])
