"""Ask for passes over workloads, and queue those that are due."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from django.db.models import F, Q, QuerySet
from django.db.models.functions import Coalesce, Least
from django.utils import timezone

from dashboard.models import Workload
from dashboard.services.common import bus
from dashboard.services.scheduling.schedule import Schedule, dispatch_on_commit

PASSES = Schedule(Workload, resend_after=timedelta(seconds=5))
# A task waits longer in a long queue. Sending all of them again would only slow the workers down.
EXTRA_WAIT_PER_QUEUED = timedelta(milliseconds=50)
MOST_PER_DISPATCH = 500
# The workloads of a cluster that is down stay due, unless a worker has reached it since.
_REACHABLE = Q(cluster__down_since=None) | Q(observed_at__gt=F("cluster__down_since"))

Send = Callable[[int], bool]  # hands a workload to a worker, and says whether it could


def intend(workload_id: int) -> None:
    """Begin a person's decision: lock the workload, interrupt a running pass, and ask for another.

    Call it before reading what the decision depends on, and before writing an audit row.
    """
    now, row = timezone.now(), Workload.objects.filter(pk=workload_id)
    # An earlier due time is kept, because it shows how long the workload has waited for a worker.
    values = {"intent": F("intent") + 1, "due_at": Least(Coalesce("due_at", now), now)}
    was_watched = row.filter(watched=True).update(**values)
    newly_watched = not was_watched and row.update(watched=True, **values)
    dispatch_on_commit(partial(dispatch, [workload_id]))
    if newly_watched:
        bus.alert_watcher()


def lock(workloads: QuerySet[Workload]) -> list[int]:
    """Lock several workloads, and return their ids. Call it before writing an audit row.

    Every change locks them in the order of their ids, so that no two can deadlock.
    """
    rows = workloads.order_by("pk").select_for_update(no_key=True)
    return list(rows.values_list("pk", flat=True))


def wake(workload_ids: Iterable[int]) -> None:
    """Ask for a pass over each workload. If a pass is running, one more follows it."""
    now, ids = timezone.now(), list(workload_ids)
    # Read first: most are due already, and SQLite takes its lock even for an UPDATE of no row.
    due = Workload.objects.filter(pk__in=ids, due_at__lte=now).order_by()
    busy_by_id = dict(due.values_list("pk", PASSES.is_busy(now)))
    not_due = Workload.objects.filter(Q(due_at=None) | Q(due_at__gt=now))
    # One UPDATE for all would lock them in any order, and could deadlock with a team-wide decision.
    for workload_id in ids:
        if workload_id not in busy_by_id:
            not_due.filter(pk=workload_id).update(due_at=now)
    dispatch_on_commit(partial(dispatch, [pk for pk in ids if not busy_by_id.get(pk)]))


def dispatch(workload_ids: Iterable[int] | None = None, send: Send | None = None) -> None:
    """Queue those of these workloads that are ready, the longest waiting first.

    Without ids, it looks at all workloads whose cluster can be reached.
    """
    now, schedule = timezone.now(), PASSES
    wanted = _REACHABLE if workload_ids is None else Q(pk__in=workload_ids)
    ready = list(schedule.ready(now).filter(wanted).values_list("pk", "due_at", "queued_at"))
    if any(queued_at for _, _, queued_at in ready):
        schedule = _allowing_for_queue(now)
    lost = now - schedule.resend_after
    chosen = sorted((due or now, pk) for pk, due, queued in ready if not queued or queued <= lost)
    schedule.queue([pk for _, pk in chosen[:MOST_PER_DISPATCH]], send or bus.send_reconcile, now)


def _allowing_for_queue(now: datetime) -> Schedule[Workload]:
    length = Workload.objects.filter(_REACHABLE, due_at__lte=now, queued_at__isnull=False).count()
    return replace(PASSES, resend_after=PASSES.resend_after + length * EXTRA_WAIT_PER_QUEUED)
