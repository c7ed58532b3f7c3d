"""Messages to a team's channels. Each is stored in the transaction of the event that it reports.

Nothing here waits for a receiver, so a release pays only for an INSERT. The scheduler queues the
messages that are due, and outbound workers send them.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Min, QuerySet
from django.utils import timezone

from dashboard.engine.values import State
from dashboard.models import AuditEvent, Channel, Delivery, Release, Topic, Workload
from dashboard.plans.parse import parse_plan
from dashboard.plans.schedule import reaches
from dashboard.services.common import access, bus
from dashboard.services.scheduling.schedule import Schedule

MESSAGES = Schedule(Delivery, resend_after=timedelta(seconds=10))
KEPT = timedelta(days=30)
_TOPICS = {"bypassed": Topic.BYPASSED, "emergency": Topic.EMERGENCY}


def release_changed(release: Release, before: Mapping[str, Any]) -> None:
    offer, earlier = _awaited_opening(release.state, release.opening), None
    if before.get("state"):
        earlier = _awaited_opening(before["state"], before["opening"])
    asked = before.get("asked", 0)
    same_gate = asked > 0 and asked == release.asked
    # A partial approval ends the request too, but the reminder is for those who have yet to act.
    ended = earlier != offer if earlier is not None else asked > 0
    if ended and not same_gate:
        unsent_reminders().filter(release=release.pk).delete()
    if offer is not None and offer != earlier:
        (_carry_over if same_gate else _ask_for_approval)(release)
    elif release.state == State.HALTED and before.get("state") != State.HALTED:
        _report(release, Topic.HALTED)
    elif release.ended_at and not before.get("ended_at"):
        _report(release, Topic.FINISHED)


def recorded(event: AuditEvent, release: Release | None, workload: Workload | None) -> None:
    """Report the audit events that do not change a release's state."""
    if topic := _TOPICS.get(event.action):
        owner = workload and access.owner_of(workload.cluster_id, workload.namespace)
        environment = release.environment.name if release else owner.name if owner else ""
        for channel in _subscribed_channels(event.chain, environment, topic):
            message = _release_message(release) if release else _message(event.team, "/workloads/")
            message |= {"cluster": event.cluster, "workload": event.workload}
            message |= {"text": event.summary, "actor": event.actor, "comment": event.comment}
            _add(channel, topic, message)


def test(channel: Channel, actor: str) -> Delivery:
    message = _message(channel.team.name, f"/notifications/{channel.pk}/")
    message |= {"text": f"Messages reach the channel {channel}", "actor": actor}
    return _add(channel, Delivery.TEST, message)


def unsent_reminders() -> QuerySet[Delivery]:
    return Delivery.objects.filter(event=Topic.REMINDER, attempts=0, ended_at=None)


def is_wanted(delivery: Delivery) -> bool:
    """A request for approval is not sent late if its gate is no longer offered."""
    if delivery.opening is None or (delivery.event != Topic.REMINDER and delivery.attempts == 1):
        return True
    return Release.objects.filter(
        pk=delivery.release or 0, state=State.AWAITING_APPROVAL, opening=delivery.opening
    ).exists()


def dispatch() -> None:
    """Queue each channel's oldest due message, so that a dead receiver takes only one thread."""
    now = timezone.now()
    if not Delivery.objects.filter(due_at__lte=now).exists():
        return  # the usual case, and SQLite would read the whole table for the query below
    busy_channels = Delivery.objects.filter(MESSAGES.is_busy(now)).values("channel")
    ready = MESSAGES.ready(now).exclude(channel__in=busy_channels)
    oldest = ready.values("channel").annotate(first=Min("pk")).values_list("first", flat=True)
    MESSAGES.queue(oldest, bus.send_delivery, now)


def prune() -> None:
    Delivery.objects.filter(ended_at__lt=timezone.now() - KEPT).delete()


def _awaited_opening(state: str, opening: int) -> int | None:
    return opening if state == State.AWAITING_APPROVAL else None


def _ask_for_approval(release: Release) -> None:
    channels = _subscribed_channels(
        release.team_id, release.environment.name, Topic.APPROVAL_NEEDED, Topic.REMINDER
    )
    if not channels:
        return
    message = _release_message(release) | _awaited_batch(release)
    for channel in channels:
        if Topic.APPROVAL_NEEDED in channel.events:
            _add(channel, Topic.APPROVAL_NEEDED, message, release.opening)
        if Topic.REMINDER in channel.events:
            reminder = message | {"text": f"Batch {message['batch']} is still waiting for approval"}
            delay = timedelta(minutes=channel.remind_minutes)
            _add(channel, Topic.REMINDER, reminder, release.opening, delay)


def _carry_over(release: Release) -> None:
    """The same gate is offered again, so the unsent messages about it still apply."""
    unsent = Delivery.objects.filter(release=release.pk, ended_at=None).exclude(opening=None)
    for row in unsent:
        if row.message["batch"] == release.asked:
            # Scaling can have changed the batch's share of traffic.
            message = row.message | _awaited_batch(release)
            Delivery.objects.filter(pk=row.pk).update(opening=release.opening, message=message)


def _awaited_batch(release: Release) -> dict[str, Any]:
    """The fields of a message that say what an approval would allow."""
    batch = release.batches.filter(state="pending").defer("pods").first()
    if batch is None:
        return {"batch": None}
    reach = reaches(parse_plan(release.plan), release.total)[batch.number - 1]
    matches = [str(match) for match in reach.matches]
    return {"batch": batch.number, "traffic": batch.traffic, "matches": matches}


def _report(release: Release, topic: Topic) -> None:
    for channel in _subscribed_channels(release.team_id, release.environment.name, topic):
        _add(channel, topic, _release_message(release))


def _subscribed_channels(team_id: int, environment: str, *topics: Topic) -> list[Channel]:
    channels = Channel.objects.filter(team=team_id)
    return [c for c in channels if set(topics) & set(c.events) and c.covers(environment)]


def _message(team: str, path: str) -> dict[str, Any]:
    blank = dict.fromkeys(("cluster", "workload", "text", "actor", "comment"), "")
    link = settings.PUBLIC_URL + path if settings.PUBLIC_URL else None
    no_release: dict[str, Any] = {"release": None, "batch": None, "traffic": None, "matches": []}
    return {"team": team, **blank, **no_release, "url": link}


def _release_message(release: Release) -> dict[str, Any]:
    old, new = release.previous_images, release.images
    return _message(release.team.name, f"/releases/{release.pk}/") | {
        "cluster": release.workload.cluster.name,
        "workload": str(release.workload),
        "text": release.reason,
        "batch": release.opened or None,
        "release": {
            "id": release.pk,
            "state": release.state,
            "reason_code": release.reason_code,
            "environment": release.environment.name,
            "images": {name: image for name, image in new.items() if old.get(name) != image},
            "replicas": release.to_replicas,
            "started_by": release.started_by,
        },
    }


def _add(
    channel: Channel,
    event: str,
    message: dict[str, Any],
    opening: int | None = None,
    delay: timedelta = timedelta(),
) -> Delivery:
    due = timezone.now() + delay
    return Delivery.objects.create(
        channel=channel,
        event=event,
        release=message["release"] and message["release"]["id"],
        opening=opening,
        message={"event": event, "at": due.isoformat(), **message},
        due_at=due,
    )
