"""Raise a plan to a floor: every approval and check of another plan, such as a hold's."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from dashboard.plans.check import Check, Kind, When
from dashboard.plans.checks import MAX_NAME
from dashboard.plans.plan import Plan
from dashboard.plans.schedule import closed, targets


def raised(plan: Plan, floor: Plan, total: int) -> Plan:
    """Each gate of the floor goes before the first batch that moves a pod from behind it.

    The plan keeps its sizes, waits and options.
    """
    plan, floor = closed(plan, total), closed(floor, total)
    batches, ends = list(plan.batches), targets(plan, total)
    floor_ends = targets(floor, total)

    def first_to_reach(pods: int) -> int:
        return next((i for i, end in enumerate(ends) if end >= pods), len(batches) - 1)

    for position, required in enumerate(floor.batches):
        index = first_to_reach(floor_ends[position - 1] + 1) if position else 0
        batch, before = batches[index], required.gate.checks
        # They are meant to measure new pods, and before the first batch there is none.
        late = [c for c in before if c.kind is not Kind.HOOK] if position and not index else []
        gate = replace(
            batch.gate,
            approvals=max(batch.gate.approvals, required.gate.approvals),
            checks=_joined(batch.gate.checks, (c for c in before if c not in late)),
        )
        after = _joined(batch.after, (replace(c, when=When.AFTER_BATCH) for c in late))
        batches[index] = replace(batch, gate=gate, after=after)
        index = first_to_reach(floor_ends[position])
        batches[index] = replace(
            batches[index], after=_joined(batches[index].after, required.after)
        )
    return replace(plan, batches=tuple(batches), checks=_joined(plan.checks, floor.checks))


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
