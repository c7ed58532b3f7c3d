"""Send each success on, where its stage asks for that. A `Forwarding` row is the work to do.

The row is closed in the transaction that starts the releases. So however many workers try it, and
wherever one dies, the version is sent once. The lease only saves them from trying at the same time.
"""

import logging
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone

from dashboard.engine import upstream
from dashboard.models import Forwarding, Group, Pipeline, Release
from dashboard.models.text import storable
from dashboard.services.audit import audit_log
from dashboard.services.common import bus
from dashboard.services.common.access import CONTROLLER
from dashboard.services.common.errors import Conflict, Refusal
from dashboard.services.groups import members
from dashboard.services.pipelines import carrying, dead_ends, forwarding, sources, waves
from dashboard.services.scheduling.schedule import Schedule

FORWARDINGS = Schedule(Forwarding, resend_after=timedelta(seconds=10))
LEASE = timedelta(seconds=30)
AT_ONCE = 2  # they run on the threads of passes, which a cluster that hangs must not lose
LONGEST_PAUSE = 60  # seconds
PATIENCE = timedelta(days=7)  # the release in the way may wait out a weekend or a freeze
SHOWN = 20
# Nothing is left to do, and nothing has gone wrong.
_UNNEEDED = (waves.NOTHING_TO_SEND, waves.REPLACED, waves.LAST_STAGE, waves.NOT_AUTOMATIC)
# Waiting cannot help. The same goes for bad input, such as a plan that does not fit.
_FINAL = (
    *(*_UNNEEDED, waves.TAKEN_BACK, waves.AMBIGUOUS, carrying.DOWNGRADE, carrying.OTHER_IMAGE),
    *(sources.NOT_SUCCEEDED, sources.GONE, upstream.FAILED),
)

log = logging.getLogger(__name__)


def dispatch() -> None:
    """Queue the rows that are due, the longest waiting first, and one at a time for each team."""
    now = timezone.now()
    due = Forwarding.objects.filter(due_at__lte=now).order_by("due_at")
    rows = list(due.values_list("pk", "release__team", FORWARDINGS.is_busy(now)))
    teams, chosen = {team for _, team, busy in rows if busy}, []
    for row_id, team, _ in rows:
        if team not in teams and len(teams) < AT_ONCE:
            teams.add(team)
            chosen.append(row_id)
    FORWARDINGS.queue(chosen, bus.send_forwarding, now)


def run(row_id: int) -> None:
    """Make one attempt, unless the row is not due or another worker has it."""
    now = timezone.now()
    due = Forwarding.objects.filter(pk=row_id, due_at__lte=now)
    if (key := FORWARDINGS.take(due, now, LEASE, attempts=F("attempts") + 1)) is None:
        return
    row = Forwarding.objects.select_related("release").get(pk=row_id)
    row.lease = key
    try:
        _attempt(row)
    except Refusal as refusal:
        final = refusal.code in _FINAL or not isinstance(refusal, Conflict)
        _fail(row, refusal, final=final)
    except Exception:
        log.exception("Could not send release %s to the next stage", row.release_id)
        _fail(row, Refusal("server_error", "The worker failed; its log has the cause"), final=False)


def troubled(pipeline: Pipeline) -> list[Forwarding]:
    """The latest successes in its stages that are being tried again, or were given up."""
    newer = Forwarding.objects.filter(
        release__workload=OuterRef("release__workload"), pk__gt=OuterRef("pk")
    )
    rows = Forwarding.objects.filter(
        ~Exists(newer),
        release__environment__stages__in=pipeline.stages.filter(auto_forward=True),
        release__ended_at__gt=timezone.now() - 2 * PATIENCE,
    )
    rows = rows.exclude(error="").select_related("release__workload", "release__environment")
    return list(rows.order_by(F("due_at").desc(nulls_last=True), "-pk")[:SHOWN])


def _attempt(row: Forwarding) -> None:
    sent: Release | Group = row.release.group or row.release
    if isinstance(sent, Group) and members.current(sent.pk).filter(ended_at=None).exists():
        FORWARDINGS.give_back(row, due_at=timezone.now() + _pause(row))
        return
    routes = waves.routes_of(sent, automatic=True)
    dead_ends.withdraw(routes)
    wave = waves.plan(routes, None, automatic=True)
    with transaction.atomic():
        if _close(row, error=""):
            forwarding.create(CONTROLLER, sent, wave, "", automatic=True)


@transaction.atomic
def _fail(row: Forwarding, refusal: Refusal, *, final: bool) -> None:
    now, release, cause = timezone.now(), row.release, storable(refusal.message)
    if final or now >= (release.ended_at or now) + PATIENCE:
        unneeded = refusal.code in _UNNEEDED
        if _close(row, error="" if unneeded else cause):
            if unneeded:
                _record(release, "forward_skipped", "Not sent to the next stage", refusal)
            else:
                _record(release, "forward_failed", "Gave up sending it to the next stage", refusal)
        return
    if FORWARDINGS.leased(row).update(error=cause) and not row.error:
        _record(release, "forward_delayed", "Not sent to the next stage yet; trying again", refusal)
    FORWARDINGS.give_back(row, due_at=now + _pause(row))


def _close(row: Forwarding, error: str) -> bool:
    """Close the rows of everything that is sent with it. False if another worker has done so."""
    ended = {"due_at": None, "queued_at": None, "lease": None, "leased_until": None}
    open_rows = _sent_with(row).exclude(due_at=None).order_by("pk").select_for_update(of=["self"])
    if row.pk not in (ids := list(open_rows.values_list("pk", flat=True))):
        return False
    Forwarding.objects.filter(pk__in=ids).update(error="", **ended)
    Forwarding.objects.filter(pk=row.pk).update(error=error)
    return True


def _sent_with(row: Forwarding) -> QuerySet[Forwarding]:
    if group_id := row.release.group_id:
        return Forwarding.objects.filter(release__group=group_id)
    return Forwarding.objects.filter(pk=row.pk)


def _pause(row: Forwarding) -> timedelta:
    return timedelta(seconds=min(2 ** min(row.attempts, 10), LONGEST_PAUSE))


def _record(release: Release, action: str, lead: str, refusal: Refusal) -> None:
    data = {"code": refusal.code}
    audit_log.record(CONTROLLER, action, f"{lead}. {refusal.message}", release=release, data=data)
    bus.announce(release.team_id, release.pk)
