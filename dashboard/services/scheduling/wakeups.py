"""The database is the schedule: a workload has a due time; Celery only points a worker at it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Case, F, Q, QuerySet, When
from django.db.models.functions import Coalesce, Least
from django.utils import timezone

from dashboard.models import Workload
from dashboard.services.common import bus

# A message that no worker has picked up by then is taken for lost. A long queue gets longer, or
# sending it all again would take the time in which the workers could have emptied it.
RESEND_AFTER = timedelta(seconds=5)
PER_QUEUED = timedelta(milliseconds=50)
# Those of a cluster that is down stay due, unless a worker has reached it since.
_REACHABLE = Q(cluster__down_since=None) | Q(observed_at__gt=F("cluster__down_since"))

Send = Callable[[int], bool]  # hands a workload to a worker, if it can


def intend(workload_id: int) -> None:
    """Begin a person's decision: lock the workload, stop any pass under way, and ask for another.

    Call it before reading what the decision depends on, and before writing an audit row.
    """
    now, row = timezone.now(), Workload.objects.filter(pk=workload_id)
    # An earlier due time is kept, because it shows for how long no worker has come.
    row.update(intent=F("intent") + 1, due_at=Least(Coalesce("due_at", now), now))
    transaction.on_commit(partial(_hint, [workload_id]))
    if row.filter(watched=False).update(watched=True):
        bus.alert_watcher()


def wake(workload_ids: Iterable[int]) -> None:
    """Ask for a pass. One that is under way is followed by one more."""
    now, unsent = timezone.now(), []
    queued_or_leased = Q(queued_at__gt=now - RESEND_AFTER) | Q(leased_until__gt=now)
    sent = Case(When(queued_or_leased, then=True), default=False)
    # One statement for all would lock them in any order, and deadlock with a team-wide decision.
    for workload_id in workload_ids:
        # Most events find it due already, and SQLite locks even for an UPDATE of no row.
        row = Workload.objects.filter(pk=workload_id)
        on_its_way = row.filter(due_at__lte=now).values_list(sent, flat=True).first()
        if on_its_way is None:
            row.filter(Q(due_at=None) | Q(due_at__gt=now)).update(due_at=now)
        if not on_its_way:
            unsent.append(workload_id)
    transaction.on_commit(partial(_hint, unsent))


def dispatch(workload_ids: Iterable[int] | None = None, send: Send | None = None) -> None:
    """Send a task for each of these that is due, unleased and not yet queued; or for all such."""
    now, send = timezone.now(), send or bus.send_reconcile
    lost = now - RESEND_AFTER
    rows = _ready(now, lost).filter(_REACHABLE if workload_ids is None else Q(pk__in=workload_ids))
    found = list(rows.values_list("pk", "due_at", "queued_at"))
    if any(queued_at for _, _, queued_at in found):
        queue = Workload.objects.filter(_REACHABLE, due_at__lte=now, queued_at__isnull=False)
        lost -= queue.count() * PER_QUEUED
    chosen = [(due or now, pk) for pk, due, queued in found if queued is None or queued <= lost]
    for _, workload_id in sorted(chosen)[:500]:
        marked = _ready(now, lost).filter(pk=workload_id).update(queued_at=now)
        if marked and not send(workload_id):
            Workload.objects.filter(pk=workload_id, queued_at=now).update(queued_at=None)
            return


def _hint(workload_ids: list[int]) -> None:
    """What has been committed must not be reported as failed. The sweep makes up for this."""
    with suppress(OperationalError, InterfaceError):
        dispatch(workload_ids)


def _ready(now: datetime, lost: datetime) -> QuerySet[Workload]:
    return Workload.objects.filter(
        Q(due_at__lte=now, leased_until=None) | Q(leased_until__lte=now),
        Q(queued_at=None) | Q(queued_at__lte=lost),
    ).order_by()
