"""Promises 1 and 2, as rules about how the counts of one workload's pods may change.

They share no logic with the controller that they judge. A limit is broken by the event that moves
a count further past it. So if no pods of an image are allowed, those that exist may stay or go.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support.cluster import image_of, is_ready


class Pod(NamedTuple):
    name: str
    image: str
    ready: bool

    @classmethod
    def of(cls, pod):
        return cls(pod["metadata"]["name"], image_of(pod), is_ready(pod))


@dataclass(frozen=True)
class Counts:
    """How many pods of each image are active, and how many of those are ready."""

    active: Counter = field(default_factory=Counter)
    ready: Counter = field(default_factory=Counter)

    @classmethod
    def of(cls, pods):
        pods = [pod for pod in pods if pod]
        return cls(Counter(p.image for p in pods), Counter(p.image for p in pods if p.ready))

    def replacing(self, old, new):
        """The counts after one pod has changed. None stands for a pod that is not active."""
        lost, gained = Counts.of([old]), Counts.of([new])
        return Counts(
            self.active - lost.active + gained.active, self.ready - lost.ready + gained.ready
        )


def violations(before, after, allowed, floor, ceiling):
    """`allowed(image)` is the most pods that an image may have. None means no limit."""
    for image, count in after.active.items():
        limit = allowed(image)
        if limit is not None and count > max(limit, before.active[image]):
            yield f"Promise 1 broken: {count} pods of {image}, {limit} allowed"
    ready, active = after.ready.total(), after.active.total()
    if ready < min(floor, before.ready.total()):
        yield f"Promise 2 broken: {ready} pods ready, the floor is {floor}"
    if ceiling is not None and active > max(ceiling, before.active.total()):
        yield f"Ceiling broken: {active} pods active, the ceiling is {ceiling}"
