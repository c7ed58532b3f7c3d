"""The warnings a scheduler and a kubelet record. Healthy pods get none, to keep big runs cheap."""

import time

from rolloutweb.sandbox.api import Json, timestamp
from rolloutweb.sandbox.status import condition


def warnings(pod: Json, status: Json, others: set[tuple[str, str]]) -> list[Json]:
    """The Events for `others`, and for faults that are new in `status`."""
    metadata, now = pod["metadata"], timestamp(time.time())
    subject = {key: metadata[key] for key in ("namespace", "name", "uid")}
    return [
        {
            "metadata": {"generateName": f"{metadata['name']}-"},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **subject},
            "type": "Warning",
            "source": {"component": "sandbox"},
            "reason": reason,
            "message": message,
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        for reason, message in others | (_faults(status) - _faults(pod["status"]))
    ]


def _faults(status: Json) -> set[tuple[str, str]]:
    containers = [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]
    waits = [each["state"].get("waiting", {}) for each in containers]
    faults = {
        ("BackOff" if wait["reason"].endswith("BackOff") else "Failed", wait["message"])
        for wait in waits
        if "message" in wait
    }
    scheduled = condition({"status": status}, "PodScheduled")
    if scheduled.get("reason") == "Unschedulable":
        faults.add(("FailedScheduling", scheduled["message"]))
    return faults
