"""A plan as values: ordered batches, each with a size and the gate before it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from dashboard.plans.check import Check


class PlanError(ValueError):
    """The plan cannot be used. The message names the place and the cause."""


@dataclass(frozen=True)
class Size:
    """A number of pods, or a percentage of some total."""

    value: int
    percent: bool = False

    def up(self, total: int) -> int:
        # Integer arithmetic: floats make 7% of 100 into 8.
        return -(-self.value * total // 100) if self.percent else self.value

    def down(self, total: int) -> int:
        return self.value * total // 100 if self.percent else self.value

    def __str__(self) -> str:
        return f"{self.value}%" if self.percent else str(self.value)


EVERYTHING = Size(100, percent=True)


@dataclass(frozen=True)
class Gate:
    """What must happen before a batch starts. All of it is required."""

    approvals: int = 0
    wait: int = 0  # seconds
    checks: tuple[Check, ...] = ()

    @property
    def auto(self) -> bool:
        return self == Gate()

    @property
    def immediate(self) -> bool:
        """It needs no approval and no wait. It may still have checks."""
        return not (self.approvals or self.wait)

    @staticmethod
    def strictest(gates: Iterable["Gate"]) -> "Gate":
        every = [Gate(), *gates]
        checks = tuple(dict.fromkeys(check for gate in every for check in gate.checks))
        return Gate(max(g.approvals for g in every), max(g.wait for g in every), checks)


@dataclass(frozen=True)
class BatchPlan:
    size: Size | None  # None takes the rest; only the last batch of an incremental plan may
    gate: Gate
    # The plan says `auto` rather than saying nothing, which matters for a hold's first batch.
    auto_stated: bool = field(default=False, compare=False)
    after: tuple[Check, ...] = ()  # these join the next gate


class Sizing(StrEnum):
    CUMULATIVE = "cumulative"
    INCREMENTAL = "incremental"
    EVEN = "even"  # `numBatches`: the batches have no sizes of their own


class OnFailure(StrEnum):
    HALT = "halt"
    ROLLBACK = "rollback"


@dataclass(frozen=True)
class Hook:
    """The markers by which a handler holds a pod, under OpenKruise's rules."""

    labels: tuple[tuple[str, str], ...] = ()
    finalizers: tuple[str, ...] = ()
    mark_not_ready: bool = False


@dataclass(frozen=True)
class Lifecycle:
    pre_delete: Hook | None = None
    pre_normal: Hook | None = None


@dataclass(frozen=True)
class Plan:
    batches: tuple[BatchPlan, ...]
    name: str = ""
    sizing: Sizing = Sizing.CUMULATIVE
    failure_threshold: Size = Size(0)
    deadline: int = 600  # seconds without progress
    on_failure: OnFailure = OnFailure.HALT
    allow_overlap: bool = False
    # These apply for the length of a release; None leaves the workload's own value.
    max_surge: Size | None = None
    max_unavailable: Size | None = None
    min_ready_seconds: int | None = None
    lifecycle: Lifecycle = Lifecycle()
    checks: tuple[Check, ...] = ()  # around every batch, or the whole release

    @property
    def every_check(self) -> list[Check]:
        return [*self.checks, *(c for b in self.batches for c in (*b.gate.checks, *b.after))]

    def for_hold(self) -> "Plan":
        """Nobody starts a hold's release, so by default its first batch needs approval."""
        first, *rest = self.batches
        if first.auto_stated or not first.gate.immediate:
            return self
        return replace(self, batches=(replace(first, gate=replace(first.gate, approvals=1)), *rest))

    def at_once(self, name: str) -> "Plan":
        """One batch with no gate and no check, and this plan's other options."""
        everything = (BatchPlan(EVERYTHING, Gate()),)
        return replace(self, name=name, batches=everything, sizing=Sizing.CUMULATIVE, checks=())

    def without_waits(self) -> "Plan":
        """For a rollback, which must not wait for `minReadySeconds` or for a lifecycle hook."""
        return replace(self, lifecycle=Lifecycle(), min_ready_seconds=None)
