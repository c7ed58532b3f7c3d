"""Decide whether the open batch is ready, and whether it has lost readiness.

A batch that lacks pods because of scaling has not lost readiness, and its gate stays on offer. Any
other drop in ready pods is a loss. After a loss the batch must stay ready for a while before it
counts as ready, so that a flapping pod passes no gate. Repeated losses do not restart the deadline.
"""

from dataclasses import replace
from datetime import datetime, timedelta

from dashboard.engine.values import Motion, Progress, Tally
from dashboard.plans.plan import Plan, Size

# How long a batch must stay ready after its first loss, its second, and so on.
STEADY_SECONDS = (10, 20, 40, 60)
# A batch's losses are forgotten once it has been ready for this long, or for the plan's deadline if
# that is longer.
FORGET_AFTER = timedelta(minutes=10)


def batch_ready(target: int, updated: int, ready: int, threshold: Size) -> bool:
    return (
        updated >= target and ready + threshold.up(updated) >= target and (ready > 0 or target == 0)
    )


def is_ready(plan: Plan, target: int, tally: Tally) -> bool:
    return batch_ready(target, tally.arrived, tally.ready, plan.failure_threshold)


def steady_at(progress: Progress) -> datetime | None:
    """When a batch that has recovered from a loss counts as ready again."""
    if progress.recovered_at is None:
        return None
    seconds = STEADY_SECONDS[min(progress.losses, len(STEADY_SECONDS)) - 1]
    return progress.recovered_at + timedelta(seconds=seconds)


def follow(
    plan: Plan, progress: Progress, target: int, tally: Tally, motion: Motion, now: datetime
) -> tuple[Progress, bool]:
    """The updated progress, and whether the batch has just lost readiness."""
    steady = steady_at(progress)
    if steady and now - steady >= max(FORGET_AFTER, timedelta(seconds=plan.deadline)):
        progress, steady = forgotten(progress), None
    if progress.opened == 0 or is_ready(plan, target, tally):
        if progress.losses and progress.recovered_at is None:
            progress = replace(progress, recovered_at=now)
        # Waiting for something else, such as a hook on an old pod, is no loss.
        blocked = progress.opened > 0 and motion.blocker is not None
        if blocked and progress.ready and progress.offered_at:
            progress = _start_deadline(progress, steady, now)
        ready = not (blocked or recovering(progress, now))
        rescaled = progress.rescaled and (blocked or not motion.quiet)
        return replace(progress, ready=ready, rescaled=rescaled), False

    failing = tally.lost > plan.failure_threshold.up(tally.arrived)
    dropped = (progress.ready or steady is not None) and not progress.rescaled
    still_lost = progress.losses > 0 and steady is None
    if progress.ready:
        progress = _start_deadline(replace(progress, ready=False), steady, now)
    if still_lost or not (failing or dropped):
        return progress, False
    return replace(progress, losses=progress.losses + 1, recovered_at=None), True


def recovering(progress: Progress, now: datetime) -> bool:
    """Whether the batch's pods are ready again after a loss, but not yet for long enough."""
    steady = steady_at(progress)
    return steady is not None and now < steady


def forgotten(progress: Progress) -> Progress:
    return replace(progress, losses=0, recovered_at=None)


def losses_in_words(progress: Progress) -> str:
    return "lost readiness" + (f" {progress.losses} times" if progress.losses > 1 else "")


def _start_deadline(progress: Progress, steady: datetime | None, now: datetime) -> Progress:
    """Restart the deadline.

    After a recent loss, continue it from when the batch became ready again.
    """
    if steady is None:
        return replace(progress, best=None, advanced_at=now)
    return replace(progress, advanced_at=min(now, progress.advanced_at + (now - steady)))
