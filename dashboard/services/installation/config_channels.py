"""A team's notification `channels` in the configuration file. No address or secret is printed."""

from dataclasses import dataclass
from typing import Any

from dashboard.models import Channel, ChannelKind, Team, Topic
from dashboard.plans import scalars
from dashboard.plans.field import Field
from dashboard.services.audit import audit_log
from dashboard.services.checks.endpoints import check_signing_secret
from dashboard.services.common import vault
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput
from dashboard.services.installation import config_secrets
from dashboard.services.installation.config_values import Report, about, named, once, required
from dashboard.services.notifications import channels, destinations

_KEYS = ("name", "kind", "address", "secret", "events", "remindMinutes", "environments")
_EXPECTED = "a channel needs `name`, `kind` and `address`"
_NEEDS_SECRET = (
    "a webhook needs a `secret`, with which its messages are signed. Make one with "
    "`openssl rand -base64 32`, and give it to the receiver too"
)


@dataclass(frozen=True, repr=False)
class ChannelEntry:
    at: Field
    name: str
    kind: str
    address: str | None  # None keeps the stored one
    secret: str | None
    settings: dict[str, Any]  # only those that the file gives


def read(section: Field) -> list[ChannelEntry]:
    if section.given and not isinstance(section.value, list):
        section.refuse(f"expected a list, in which {_EXPECTED}")
    entries = [*map(_channel, section.items("channel"))]
    once("this channel", [(each.at, each.name) for each in entries])
    return entries


def _channel(entry: Field) -> ChannelEntry:
    config_secrets.only(entry, _KEYS, _EXPECTED)
    entry.refuse_empty(_KEYS)
    entry, name = named(entry, "channel")
    if (kind := str(entry["kind"].value).strip().lower()) not in ChannelKind.values:
        entry["kind"].refuse("expected apprise, for chat or email, or webhook")
    if entry["secret"].given and kind != ChannelKind.WEBHOOK:
        entry["secret"].refuse("only a webhook is signed; remove the key")
    address, secret = (
        config_secrets.read(entry[key]).strip() if entry[key].given else None
        for key in ("address", "secret")
    )
    if secret is not None:
        with about(entry["secret"]):
            check_signing_secret(secret)
    return ChannelEntry(entry, name, kind, address, secret, _settings(entry))


def _settings(entry: Field) -> dict[str, Any]:
    """In the form in which a channel stores them, so that they can be compared."""
    settings: dict[str, Any] = {}
    if (events := entry["events"]).given:
        chosen = {scalars.choice(each, Topic.values) for each in events.items("event")}
        if not chosen or "" in chosen:
            events.refuse(f"name one or more of {', '.join(Topic.values)}")
        settings["events"] = [topic for topic in Topic.values if topic in chosen]
    if (minutes := entry["remindMinutes"]).given:
        settings["remind_minutes"] = scalars.count(minutes, channels.MAX_REMIND_MINUTES, 1)
    if (environments := entry["environments"]).given:
        settings["environments"] = sorted({*map(required, environments.items("environment"))})
    return settings


def apply(actor: Actor, team: Team, entry: ChannelEntry, report: Report) -> None:
    """The caller has locked the team's channels."""
    channel = team.channels.filter(name=entry.name).first() or Channel(team=team, name=entry.name)
    before = {"kind": channel.kind, "hint": channel.hint}
    replaced = _set_destination(channel, entry)
    if channel.pk is None:
        report.changes.append(f"team {team}: add channel {_in_words(_add(actor, channel, entry))}")
        return
    if replaced:
        channel.save(update_fields=["kind", "hint", "sealed"])
        summary = f"Gave the notification channel {channel} ({channel.hint}) a new {replaced}"
        after = {"kind": channel.kind, "hint": channel.hint}
        data = {"channel": channel.name, "before": before, "after": after}
        audit_log.record(actor, "channel_changed", summary, team=team, data=data)
    if settings := _differing(channel, entry):
        with about(entry.at):
            channel = channels.change(actor, channel.pk, **settings)
    if replaced or settings:
        new = f"; new {replaced}" if replaced else ""
        report.changes.append(f"team {team}: change channel {_in_words(channel)}{new}")


def _differing(channel: Channel, entry: ChannelEntry) -> dict[str, Any]:
    return {key: value for key, value in entry.settings.items() if getattr(channel, key) != value}


def _in_words(channel: Channel) -> str:
    events = "all events" if channel.events == Topic.values else ", ".join(channel.events)
    words = f"{events} in {', '.join(channel.environments) or 'all environments'}"
    if Topic.REMINDER in channel.events:
        words += f", reminder after {scalars.format_duration(channel.remind_minutes * 60)}"
    return f"{channel} ({channel.hint}): {words}"


def _add(actor: Actor, wanted: Channel, entry: ChannelEntry) -> Channel:
    with about(entry.at):
        channel = channels.add(
            actor, wanted.team, entry.name, entry.kind, entry.address or "", **entry.settings
        ).channel
    # The receiver knows the file's secret, and not the one that `add` has made up.
    channel.sealed = wanted.sealed
    channel.save(update_fields=["sealed"])
    return channel


def _set_destination(channel: Channel, entry: ChannelEntry) -> str:
    """Assign the kind, the address and the secret. Returns which of the last two have changed."""
    usable = channel.kind == entry.kind and vault.can_unseal(channel.sealed)
    old = vault.unseal(channel.sealed) if usable else {"address": None, "secret": None}
    address = old["address"] if entry.address is None else entry.address
    new = {"address": address, "secret": entry.secret or old["secret"]}
    is_webhook = entry.kind == ChannelKind.WEBHOOK
    with about(entry.at):
        if address is None:
            raise BadInput("address", "the channel needs an `address`, such as {env: NAME}")
        if is_webhook and not new["secret"]:
            raise BadInput("secret", _NEEDS_SECRET)
    if replaced := [key for key in new if new[key] != old[key]]:
        check = destinations.check_webhook if is_webhook else destinations.check_apprise
        with about(entry.at["address"]):
            channel.hint = check(address)
        channel.kind, channel.sealed = entry.kind, vault.seal(new)
    return " and ".join(replaced)
