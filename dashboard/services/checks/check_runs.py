"""The life of a check's run. The controller begins it, and outbound workers add measurements.

A run's due time is its schedule, and Celery only points a worker at it. Whoever changes a run's
state holds its workload's lock, as a person's decision does.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from typing import Any

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import F, Q
from django.utils import timezone

from dashboard.engine import checks, decide, measuring
from dashboard.engine.measuring import Reading
from dashboard.engine.values import Intent, Verdict
from dashboard.models import Release, Workload
from dashboard.models.checks import ACTIVE, CheckRun
from dashboard.models.text import storable
from dashboard.plans.check import Check, CheckKind
from dashboard.plans.check_format import dump_checks
from dashboard.services.audit import audit_log
from dashboard.services.common import bus
from dashboard.services.common.access import CONTROLLER
from dashboard.services.policy import rules
from dashboard.services.scheduling import wakeups

# A task that no worker has picked up by then is taken for lost.
RESEND_AFTER = timedelta(seconds=10)
# So that one endpoint that hangs cannot take all of a worker's threads.
AT_ONCE_PER_ENDPOINT = 3
# Besides those that failures are counted over. A gate can stay closed for days.
EXTRA_MEASUREMENTS_KEPT = 100
_RECORDS = {
    Verdict.PASSED: ("check_passed", "passed"),
    Verdict.FAILED: ("check_failed", "failed"),
    Verdict.DEFERRED: ("check_skipped", "was put off"),
    Verdict.SKIPPED: ("check_skipped", "was not run"),
}


def begin(
    release: Release, intent: Intent, check: Check, batch: int, subject: dict[str, Any]
) -> CheckRun:
    now = timezone.now()
    if check.endpoint:
        transaction.on_commit(_hint)
    return release.check_runs.create(
        opening=release.opening if release.offered_at else 0,
        batch=batch,
        definition=dump_checks([check])[0],
        required=check in intent.required,
        subject=subject,
        state=Verdict.RUNNING,
        started_at=now,
        endpoint=check.endpoint,
        due_at=now + timedelta(seconds=check.delay) if check.endpoint else None,
    )


def hurry(run: CheckRun) -> None:
    """Have the next measurement taken now, whatever the check's interval."""
    run.due_at = timezone.now()
    run.save(update_fields=["due_at"])
    transaction.on_commit(_hint)


def miss(run: CheckRun, now: datetime) -> None:
    run.missed_at, run.text = now, "a result is overdue. Is the outbound worker running?"
    run.save(update_fields=["missed_at", "text"])
    bus.announce(run.release.team_id, run.release_id)


def note(run: CheckRun, reading: Reading) -> None:
    entry = asdict(reading) | {"note": storable(reading.note)}
    kept = measuring.window(run.rule) + EXTRA_MEASUREMENTS_KEPT
    run.measurements = [*run.measurements, {"at": timezone.now().isoformat(), **entry}][-kept:]
    run.save(update_fields=["measurements"])
    bus.announce(run.release.team_id, run.release_id)


def end(run: CheckRun, verdict: Verdict, text: str) -> None:
    _close(run, verdict, text)
    _record(run, verdict, text)


def _close(run: CheckRun, verdict: Verdict, text: str) -> None:
    run.state, run.text = verdict, storable(text)
    run.ended_at, run.due_at = timezone.now(), None
    run.save(update_fields=["state", "text", "ended_at", "due_at"])
    bus.announce(run.release.team_id, run.release_id)


def _record(run: CheckRun, verdict: Verdict, text: str) -> None:
    action, words = _RECORDS[verdict]
    values = [entry["value"] for entry in run.measurements]
    audit_log.record(
        CONTROLLER,
        action,
        f"The check {run.definition['name']} {words}: {text}",
        release=run.release,
        batch=run.batch or None,
        data={
            "check": run.definition,
            "required": run.required,
            "opening": run.opening,
            "values": values,
        },
    )


def stop_unwanted(release: Release, intent: Intent) -> None:
    """Stop what runs for a gate that is no longer on offer, and the hooks of a held-up release."""
    wanted = _wanted(release, intent)
    for run in release.check_runs.filter(ACTIVE).defer("subject", "measurements"):
        if (run.rule, run.opening, run.batch) in wanted:
            continue
        if run.state == Verdict.RUNNING:
            _close(run, Verdict.STOPPED, "")
        elif run.good_until:
            _close(run, Verdict.PASSED, measuring.summary(run.readings))
        else:
            last = run.readings[-1].note
            _close(run, Verdict.STOPPED, f"it had passed, but its last measurement failed: {last}")


