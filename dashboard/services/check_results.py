"""A release's checks as pages, the API and the command line show them."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from dashboard.engine import checks, decide, status
from dashboard.engine.values import Verdict
from dashboard.models import Release
from dashboard.models.checks import CheckRun
from dashboard.plans.check import Check, Kind
from dashboard.plans.checks import describe_check
from dashboard.services import rules


@dataclass(frozen=True)
class Measurement:
    at: datetime
    value: float | None  # finite; None for a hook, an error, no data or NaN
    ok: bool
    note: str


@dataclass(frozen=True)
class CheckResult:
    id: int | None  # None until it starts
    name: str
    kind: str
    when: str
    required: bool
    batch: int | None  # whose gate it guards; None after the last batch
    current: bool  # that gate is the next one, and this result counts for it
    state: str  # pending, or a `Verdict`
    rule: str
    verdict: str
    query: str
    minimum: float | None
    maximum: float | None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    measurements: list[Measurement] = field(default_factory=list)


def results(release: Release) -> list[CheckResult]:
    """Every run, oldest first, and then the next gate's checks that have not started."""
    runs = list(release.check_runs.defer("subject"))
    if not release.open or release.outcome or not (runs or has_checks(release)):
        return [_of_run(run, current=False) for run in runs]
    intent = rules.intent_of(release)
    opening = decide.next_gate(intent, release.progress)
    batch, due = checks.batch_of(opening), checks.guarding(intent, release.opened, opening)
    current = [
        run
        for run in (runs if release.offered_at else ())
        if (run.opening, run.batch) == (release.opening, batch)
        and run.state != Verdict.STOPPED
        and run.rule in due
    ]
    started = {run.rule for run in current}
    return [_of_run(run, current=run in current) for run in runs] + [
        _pending(check, batch, required=check in intent.required)
        for check in due
        if check not in started
    ]


def guarding(release: Release) -> dict[int, tuple[Check, ...]]:
    """By batch, the checks that its gate had or will have."""
    if not has_checks(release):
        return {}
    found: dict[int, tuple[Check, ...]] = {}
    for run in release.check_runs.defer("subject", "measurements"):
        if run.batch != checks.LAST and run.rule not in found.get(run.batch, ()):
            found[run.batch] = (*found.get(run.batch, ()), run.rule)
    if release.open and not release.back:
        intent = rules.intent_of(release)
        limit = release.progress.limit
        steps = status.steps_ahead(intent, release.total, release.opened, release.covered, limit)
        found |= {step.number: step.gate.checks for step in steps}
    return found


def has_checks(release: Release) -> bool:
    required = release.policy.get("checks") or (release.open and release.environment.checks)
    return bool(required or rules.plan_of(release).every_check)


def _pending(check: Check, batch: int, *, required: bool) -> CheckResult:
    once = "the rest of the gate is passed" if check.acts else "the gate is reached"
    return CheckResult(
        id=None,
        name=check.name,
        kind=check.kind.value,
        when=check.when.value,
        required=required,
        batch=batch or None,
        current=True,
        state="pending",
        rule=describe_check(check),
        verdict=f"Starts once {once}",
        query=check.query,
        minimum=check.minimum,
        maximum=check.maximum,
    )


def _of_run(run: CheckRun, *, current: bool) -> CheckResult:
    return replace(
        _pending(run.rule, run.batch, required=run.required),
        id=run.pk,
        current=current,
        state=run.state,
        verdict=_verdict(run),
        started_at=run.started_at,
        ended_at=run.ended_at,
        measurements=[
            Measurement(datetime.fromisoformat(each["at"]), each["value"], each["ok"], each["note"])
            for each in run.measurements
        ],
    )


def _verdict(run: CheckRun) -> str:
    if run.state == Verdict.STOPPED:
        return "Stopped before it had a result"
    if run.state != Verdict.RUNNING or run.text:
        unmeasured = run.state in (Verdict.DEFERRED, Verdict.SKIPPED)
        return f"{'Not measured' if unmeasured else run.state.capitalize()}: {run.text}"
    if not run.measurements:
        return "Running: no result yet"
    last, good = run.measurements[-1]["note"], sum(each["ok"] for each in run.measurements)
    if run.rule.kind is Kind.PROMETHEUS and good >= run.rule.count:
        return f"Running: it passed earlier, and must be confirmed. Latest: {last}"
    if run.rule.kind is not Kind.PROMETHEUS:
        return f"Running: {last}"
    return f"Running: {good} of {run.rule.count} good measurements. Latest: {last}"
