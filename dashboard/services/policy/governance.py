"""Set an environment's policy, and freeze or stop a team's releases."""

import difflib
from collections.abc import Mapping
from dataclasses import asdict
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from django.db import transaction
from django.utils import timezone

from dashboard.engine.policy import Policy
from dashboard.engine.windows import parse_minute
from dashboard.models import Environment, Freeze, Release, Role, Team
from dashboard.plans.parse import MAX_APPROVALS, parse_duration
from dashboard.plans.plan import PlanError
from dashboard.services.audit import audit_log
from dashboard.services.common import access, bus
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, Conflict, NotFound
from dashboard.services.common.fingerprints import fingerprint, require_same
from dashboard.services.releases import progress
from dashboard.services.scheduling import wakeups


def read_policy(given: Mapping[str, object]) -> Policy:
    """A policy from its fields by name. The expiry may be written as a duration, such as 4h."""
    values = asdict(Policy())
    for key, value in given.items():
        if key not in values:
            close = difflib.get_close_matches(str(key), values, n=1, cutoff=0)
            raise BadInput("policy", f"A policy has no setting '{key}'. Did you mean {close[0]}?")
        if key == "approval_expiry":
            value = _expiry(value)
        elif key == "approvers":
            if type(value) is not int or not 0 <= value <= MAX_APPROVALS:
                raise BadInput("policy", f"{key} must be a number from 0 to {MAX_APPROVALS}")
        elif not isinstance(value, bool):
            raise BadInput("policy", f"{key} must be true or false")
        values[key] = value
    return Policy(**values)


def _expiry(given: object) -> int:
    """In seconds. Whoever types a bare 4 does not mean four seconds, so text needs a unit."""
    try:
        seconds = parse_duration(given or 0)
    except PlanError as error:
        raise BadInput("policy", f"approval_expiry: {error}") from error
    if seconds and isinstance(given, str) and not any(map(str.isalpha, given)):
        raise BadInput("policy", f"The expiry needs a unit, as in {seconds}h or {seconds}m")
    return seconds


def set_policy(
    actor: Actor,
    environment: Environment,
    policy: Policy,
    comment: str = "",
    expect: str | None = None,
) -> None:
    team = environment.team
    with audit_log.refusals_recorded(actor, "change the policy", team=team), transaction.atomic():
        access.require_admin(actor, team, "change the policy")
        locked = lock_open_releases(team)
        current = Environment.objects.select_for_update(no_key=True).get(pk=environment.pk)
        before = Policy(**current.policy)
        if before == policy:
            return
        rules = "; ".join(before.in_words()) or "no rule"
        changed = f"The policy has changed since you saw it. It is now: {rules}"
        require_same(expect, fingerprint(before), f"{changed}. Saving again replaces that")
        environment.policy = asdict(policy)
        environment.save(update_fields=["policy"])
        reconsider(locked)
        data = {"before": asdict(before), "after": environment.policy}
        summary = f"The policy of {environment} was changed"
        audit_log.record(actor, "policy_changed", summary, team=team, comment=comment, data=data)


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
    """Times are on the zone's wall clock: "2030-12-24 16:00", or for a weekly one "Fri 16:00"."""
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
    """Like a pause, it takes one releaser. Only an admin lifts it."""
    with audit_log.refusals_recorded(actor, "stop everything", team=team), transaction.atomic():
        access.require(actor, team, Role.RELEASER, "stop everything")
        if team.freezes.filter(kind=Freeze.Kind.STOP, lifted_at=None).exists():
            raise Conflict("already_stopped", f"All of {team}'s releases are stopped already")
        freeze = Freeze(team=team, kind=Freeze.Kind.STOP)
        return _begin(actor, freeze, reason, "stopped", "Stopped all of the team's releases")


def lift_freeze(actor: Actor, freeze_id: int, comment: str = "") -> Freeze:
    freeze = access.freezes(actor).filter(pk=freeze_id).first()
    if freeze is None:
        raise NotFound("not_found", f"There is no freeze {freeze_id} in your teams")
    team = freeze.team
    with audit_log.refusals_recorded(actor, "lift a freeze", team=team), transaction.atomic():
        access.require_admin(actor, team, "lift a freeze")
        locked = lock_open_releases(team)
        freeze.lifted_at = timezone.now()
        freeze.save(update_fields=["lifted_at"])
        reconsider(locked)
        summary = f"Lifted the freeze '{freeze.reason}' ({freeze})"
        audit_log.record(actor, "freeze_lifted", summary, team=team, comment=comment)
        bus.announce(team.pk)
    return freeze


def lock_open_releases(team: Team) -> list[int]:
    """Before changing a rule: stop the passes that have read the old one."""
    rows = Release.objects.filter(team=team, ended_at=None).order_by("workload")
    pairs = list(rows.values_list("pk", "workload"))
    for _, workload_id in pairs:
        wakeups.intend(workload_id)
    return [pk for pk, _ in pairs]


def reconsider(release_ids: list[int]) -> None:
    """After changing a rule: derive the locked releases' states again."""
    for release in Release.objects.filter(pk__in=release_ids, ended_at=None):
        progress.store(release, progress.values_of(release))


def _begin(actor: Actor, freeze: Freeze, reason: str, action: str, summary: str) -> Freeze:
    if not reason.strip():
        raise BadInput("reason", "Give a reason, which everyone who is held up will see")
    locked = lock_open_releases(freeze.team)
    freeze.reason, freeze.created_by = reason.strip(), actor.name
    freeze.save()
    reconsider(locked)
    data = {"freeze": freeze.pk}
    audit_log.record(actor, action, summary, team=freeze.team, comment=reason, data=data)
    bus.announce(freeze.team_id)
    return freeze


def _schedule(freeze: Freeze, start: str, end: str, *, weekly: bool) -> None:
    if weekly:
        freeze.kind = Freeze.Kind.WEEKLY
        freeze.start_minute, freeze.end_minute = parse_minute(start), parse_minute(end)
        if freeze.start_minute == freeze.end_minute:
            raise ValueError("A weekly freeze must end at another time than it starts")
        return
    freeze.kind = Freeze.Kind.ONCE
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
