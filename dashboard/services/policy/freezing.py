"""Add and lift freezes, and stop all of a team's releases. `freezes` says which are in force."""

from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from django.db import transaction
from django.utils import timezone

from dashboard.engine.windows import parse_minute
from dashboard.models import Environment, Freeze, FreezeKind, Role, Team
from dashboard.services.audit import audit_log
from dashboard.services.common import access, bus
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, Conflict, NotFound
from dashboard.services.policy import open_releases


def add_freeze(
    actor: Actor,
    team: Team,
    *,
    start: str,
    end: str,
    zone: str,
    reason: str,
    weekly: bool = False,
    environment: Environment | None = None,
) -> Freeze:
    """Add a freeze.

    Times are local to `zone`: "2030-12-24 16:00", or "Fri 16:00" if it is weekly.
    """
    with audit_log.refusals_recorded(actor, "add a freeze", team=team), transaction.atomic():
        access.require_admin(actor, team, "add a freeze")
        if environment and environment.team_id != team.pk:
            raise NotFound("environment", f"Team {team} has no such environment")
        if zone not in available_timezones():
            raise BadInput("zone", f"'{zone}' is not a time zone name such as Europe/Berlin")
        freeze = Freeze(team=team, environment=environment, zone=zone)
        try:
            _schedule(freeze, start, end, weekly=weekly)
        except ValueError as error:
            raise BadInput("window", str(error)) from error
        scope = environment or "all environments"
        return _begin(actor, freeze, reason, "freeze_added", f"Froze {scope} {freeze}")


def stop_everything(actor: Actor, team: Team, reason: str) -> Freeze:
    """Stop all of the team's releases. Any releaser can do this, but only an admin can lift it."""
    with audit_log.refusals_recorded(actor, "stop everything", team=team), transaction.atomic():
        access.require(actor, team, Role.RELEASER, "stop everything")
        if team.freezes.filter(kind=FreezeKind.STOP, lifted_at=None).exists():
            raise Conflict("already_stopped", f"All of {team}'s releases are stopped already")
        freeze = Freeze(team=team, kind=FreezeKind.STOP)
        return _begin(actor, freeze, reason, "stopped", "Stopped all of the team's releases")


def lift_freeze(actor: Actor, freeze_id: int, comment: str = "") -> Freeze:
    freeze = access.freezes(actor).filter(pk=freeze_id).first()
    if freeze is None:
        raise NotFound("not_found", f"There is no freeze {freeze_id} in your teams")
    team = freeze.team
    with audit_log.refusals_recorded(actor, "lift a freeze", team=team), transaction.atomic():
        access.require_admin(actor, team, "lift a freeze")
        locked = open_releases.lock(team)
        freeze.lifted_at = timezone.now()
        freeze.save(update_fields=["lifted_at"])
        open_releases.reconsider(locked)
        summary = f"Lifted the freeze '{freeze.reason}' ({freeze})"
        audit_log.record(actor, "freeze_lifted", summary, team=team, comment=comment)
        bus.announce(team.pk)
    return freeze


def _begin(actor: Actor, freeze: Freeze, reason: str, action: str, summary: str) -> Freeze:
    if not reason.strip():
        raise BadInput("reason", "Give a reason. Everyone whose release is blocked will see it")
    locked = open_releases.lock(freeze.team)
    freeze.reason, freeze.created_by = reason.strip(), actor.name
    freeze.save()
    open_releases.reconsider(locked)
    data = {"freeze": freeze.pk}
    audit_log.record(actor, action, summary, team=freeze.team, comment=reason, data=data)
    bus.announce(freeze.team_id)
    return freeze


def _schedule(freeze: Freeze, start: str, end: str, *, weekly: bool) -> None:
    if weekly:
        freeze.kind = FreezeKind.WEEKLY
        freeze.start_minute, freeze.end_minute = parse_minute(start), parse_minute(end)
        if freeze.start_minute == freeze.end_minute:
            raise ValueError("A weekly freeze must end at another time than it starts")
        return
    freeze.kind = FreezeKind.ONCE
    freeze.starts_at = min(_readings(start, freeze.zone), key=datetime.timestamp)
    freeze.ends_at = max(_readings(end, freeze.zone), key=datetime.timestamp)
    if freeze.ends_at.timestamp() <= max(freeze.starts_at.timestamp(), timezone.now().timestamp()):
        raise ValueError("A freeze must end after it starts, and in the future")


def _readings(text: str, zone: str) -> list[datetime]:
    """Both meanings of a time that a clock change makes ambiguous."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        moment = None
    if moment is None or not 2000 <= moment.year < 3000:
        raise ValueError(f"'{text}' is not a date and time such as 2030-12-24 16:00")
    if moment.tzinfo:
        return [moment]
    return [moment.replace(tzinfo=ZoneInfo(zone), fold=fold) for fold in (0, 1)]
