"""The status a kubelet would report, decided by image names. Pure: time is an argument."""

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from rolloutweb.sandbox.api import Json, seconds, timestamp
from rolloutweb.sandbox.configmaps import environment_error, mount_error

UNREADY = "sandbox.rolloutweb.io/unready"
EVICT = "sandbox.rolloutweb.io/evict"
_NUMBER = r"(\d+(?:\.\d+)?)"
_SLOW = re.compile(f"slow{_NUMBER}?")
_FLAP = re.compile(f"flap{_NUMBER}of{_NUMBER}")


def is_completed(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def names_fault(pod: Json, word: str) -> bool:
    return any(word in container["image"] for container in pod["spec"]["containers"])


def condition(pod: Json, kind: str) -> Json:
    conditions = pod.get("status", {}).get("conditions", [])
    return next((each for each in conditions if each["type"] == kind), {})


def with_condition(status: Json, kind: str, holds: bool | None, now: float, **detail: str) -> Json:
    """`status` with that condition set. Its transition time moves only if its value does."""
    old = condition({"status": status}, kind)
    value = "Unknown" if holds is None else str(holds)
    since = old.get("lastTransitionTime") if old.get("status") == value else None
    new = {
        "type": kind,
        "status": value,
        "lastProbeTime": None,
        "lastTransitionTime": since or timestamp(now),
        **detail,
    }
    conditions = status.get("conditions", [])
    replaced = [new if each is old else each for each in conditions]
    return {**status, "conditions": replaced if old else [*conditions, new]}


@dataclass
class Kubelet:
    """One look at one pod. Afterwards `due` has the times at which its status will change."""

    pod: Json
    now: float
    # When each container began, by ID. Timestamps in a status have whole seconds only.
    starts: dict[str, float]
    # Seconds that every container of this pod needs to become ready.
    start_delay: float = 0
    # The keys of each ConfigMap that exists. None: the pod has started, so they do not matter.
    config_maps: Mapping[str, Collection[str]] | None = None
    due: list[float] = field(default_factory=list)
    # Reasons and messages of faults that only an Event tells of.
    warnings: set[tuple[str, str]] = field(default_factory=set)
    _mounted: bool = True

    def status(self) -> Json:
        spec, old = self.pod["spec"], self.pod["status"]
        if failure := self._mount_failure():
            self._mounted = False
            self.warnings.add(("FailedMount", failure))
        status = {**old, "startTime": old.get("startTime") or timestamp(self.now)}
        inits = [self._init(each) for each in spec.get("initContainers", [])]
        if inits:
            status["initContainerStatuses"] = inits
        initialized = all(each["ready"] for each in inits)
        containers = status["containerStatuses"] = [
            self._container(each, self._previous("containerStatuses", each))
            if initialized
            else _waiting(_blank(each), "PodInitializing")
            for each in spec["containers"]
        ]
        status["phase"] = "Running" if all(each["imageID"] for each in containers) else "Pending"

        unready = " ".join(each["name"] for each in containers if not each["ready"])
        why = {}
        if unready:
            message = f"containers with unready status: [{unready}]"
            why = {"reason": "ContainersNotReady", "message": message}
        status = with_condition(status, "PodScheduled", True, self.now)
        status = with_condition(status, "Initialized", initialized, self.now)
        status = with_condition(status, "ContainersReady", not unready, self.now, **why)
        gates = [gate["conditionType"] for gate in spec.get("readinessGates", [])]
        closed = [gate for gate in gates if condition(self.pod, gate).get("status") != "True"]
        if closed and not unready:
            message = f"readiness gates not True: {', '.join(closed)}"
            why = {"reason": "ReadinessGatesNotReady", "message": message}
        return with_condition(status, "Ready", not why, self.now, **why)

    def stopped(self) -> Json:
        """The status of a deleted pod that a finalizer keeps in view."""
        return self._completed("Succeeded", 0, "PodCompleted")

    def evicted(self) -> Json:
        message = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 9Mi."
        status = self._completed("Failed", 137, "PodFailed")
        why = {"reason": "TerminationByKubelet", "message": message}
        self.warnings.add(("Evicted", message))
        status = with_condition(status, "DisruptionTarget", True, self.now, **why)
        return {**status, "reason": "Evicted", "message": message}

    def refused(self) -> Json:
        message = (
            "Node didn't have enough resource: cpu, requested: 100, used: 2000, capacity: 2000"
        )
        self.warnings.add(("OutOfcpu", message))
        return {
            **self.pod["status"],
            "phase": "Failed",
            "reason": "OutOfcpu",
            "message": f"Pod was rejected: {message}",
            "startTime": timestamp(self.now),
        }

    def _mount_failure(self) -> str | None:
        status = self.pod["status"]
        known = [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]
        if any(each["imageID"] for each in known):
            return None
        if names_fault(self.pod, "nomount"):
            return (
                'MountVolume.SetUp failed for volume "data" : timed out waiting for the condition'
            )
        return None if self.config_maps is None else mount_error(self.pod, self.config_maps)

    def _completed(self, phase: str, code: int, reason: str) -> Json:
        status = {**self.pod["status"], "phase": phase}
        status["containerStatuses"] = [
            {**each, "ready": False, "started": False, "state": self._ended(each, code)}
            for each in status.get("containerStatuses", [])
        ]
        for kind in ("ContainersReady", "Ready"):
            status = with_condition(status, kind, False, self.now, reason=reason)
        return status

    def _previous(self, statuses: str, container: Json) -> Json:
        known = self.pod["status"].get(statuses, [])
        return next((each for each in known if each["name"] == container["name"]), {})

    def _init(self, container: Json) -> Json:
        old = self._previous("initContainerStatuses", container)
        if old.get("ready"):
            return old
        new = self._container(container, old)
        if "running" in new["state"]:
            return {**new, "ready": True, "started": False, "state": self._ended(new, 0)}
        return new

    def _container(self, container: Json, old: Json) -> Json:
        image = container["image"]
        new = old if old.get("image") == image else self._replaced(container, old)
        if not self._mounted:
            has_inits = self.pod["spec"].get("initContainers")
            return _waiting(new, "PodInitializing" if has_inits else "ContainerCreating")
        if "nopull" in image or "missing" in image:
            return _waiting(new, "ImagePullBackOff", message=f'Back-off pulling image "{image}"')
        starting = self.config_maps is not None and "running" not in new["state"]
        if starting and (error := environment_error(container, self.config_maps or {})):
            return _waiting(new, "CreateContainerConfigError", message=error)
        if "crash" in image:
            return self._crashing(new)
        if "running" not in new["state"]:
            new = {**self._launched(new), "state": {"running": {"startedAt": timestamp(self.now)}}}
            self.starts[new["containerID"]] = self.now
        return {**new, "started": True, "ready": self._passes_probe(new)}

    def _passes_probe(self, container: Json) -> bool:
        image = container["image"]
        unready: str | None = self.pod["metadata"].get("annotations", {}).get(UNREADY)
        if "neverready" in image:
            message = "Readiness probe failed: HTTP probe failed with statuscode: 503"
            self.warnings.add(("Unhealthy", message))
            return False
        began = self.starts.get(container["containerID"])
        ready_at = began or seconds(container["state"]["running"]["startedAt"])
        if unready != "false":
            slow = _SLOW.search(image)
            ready_at += self.start_delay + (float(slow[1] or 2) if slow else 0)
            if self.now < ready_at and not container["ready"]:
                self.due.append(ready_at)
                return False
        if (flap := _FLAP.search(image)) and (up := float(flap[1])) < (period := float(flap[2])):
            elapsed = (self.now - ready_at) % period
            self.due.append(self.now - elapsed + (up if elapsed < up else period))
            if elapsed >= up:
                return False
        return unready != "true"

    def _replaced(self, container: Json, old: Json) -> Json:
        """A first start, or the restart that an image changed in place causes."""
        new = _blank(container)
        if old.get("imageID"):
            new["restartCount"] = old["restartCount"] + 1
            new["lastState"] = self._ended(old, 0)
        return new

    def _launched(self, new: Json) -> Json:
        run = f"{self.pod['metadata']['uid']}/{new['name']}/{new['restartCount']}"
        return {
            **new,
            "imageID": f"{new['image']}@sha256:{_digest(new['image'])}",
            "containerID": f"sandbox://{_digest(run)}",
        }

    def _crashing(self, new: Json) -> Json:
        if not new["imageID"] or self.now >= _next_restart(new):
            new = self._launched({**new, "restartCount": new["restartCount"] + 1})
            new["lastState"] = self._ended(new, 1)
        self.due.append(_next_restart(new))
        message = f"back-off {_back_off(new)}s restarting failed container={new['name']}"
        return _waiting(new, "CrashLoopBackOff", message=message)

    def _ended(self, container: Json, code: int) -> Json:
        now = timestamp(self.now)
        return {
            "terminated": {
                "exitCode": code,
                "reason": "Error" if code else "Completed",
                "startedAt": container["state"].get("running", {}).get("startedAt", now),
                "finishedAt": now,
            }
        }


def _blank(container: Json) -> Json:
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "ready": False,
        "started": False,
        "restartCount": 0,
        "state": {},
        "lastState": {},
    }


def _waiting(container: Json, reason: str, **detail: str) -> Json:
    return {**container, "state": {"waiting": {"reason": reason, **detail}}}


def _back_off(container: Json) -> int:
    return int(min(300, 5 * 2 ** min(container["restartCount"], 6)))


def _next_restart(container: Json) -> float:
    return seconds(container["lastState"]["terminated"]["finishedAt"]) + _back_off(container)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
