"""Judge measurements. Only a finite number within the threshold is a good one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dashboard.engine.values import Verdict
from dashboard.plans.check import Check, Kind
from dashboard.plans.checks import format_number


@dataclass(frozen=True)
class Reading:
    ok: bool
    note: str
    value: float | None = None  # finite


def of_series(check: Check, series: Sequence[tuple[str, float]]) -> Reading:
    """Every series must be within the threshold, so the one nearest to breaking it counts."""
    if not series:
        return Reading(False, "the query returned no data")
    low = -math.inf if check.minimum is None else check.minimum
    high = math.inf if check.maximum is None else check.maximum

    def margin(each: tuple[str, float]) -> float:
        return min(each[1] - low, high - each[1]) if math.isfinite(each[1]) else -math.inf

    labels, value = min(series, key=margin)
    where = f" for {labels}" if labels and len(series) > 1 else ""
    if not math.isfinite(value):
        word = "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"
        return Reading(False, f"the query returned {word}{where}")
    if low <= value <= high:
        return Reading(True, f"{format_number(value, 4)}{where}", value)
    side, limit = ("above", high) if value > high else ("below", low)
    # Rounding must not make a miss read as "0.01 is above 0.01".
    rounded = format_number(value, 4)
    shown = repr(value) if low <= float(rounded) <= high else rounded
    text = f"{shown}{where} is {side} the limit of {format_number(limit)}"
    return Reading(False, text, value)


def of_restarts(
    check: Check, restarts: Mapping[str, int], failed: int = 0, last_failure: str = ""
) -> Reading:
    """A failed pod's successor starts at 0 restarts, so each failed pod counts as one more."""
    name, most = max(restarts.items(), key=lambda pair: pair[1], default=("", 0))
    facts = [f"pod {name} has restarted {_times(most)}"] if most else []
    if failed:
        facts.append("1 pod has failed" if failed == 1 else f"{failed} pods have failed")
    count, limit = most + failed, int(check.maximum or 0)
    text = " and ".join(facts) or "no pod has restarted"
    if count > limit:
        text += f", and the limit is {limit}"
    return Reading(count <= limit, f"{text}: {last_failure}" if failed else text, count)


def verdict(check: Check, readings: Sequence[Reading]) -> tuple[Verdict, str]:
    """A bad measurement that is tolerated still does not count towards a pass."""
    good, last = sum(reading.ok for reading in readings), readings[-1]
    bad = len(readings) - good
    if bad > check.failure_limit:
        return Verdict.FAILED, last.note + (f" ({bad} failures in all)" if bad > 1 else "")
    if good < check.count or not last.ok:
        return Verdict.RUNNING, ""
    if check.kind is Kind.HOOK:
        return Verdict.PASSED, last.note
    tolerated = f" and {bad} failed" if bad else ""
    return Verdict.PASSED, f"within the limit {_times(good)}{tolerated}, last at {last.note}"


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"
