"""The database is the schedule: a workload has a due time; Celery only points a worker at it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Case, F, Func, Q, QuerySet, When
from django.db.models.functions import Coalesce, Least
from django.utils import timezone

from dashboard.models import Workload, prepared
from dashboard.services.common import bus

# A message that no worker has picked up by then is taken for lost. A long queue gets longer, or
# sending it all again would take the time in which the workers could have emptied it.
RESEND_AFTER = timedelta(seconds=5)
PER_QUEUED = timedelta(milliseconds=50)
# Those of a cluster that is down stay due, unless a worker has reached it since.
_REACHABLE = Q(cluster__down_since=None) | Q(observed_at__gt=F("cluster__down_since"))

Send = Callable[[int], bool]  # hands a workload to a worker, if it can
_Schedule = tuple[int, datetime | None, datetime | None]


def intend(workload_id: int) -> None:
    """Begin a person's decision: lock the workload, stop any pass under way, and ask for another.

    Call it before reading what the decision depends on, and before writing an audit row.
    """
    _intend(workload_id, timezone.now())
    transaction.on_commit(partial(_hint, [workload_id]))
    if _begin_watching(workload_id):
        bus.alert_watcher()


def wake(workload_ids: Iterable[int]) -> None:
    """Ask for a pass. One that is under way is followed by one more."""
    now, unsent = timezone.now(), []
    # One statement for all would lock them in any order, and deadlock with a team-wide decision.
    for workload_id in workload_ids:
        # Most events find it due already, and SQLite locks even for an UPDATE of no row.
        on_its_way = prepared.first(_if_due(workload_id, now, now - RESEND_AFTER))
        if on_its_way is None:
            _make_due(workload_id, now)
        if not on_its_way:
            unsent.append(workload_id)
    transaction.on_commit(partial(_hint, unsent))


def dispatch(workload_ids: Iterable[int] | None = None, send: Send | None = None) -> None:
    """Send a task for each of these that is due, unleased and not yet queued; or for all such."""
    now, send = timezone.now(), send or bus.send_reconcile
    lost = now - RESEND_AFTER
    ids = None if workload_ids is None else list(workload_ids)
    found = _swept(now, lost) if ids is None else [r for pk in ids for r in _one(pk, now, lost)]
    if any(queued_at for _, _, queued_at in found):
        lost -= _count_queued(now)[0] * PER_QUEUED
    chosen = [(due or now, pk) for pk, due, queued in found if queued is None or queued <= lost]
    for _, workload_id in sorted(chosen)[:500]:
        if _queue(workload_id, now, lost) and not send(workload_id):
            Workload.objects.filter(pk=workload_id, queued_at=now).update(queued_at=None)
            return


def _hint(workload_ids: list[int]) -> None:
    """What has been committed must not be reported as failed. The sweep makes up for this."""
    with suppress(OperationalError, InterfaceError):
        dispatch(workload_ids)


@prepared.update
def _intend(pk: int, now: datetime) -> prepared.Change:
    # An earlier due time is kept, because it shows for how long no worker has come.
    due = Least(Coalesce("due_at", now), now)
    return Workload.objects.filter(pk=pk), {"intent": F("intent") + 1, "due_at": due}


@prepared.update
def _begin_watching(pk: int) -> prepared.Change:
    return Workload.objects.filter(pk=pk, watched=False), {"watched": True}


@prepared.select
def _if_due(pk: int, now: datetime, lost: datetime) -> Iterable[bool]:
    """For a workload that is due, whether a message or a pass under way will see to it."""
    sent = Case(When(Q(queued_at__gt=lost) | Q(leased_until__gt=now), then=True), default=False)
    return Workload.objects.filter(pk=pk, due_at__lte=now).order_by().values_list(sent, flat=True)


@prepared.update
def _make_due(pk: int, now: datetime) -> prepared.Change:
    return Workload.objects.filter(Q(due_at=None) | Q(due_at__gt=now), pk=pk), {"due_at": now}


def _ready(now: datetime, lost: datetime) -> QuerySet[Workload]:
    return Workload.objects.filter(
        Q(due_at__lte=now, leased_until=None) | Q(leased_until__lte=now),
        Q(queued_at=None) | Q(queued_at__lte=lost),
    ).order_by()


@prepared.select
def _one(pk: int, now: datetime, lost: datetime) -> Iterable[_Schedule]:
    return _ready(now, lost).filter(pk=pk).values_list("pk", "due_at", "queued_at")


@prepared.select
def _swept(now: datetime, lost: datetime) -> Iterable[_Schedule]:
    return _ready(now, lost).filter(_REACHABLE).values_list("pk", "due_at", "queued_at")


@prepared.select
def _count_queued(now: datetime) -> Iterable[int]:
    queued = Workload.objects.filter(_REACHABLE, due_at__lte=now, queued_at__isnull=False)
    return queued.order_by().values_list(Func("pk", function="COUNT"), flat=True)


@prepared.update
def _queue(pk: int, now: datetime, lost: datetime) -> prepared.Change:
    return _ready(now, lost).filter(pk=pk), {"queued_at": now}
