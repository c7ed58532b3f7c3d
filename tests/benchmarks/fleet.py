"""Follows the pods of many workloads on one watch, to time them and to check the promises."""

import time
from collections import defaultdict
from dataclasses import dataclass, field

from tests.support.pod_watch import PODS, PodWatch
from tests.support.promises import Counts, Pod, violations


@dataclass
class Rollout:
    """A batch's pods may come once its gate is open and the batch before has been ready."""

    image: str
    targets: list[int]
    opened: int  # batches whose gates are open or automatic
    floor: int
    ceiling: int
    passed: int = 0  # batches that have been ready

    def violations(self, before, after):
        last, ready = len(self.targets) - 1, after.ready[self.image]
        while self.passed < last and ready >= self.targets[self.passed]:
            self.passed += 1
        allowed = {self.image: [0, *self.targets][min(self.passed + 1, self.opened)]}
        return violations(before, after, allowed.get, self.floor, self.ceiling)


@dataclass
class Pods:
    """One workload's pods. The times are those of the wall clock, which a browser shares."""

    counts: Counts = field(default_factory=Counts)
    created_at: list[float] = field(default_factory=list)
    ready_at: list[float] = field(default_factory=list)
    rollout: Rollout | None = None

    def all_run(self, image, count):
        return self.counts.ready[image] == self.counts.active.total() == count

    def replace(self, old, new):
        """Records the change of one pod, and returns the promises that it breaks."""
        before, self.counts = self.counts, self.counts.replacing(old, new)
        if self.counts.active.total() > before.active.total():
            self.created_at.append(time.time())
        if self.counts.ready.total() > before.ready.total():
            self.ready_at.append(time.time())
        return self.rollout.violations(before, self.counts) if self.rollout else []


class Fleet:
    """Workloads are told apart by their pods' label `app`, which must be unique in the cluster."""

    def __init__(self, api):
        self.pods = defaultdict(Pods)
        self._api, self._known, self._violations = api, {}, []

    def __enter__(self):
        version = self._api.get(f"{PODS}?limit=1")["metadata"]["resourceVersion"]
        self._watch = PodWatch(self._api, version, self._receive)
        return self

    def __exit__(self, *exc_info):
        try:
            self.until(lambda: True)
        finally:
            self._watch.close()

    def until(self, condition, timeout=900):
        self._watch.until(lambda: self._violations or condition(), timeout)
        assert not self._violations, self._violations

    def _receive(self, pod, active):
        uid, name = pod["metadata"]["uid"], pod["metadata"].get("labels", {}).get("app")
        old, new = self._known.pop(uid, None), Pod.of(pod) if active else None
        if new:
            self._known[uid] = new
        if name and old != new:
            self._violations += [f"{name}: {text}" for text in self.pods[name].replace(old, new)]
