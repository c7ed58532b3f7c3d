"""Decide when a batch or a rollback has missed its deadline, and explain why."""

from datetime import datetime, timedelta

from dashboard.engine import readiness
from dashboard.engine.values import NOT_READY, Intent, Motion, Progress, Reason, Tally
from dashboard.plans.parse import format_duration

# A rollback that is blocked only by failing pods halts after this time, if that is before the
# plan's deadline.
BLOCKED_ROLLBACK_SECONDS = 30


def overdue(intent: Intent, progress: Progress, tally: Tally, now: datetime) -> bool:
    limit = timedelta(seconds=_seconds(intent, tally) + tally.soak)
    return now - progress.advanced_at >= limit and not readiness.recovering(progress, now)


def missed(intent: Intent, progress: Progress, target: int, tally: Tally, motion: Motion) -> Reason:
    cause, limit = obstacle(target, tally, motion), format_duration(_seconds(intent, tally))
    code = "deadline" if cause.code == NOT_READY else cause.code
    if intent.rolling_back:
        first = "force the rollback" if intent.can_force else "remove the cause and resume"
        way_out = f"To continue, {first}, or replace it with a new release"
        text = f"The rollback made no progress for {limit}: {cause.text.rstrip('.')}. {way_out}"
    elif progress.losses:
        lost = readiness.losses_in_words(progress)
        text = f"Batch {progress.opened} {lost} and did not recover within {limit}: {cause.text}"
    else:
        text = f"Batch {max(progress.opened, 1)} made no progress for {limit}: {cause.text}"
    return Reason(code, text)


def obstacle(target: int, tally: Tally, motion: Motion) -> Reason:
    """What keeps a batch from being ready."""
    if cause := motion.blocker or tally.problem:
        return cause
    if tally.ready >= target and not motion.quiet:
        return Reason("deadline", "the cluster's own controller is not responding")
    return Reason("deadline", f"{tally.ready} of {target} pods are ready")


def _seconds(intent: Intent, tally: Tally) -> int:
    if intent.rolling_back and tally.blocked:
        return min(intent.plan.deadline, BLOCKED_ROLLBACK_SECONDS)
    return intent.plan.deadline
