"""Apply a plan to a number of pods: each batch's target, and which gate comes next.

Everything here counts pods moved, from 0 to `total`. For an upgrade the total is the replica
count; for a scale release it is the distance between the two sizes.
"""

from dataclasses import dataclass, replace
from itertools import accumulate

from dashboard.plans.plan import EVERYTHING, BatchPlan, Gate, Plan, Sizing
from dashboard.plans.scalars import format_duration


@dataclass(frozen=True)
class Opening:
    """The gate that approvers see: a batch's own gate, merged with those of skipped batches."""

    number: int
    covers: int  # the last batch whose gate is merged into this one
    target: int
    gate: Gate


@dataclass(frozen=True)
class Step:
    """One row of a preview."""

    number: int
    target: int
    adds: int
    skipped: bool
    gate: Gate
    waits: tuple[int, ...] = ()  # of every gate that is merged into this one

    @property
    def note(self) -> str:
        """What the merging of gates loses, if anything."""
        if len(self.waits) < 2:
            return ""
        *most, last = map(format_duration, self.waits)
        return (
            f"At this size the waits of {', '.join(most)} and {last} merge into one of "
            f"{format_duration(max(self.waits))} before batch {self.number}; they do not add up"
        )


def targets(plan: Plan, total: int) -> list[int]:
    """How many pods have moved after each batch. Never falls, and never passes the total."""
    sizes = [batch.size or EVERYTHING for batch in plan.batches]
    if plan.sizing is Sizing.CUMULATIVE:
        # Rounding up must not finish a release early.
        wanted = [
            min(size.up(total), total - 1)
            if size.percent and size.value < 100 and total > 1
            else min(size.up(total), total)
            for size in sizes
        ]
        return list(accumulate(wanted, max))
    if plan.sizing is Sizing.EVEN:
        share, remainder = divmod(total, len(sizes))
        adds = [share] * (len(sizes) - remainder) + [share + 1] * remainder
    else:
        adds = [size.up(total) for size in sizes]
    return [*(min(moved, total) for moved in accumulate(adds[:-1])), total]


def closed(plan: Plan, total: int) -> Plan:
    """The plan with a closing 100% batch, if it ends short of the total.

    A release must keep the result. Closing the original again at a smaller total could drop the
    closing batch, and its gate with it.
    """
    return plan if targets(plan, total)[-1] == total else _with_closing_batch(plan)


def allowed(plan: Plan, total: int, opened: int, covered: int) -> int:
    """How many pods may have moved, with batch `opened` open and gates passed up to `covered`.

    A total that shrinks can make an early batch the whole workload. The last pod then stays
    behind the gates that nobody has passed.
    """
    if opened == 0:
        return 0
    plan = _running(plan, total, opened)
    target = targets(plan, total)[opened - 1]
    return target if _only_auto_gates_left(plan, covered) else max(0, min(target, total - 1))


def next_opening(
    plan: Plan, total: int, opened: int = 0, covered: int = 0, limit: int = 0
) -> Opening | None:
    """The gate that comes next, or None when no gate and no pod is left.

    It covers no batch after `limit`, if that is given, even if it then moves no pod.
    """
    plan = _running(plan, total, opened)
    moved = allowed(plan, total, opened, covered)
    if opened and moved == total and _only_auto_gates_left(plan, covered):
        return None
    goals = targets(plan, total)
    later = range(opened + 1, len(goals) + 1)
    number = next((n for n in later if goals[n - 1] > moved), opened + 1)
    covers = len(goals) if goals[number - 1] == total else number
    target = goals[number - 1]
    if opened < limit < covers:
        number = covers = min(number, limit)
        target = allowed(plan, total, number, covers)
    gate = Gate.strictest(batch.gate for batch in plan.batches[opened:covers])
    return Opening(number, covers, target, gate)


def schedule(
    plan: Plan, total: int, opened: int = 0, covered: int = 0, limit: int = 0
) -> list[Step]:
    """The batches after `opened`, as they would run if the total stayed as it is."""
    plan = _running(plan, total, opened)
    moved = allowed(plan, total, opened, covered)
    steps = []
    for number in range(opened + 1, len(plan.batches) + 1):
        opening = next_opening(plan, total, opened, covered, limit)
        if opening is None or opening.number != number:
            steps.append(Step(number, moved, 0, True, Gate()))
            continue
        waits = tuple(b.gate.wait for b in plan.batches[opened : opening.covers] if b.gate.wait)
        adds = opening.target - moved
        steps.append(Step(number, opening.target, adds, False, opening.gate, waits))
        opened, covered, moved = number, opening.covers, opening.target
    return steps


def size_after(start: int, end: int, moved: int) -> int:
    """The replica count once a scale release from `start` to `end` has moved this many pods."""
    return start + moved if end >= start else start - moved


def _running(plan: Plan, total: int, opened: int) -> Plan:
    """A total that grows can call for a closing batch mid-release. Once open, that batch stays."""
    return _with_closing_batch(plan) if opened > len(plan.batches) else closed(plan, total)


def _with_closing_batch(plan: Plan) -> Plan:
    return replace(plan, batches=(*plan.batches, BatchPlan(EVERYTHING, Gate(approvals=1))))


def _only_auto_gates_left(plan: Plan, covered: int) -> bool:
    return all(batch.gate.auto for batch in plan.batches[covered:])
