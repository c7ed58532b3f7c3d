"""Raise a plan to a floor: every approval and check of another plan, such as a hold's."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from dashboard.plans.check import Check, CheckKind, When
from dashboard.plans.check_format import MAX_NAME
from dashboard.plans.plan import EVERYTHING, BatchPlan, Gate, OnFailure, Plan, Size, Sizing
from dashboard.plans.schedule import closed, targets


def with_required_gates(plan: Plan, floor: Plan, total: int) -> Plan:
    """Each gate of the floor goes before the first batch that moves a pod from behind it.

    The plan keeps its waits and its sizes, but gains the floor's canary if it has none.
    """
    floor = closed(floor, total)
    plan = _with_canary(closed(plan, total), floor, total)
    batches, ends = list(plan.batches), targets(plan, total)

    def first_past(pods: int) -> int:
        return next((index for index, end in enumerate(ends) if end > pods), len(batches))

    floor_ends = targets(floor, total)
    for position, required in enumerate(floor.batches):
        index = min(first_past(floor_ends[position - 1]), len(batches) - 1) if position else 0
        batch, before = batches[index], required.gate.checks
        # They are meant to measure new pods, and before the first batch there is none.
        late = [c for c in before if c.kind is not CheckKind.HOOK] if position and not index else []
        gate = replace(
            batch.gate,
            approvals=max(batch.gate.approvals, required.gate.approvals),
            checks=_joined(batch.gate.checks, (c for c in before if c not in late)),
        )
        after = _joined(batch.after, (replace(c, when=When.AFTER_BATCH) for c in late))
        batches[index] = replace(batch, gate=gate, after=after)
        index = max(first_past(floor_ends[position]) - 1, 0)
        batch = batches[index]
        batches[index] = replace(batch, after=_joined(batch.after, required.after))
    rolls_back = floor.every_check and floor.on_failure is OnFailure.ROLLBACK
    return replace(
        plan,
        batches=tuple(batches),
        checks=_joined(plan.checks, floor.checks),
        on_failure=OnFailure.ROLLBACK if rolls_back else plan.on_failure,
    )


def _with_canary(plan: Plan, floor: Plan, total: int) -> Plan:
    """The floor's checks must see a few new pods before there are more, as under its own plan."""
    around_each = [c for c in floor.checks if c.when in (When.BEFORE_BATCH, When.AFTER_BATCH)]
    checked = (
        end
        for end, batch, following in zip(
            targets(floor, total), floor.batches, floor.batches[1:], strict=False
        )
        if end and not all(c.acts for c in (*around_each, *batch.after, *following.gate.checks))
    )
    canary, ends = next(checked, total), targets(plan, total)
    if next((end for end in ends if end), 0) <= canary:
        return plan
    batches = list(plan.batches)
    if plan.sizing is not Sizing.CUMULATIVE or not ends[0]:
        sizes = [Size(max(end, canary)) if end < total else EVERYTHING for end in ends]
        batches = [replace(batch, size=size) for batch, size in zip(batches, sizes, strict=True)]
    first, *rest = batches
    canary_batch = BatchPlan(Size(canary), first.gate, first.auto_stated)
    batches = [canary_batch, replace(first, gate=Gate()), *rest]
    return replace(plan, sizing=Sizing.CUMULATIVE, batches=tuple(batches))


def checks_from(floor: Plan, plan: Plan) -> list[Check]:
    """Those of a raised plan that are the floor's."""
    required = set(map(_test_of, floor.every_check))
    return [check for check in dict.fromkeys(plan.every_check) if _test_of(check) in required]


def _test_of(check: Check) -> Check:
    return replace(check, name="", when=When.AFTER_BATCH)


def _joined(own: Sequence[Check], required: Iterable[Check]) -> tuple[Check, ...]:
    """A name may occur once in a list, so another check of the same name gets a number."""
    checks = list(own)
    for check in required:
        beside = [other for other in checks if other.when is check.when]
        if _test_of(check) in map(_test_of, beside):
            continue
        name, number = check.name, 1
        while any(other.name == name for other in beside):
            number += 1
            name = f"{check.name[: MAX_NAME - 4]} {number}"
        checks.append(replace(check, name=name))
    return tuple(checks)
