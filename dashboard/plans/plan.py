"""A plan as values: ordered batches, each with a size, a traffic share and a gate."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from dashboard.plans.check import Check
from dashboard.plans.routing import Match, Routing, Strategy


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
    traffic: int | None = None  # the new version's percentage of requests
    match: tuple[Match, ...] = ()  # these last until the release ends


def matches_of(batches: Iterable[BatchPlan]) -> tuple[Match, ...]:
    """Each match of these batches once, in order."""
    return tuple(dict.fromkeys(match for batch in batches for match in batch.match))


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
    strategy: Strategy = Strategy.ROLLING
    keep_old: int = 600  # seconds that a blue-green release keeps the old pods after its switch
    routing: Routing = field(default_factory=Routing)
    # Whether the workload's kind takes an old pod away for each new one, although the plan has
    # traffic steps. No plan file says this: see `Kind.fitted`.
    in_place: bool = False

    @property
    def routed(self) -> bool:
        """Whether it decides the traffic. Otherwise requests follow the pods."""
        return any(batch.traffic is not None for batch in self.batches)

    @property
    def beside(self) -> bool:
        """Whether the new pods start beside a whole set of old ones."""
        return self.routed and not self.in_place

    @property
    def blue_green(self) -> bool:
        return self.strategy is Strategy.BLUE_GREEN

    @property
    def needs_route(self) -> bool:
        """A blue-green switch needs only a Service. Every other traffic step needs a route."""
        partial = any(batch.match or batch.traffic not in (0, 100) for batch in self.batches)
        return self.routed and (partial or not self.blue_green)

    @property
    def every_check(self) -> list[Check]:
        return [*self.checks, *(c for b in self.batches for c in (*b.gate.checks, *b.after))]

    def for_hold(self) -> "Plan":
        """Nobody starts a hold's release, so by default its first batch needs approval."""
        first = self.batches[0]
        return self if first.auto_stated or not first.gate.immediate else self.with_first_approval()

    def with_first_approval(self) -> "Plan":
        first, *rest = self.batches
        gate = replace(first.gate, approvals=max(first.gate.approvals, 1))
        return replace(self, batches=(replace(first, gate=gate, auto_stated=False), *rest))

    def at_once(self, name: str) -> "Plan":
        """One batch with no gate, no check and no traffic step, and this plan's other options."""
        return replace(
            self,
            name=name,
            batches=(BatchPlan(EVERYTHING, Gate()),),
            sizing=Sizing.CUMULATIVE,
            checks=(),
            strategy=Strategy.ROLLING,
            keep_old=Plan.keep_old,
            routing=Routing(),
        )

    def without_waits(self) -> "Plan":
        """For a rollback, which must not wait for `minReadySeconds` or for a lifecycle hook."""
        return replace(self, lifecycle=Lifecycle(), min_ready_seconds=None)
