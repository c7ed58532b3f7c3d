"""Add to a plan every approval and check of a required plan, such as a hold's."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from dashboard.plans.check import Check, CheckKind, When
from dashboard.plans.check_format import MAX_NAME
from dashboard.plans.plan import EVERYTHING, BatchPlan, Gate, OnFailure, Plan, Size, Sizing
from dashboard.plans.schedule import closed, targets


def with_required_gates(plan: Plan, required_plan: Plan, total: int) -> Plan:
    """Put each required gate before the first batch that moves a pod which that gate guards.

    The plan keeps its waits and its sizes, but gets the required plan's canary if it has none.
    """
    required_plan = closed(required_plan, total)
    plan = _with_canary(closed(plan, total), required_plan, total)
    batches, ends = list(plan.batches), targets(plan, total)

    def first_past(pods: int) -> int:
        return next((index for index, end in enumerate(ends) if end > pods), len(batches))

    required_ends = targets(required_plan, total)
    for position, required in enumerate(required_plan.batches):
        index = min(first_past(required_ends[position - 1]), len(batches) - 1) if position else 0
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
        index = max(first_past(required_ends[position]) - 1, 0)
        batch = batches[index]
        batches[index] = replace(batch, after=_joined(batch.after, required.after))
    rolls_back = required_plan.every_check and required_plan.on_failure is OnFailure.ROLLBACK
    return replace(
        plan,
        batches=tuple(batches),
        checks=_joined(plan.checks, required_plan.checks),
        on_failure=OnFailure.ROLLBACK if rolls_back else plan.on_failure,
    )


def _with_canary(plan: Plan, required_plan: Plan, total: int) -> Plan:
    """Add a small first batch if needed, so that the required checks first see only a few pods."""
    around_each = [
        c for c in required_plan.checks if c.when in (When.BEFORE_BATCH, When.AFTER_BATCH)
    ]
    checked = (
        end
        for end, batch, following in zip(
            targets(required_plan, total),
            required_plan.batches,
            required_plan.batches[1:],
            strict=False,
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


def checks_from(required_plan: Plan, plan: Plan) -> list[Check]:
    """The checks in `plan` that come from the required plan."""
    required = set(map(_without_name_and_time, required_plan.every_check))
    return [
        check
        for check in dict.fromkeys(plan.every_check)
        if _without_name_and_time(check) in required
    ]


def _without_name_and_time(check: Check) -> Check:
    return replace(check, name="", when=When.AFTER_BATCH)


def _joined(own: Sequence[Check], required: Iterable[Check]) -> tuple[Check, ...]:
    """A name may occur once in a list, so another check of the same name gets a number."""
    checks = list(own)
    for check in required:
        beside = [other for other in checks if other.when is check.when]
        if _without_name_and_time(check) in map(_without_name_and_time, beside):
            continue
        name, number = check.name, 1
        while any(other.name == name for other in beside):
            number += 1
            name = f"{check.name[: MAX_NAME - 4]} {number}"
        checks.append(replace(check, name=name))
    return tuple(checks)