def dispatch() -> None:
    """Queue the runs that are due, longest waiting first."""
    now = timezone.now()
    due = CheckRun.objects.filter(due_at__lte=now).order_by("due_at")
    rows = due.values_list("pk", "release__environment", "endpoint", "queued_until", "leased_until")
    busy = Counter(row[1:3] for row in rows if _later(row[3:], now))
    for row in rows:
        if _later(row[3:], now) or busy[row[1:3]] >= AT_ONCE_PER_ENDPOINT:
            continue
        busy[row[1:3]] += 1
        idle = CheckRun.objects.filter(~Q(queued_until__gt=now), ~Q(leased_until__gt=now))
        queued = idle.filter(pk=row[0], due_at__lte=now).update(queued_until=now + RESEND_AFTER)
        if queued and not bus.send_measure(row[0]):
            return


def claim(run_id: int) -> CheckRun | None:
    """The run, if a measurement of it is due and is now this worker's to make."""
    now = timezone.now()
    free = CheckRun.objects.filter(~Q(leased_until__gt=now), pk=run_id, due_at__lte=now)
    run = free.select_related("release__workload__cluster", "release__environment").first()
    if run is None:
        return None
    until = now + timedelta(seconds=run.rule.timeout + 15)
    ours = free.filter(attempts=run.attempts)
    if not ours.update(attempts=F("attempts") + 1, leased_until=until, queued_until=None):
        return None
    run.attempts += 1
    # A freeze begins, and an approval expires, with no transaction to say so.
    if (run.rule, run.opening, run.batch) not in _wanted(run.release, rules.intent_of(run.release)):
        wakeups.wake([run.release.workload_id])
        return None
    return run


def report(claimed: CheckRun, reading: Reading) -> None:
    """Count a measurement, unless the run has ended or another worker has taken it since."""
    workload_id = claimed.release.workload_id
    with transaction.atomic():
        Workload.objects.select_for_update(no_key=True).only("pk").get(pk=workload_id)
        ours = CheckRun.objects.filter(pk=claimed.pk, attempts=claimed.attempts)
        run = ours.filter(ACTIVE).first()
        if run is None or run.leased_until is None:
            return
        release, now = run.release, timezone.now()
        live = decide.awaited_checks(rules.intent_of(release), release.progress, now)
        awaited, was_good, was_missed = run.rule in live, run.good_until, run.missed_at
        text = run.text  # the release's reason quotes it
        if reading.blank and not (awaited and release.ready):
            # An outage of Prometheus, or a night without traffic, is no reason to roll back.
            reading = replace(reading, excused=True)
        # A worker that stood still past its lease reports an old measurement.
        _count(run, reading, taken_at=min(now, run.leased_until))
        if run.state == Verdict.FAILED or (was_good and not reading.ok):
            # A pass under way has not seen it. It might open the gate, or withdraw it and the
            # failure with it.
            wakeups.intend(workload_id)
        elif was_missed or (awaited and (run.state == Verdict.PASSED or run.text != text)):
            wakeups.wake([workload_id])


def _count(run: CheckRun, reading: Reading, taken_at: datetime) -> None:
    note(run, reading)
    verdict, text = measuring.verdict(run.rule, run.readings)
    passes = verdict is Verdict.PASSED and run.state == Verdict.RUNNING
    run.state = Verdict.PASSED if passes else run.state
    # Once passed, it stays so through what is tolerated, so that approvers are asked only once.
    holds_up = reading.excused or (run.state == Verdict.PASSED and not reading.ok)
    run.text = storable(reading.note) if holds_up else ""
    run.good_until = taken_at + measuring.good_for(run.rule) if reading.ok else None
    # What had no value is tried again soon, or one blip would close the gate for a long interval.
    soon = min(run.rule.interval, measuring.OLDEST_SECONDS)
    run.due_at = timezone.now() + timedelta(seconds=soon if reading.excused else run.rule.interval)
    run.leased_until = run.missed_at = None
    run.save(update_fields=["state", "text", "good_until", "due_at", "leased_until", "missed_at"])
    if verdict is Verdict.FAILED or (passes and run.rule.kind is CheckKind.HOOK):
        end(run, verdict, text)
    elif passes:
        _record(run, verdict, f"{text}. It goes on measuring")


def _wanted(release: Release, intent: Intent) -> set[tuple[Check, int, int]]:
    progress = release.progress
    if not release.open or not (live := decide.live_checks(intent, progress, timezone.now())):
        return set()
    opening = decide.next_gate(intent, progress)
    return {(check, release.opening, checks.batch_of(opening)) for check in live}


def _later(moments: tuple[datetime | None, ...], now: datetime) -> bool:
    return any(moment and moment > now for moment in moments)


def _hint() -> None:
    """What has been committed must not be reported as failed. The sweep makes up for this."""
    with suppress(OperationalError, InterfaceError):
        dispatch()
