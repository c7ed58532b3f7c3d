"""Whether the open batch is ready, and what it means when it stops being so.

A batch that is short of pods because of scaling has lost nothing, and its gate stays on offer. Any
other drop is a loss. After a loss the batch must stay ready for a while before it counts as ready,
so that a pod that flaps passes no gate. The deadline runs on across losses that follow each other.
"""

from dataclasses import replace
from datetime import datetime, timedelta

from dashboard.engine.values import Motion, Progress, Tally
from dashboard.plans.plan import Plan, Size

# How long a batch must stay ready after its first loss, its second, and so on.
STEADY_SECONDS = (10, 20, 40, 60)
# Ready for this long, or for the deadline if that is longer, a batch has its losses forgotten.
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
    """The progress after this look, and whether the batch has just lost readiness."""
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
    """Whether the batch's pods are ready, and only have to stay so."""
    steady = steady_at(progress)
    return steady is not None and now < steady


def forgotten(progress: Progress) -> Progress:
    return replace(progress, losses=0, recovered_at=None)


def losses_in_words(progress: Progress) -> str:
    return "lost readiness" + (f" {progress.losses} times" if progress.losses > 1 else "")


def _start_deadline(progress: Progress, steady: datetime | None, now: datetime) -> Progress:
    """Afresh or, after a recent loss, from where it stood when the batch became ready again."""
    if steady is None:
        return replace(progress, best=None, advanced_at=now)
    return replace(progress, advanced_at=min(now, progress.advanced_at + (now - steady)))
