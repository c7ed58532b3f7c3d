"""A team's notification channels, which only its admins see and change."""

import base64
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from dashboard.models import Channel, ChannelKind, Delivery, Role, Team, Topic
from dashboard.services.audit import audit_log
from dashboard.services.common import access, settings_fingerprints, vault
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, Conflict, NotFound
from dashboard.services.common.names import check_slug
from dashboard.services.notifications import destinations, outbox

MAX_PER_TEAM = 50
MAX_REMIND_MINUTES = 7 * 24 * 60


@dataclass(frozen=True)
class Added:
    channel: Channel
    secret: str | None  # the key that signs a webhook; it is shown only once


def administered(actor: Actor) -> QuerySet[Team]:
    ids = [team for team, role in access.roles(actor).items() if role.includes(Role.ADMIN)]
    return Team.objects.filter(pk__in=ids)


def visible(actor: Actor) -> QuerySet[Channel]:
    return Channel.objects.filter(team__in=administered(actor)).select_related("team")


def get(actor: Actor, channel_id: int) -> Channel:
    channel = _find(actor, channel_id)
    access.require(actor, channel.team, Role.ADMIN, "see a notification channel")
    return channel


def add(
    actor: Actor,
    team: Team,
    name: str,
    kind: str,
    address: str,
    events: Sequence[str] = tuple(Topic.values),
    remind_minutes: int = 60,
    environments: Sequence[str] = (),
) -> Added:
    """With no `environments`, the channel covers all of the team's, also future ones."""
    with audit_log.refusals_recorded(actor, "add a notification channel", team=team):
        access.require_admin(actor, team, "add a notification channel")
        check_slug(name, "channel")
        channel, address, secret = Channel(team=team, name=name, kind=kind), address.strip(), None
        _subscribe(channel, events, remind_minutes)
        _limit(channel, environments)
        if kind == ChannelKind.WEBHOOK:
            channel.hint = destinations.check_webhook(address)
            secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
        elif kind == ChannelKind.APPRISE:
            channel.hint = destinations.check_apprise(address)
        else:
            raise BadInput("kind", f"The kind must be {' or '.join(ChannelKind.values)}")
        channel.sealed = vault.seal({"address": address, "secret": secret})
        if team.channels.count() >= MAX_PER_TEAM:
            raise Conflict("too_many", f"A team can have {MAX_PER_TEAM} channels; delete one first")
        try:
            with transaction.atomic():
                channel.save()
                _record(actor, "channel_added", "Added", channel, after=_settings(channel))
        except IntegrityError:
            raise Conflict("exists", f"Team {team} has a channel {name} already") from None
    return Added(channel, secret)


def change(
    actor: Actor,
    channel_id: int,
    events: Sequence[str] | None = None,
    remind_minutes: int | None = None,
    expect: str | None = None,
    environments: Sequence[str] | None = None,
) -> Channel:
    """None leaves a setting as it is. An empty list of `environments` means all."""
    with _managing(actor, channel_id, "change") as channel:
        settings_fingerprints.channel(channel).require(expect)
        before = _settings(channel)
        minutes = channel.remind_minutes if remind_minutes is None else remind_minutes
        _subscribe(channel, channel.events if events is None else events, minutes)
        if environments is not None:
            _limit(channel, environments)
        channel.save(update_fields=["events", "remind_minutes", "environments"])
        _record(actor, "channel_changed", "Changed", channel, before, _settings(channel))
        if Topic.REMINDER not in channel.events:
            outbox.unsent_reminders().filter(channel=channel).delete()
    return channel


def delete(actor: Actor, channel_id: int, expect: str | None = None) -> None:
    with _managing(actor, channel_id, "delete") as channel:
        settings_fingerprints.channel(channel).require(expect)
        _record(actor, "channel_deleted", "Deleted", channel, before=_settings(channel))
        channel.delete()


def send_test(actor: Actor, channel_id: int) -> Delivery:
    with _managing(actor, channel_id, "test") as channel:
        if channel.deliveries.filter(event=Delivery.TEST, ended_at=None).exists():
            raise Conflict("testing", "The last test message is still waiting to be delivered")
        _record(actor, "channel_tested", "Tested", channel)
        return outbox.test(channel, actor.name)


def _find(actor: Actor, channel_id: int) -> Channel:
    rows = Channel.objects.select_related("team")
    rows = rows if actor is access.CONSOLE else rows.filter(team__in=access.teams(actor))
    if channel := rows.filter(pk=channel_id).first():
        return channel
    raise NotFound("not_found", f"There is no channel {channel_id} in your teams")


@contextmanager
def _managing(actor: Actor, channel_id: int, verb: str) -> Iterator[Channel]:
    team, doing = _find(actor, channel_id).team, f"{verb} a notification channel"
    with audit_log.refusals_recorded(actor, doing, team=team), transaction.atomic():
        access.require_admin(actor, team, doing)
        Channel.objects.select_for_update(no_key=True).filter(pk=channel_id).first()
        yield _find(actor, channel_id)


def _subscribe(channel: Channel, events: Sequence[str], remind_minutes: int) -> None:
    if not events or not set(events) <= set(Topic.values):
        raise BadInput("events", f"Choose one or more of these events: {', '.join(Topic.values)}")
    if not 1 <= remind_minutes <= MAX_REMIND_MINUTES:
        raise BadInput("remind_minutes", f"Remind after 1 to {MAX_REMIND_MINUTES} minutes")
    channel.events = [topic for topic in Topic.values if topic in events]
    channel.remind_minutes = remind_minutes


def _limit(channel: Channel, environments: Sequence[str]) -> None:
    """A removed environment that the channel already lists may stay."""
    known = list(channel.team.environments.values_list("name", flat=True))
    if unknown := sorted(set(environments) - {*known, *channel.environments}):
        raise BadInput(
            "environments",
            f"Team {channel.team} has no environment '{unknown[0]}'. "
            f"Its environments are: {', '.join(known) or 'none'}",
        )
    channel.environments = sorted(set(environments))


def _settings(channel: Channel) -> dict[str, Any]:
    names = ("kind", "hint", "events", "remind_minutes", "environments")
    return {name: getattr(channel, name) for name in names}


def _record(
    actor: Actor,
    action: str,
    did: str,
    channel: Channel,
    before: dict[str, Any] | None = None,
    after: dict[str, Any] | None = None,
) -> None:
    summary = f"{did} the notification channel {channel} ({channel.hint})"
    data = {"channel": channel.name, "before": before, "after": after}
    audit_log.record(actor, action, summary, team=channel.team, data=data)
