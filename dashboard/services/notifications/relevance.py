"""What a channel is still told, when time has passed since a row was stored."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Q

from dashboard.engine import groups, upstream
from dashboard.engine.values import State
from dashboard.models import Channel, Delivery, Release, Topic
from dashboard.services.notifications import contents
from dashboard.services.notifications.contents import Message

NOT_NEEDED = "The approval is no longer needed"
NOT_COVERED = "The channel no longer covers this environment"
_WITHOUT_NAMES = {
    upstream.FAILED: "An earlier stage of its pipeline has stopped this version",
    groups.ROLLED_BACK: "Rolled back with its group",
    groups.MEMBER_LEFT: "Another member of its group has ended early",
}


@dataclass(frozen=True)
class Sorted:
    current: list[Delivery]
    # Requests whose gate is withdrawn for now. Nobody is asked again when it is offered again.
    withdrawn: list[Delivery]
    obsolete: list[tuple[Delivery, str]]  # with the reason


def sort(channel: Channel, rows: Sequence[Delivery]) -> Sorted:
    asking = Release.objects.filter(pk__in=[row.release for row in rows if row.opening is not None])
    gates = {pk: gate for pk, *gate in asking.values_list("pk", "state", "opening", "asked")}
    found = Sorted([], [], [])
    for row in rows:
        state, opening, asked = gates.get(row.release or 0, ("", 0, 0))
        offered = state == State.AWAITING_APPROVAL and opening == row.opening
        request = row.event == Topic.APPROVAL_NEEDED
        prompt = request and row.attempts == 1 and not row.subject
        if row.event != Delivery.TEST and not channel.covers(contents.environment_of(row.message)):
            found.obsolete.append((row, NOT_COVERED))
        elif row.opening is None or offered or prompt:
            found.current.append(row)
        elif request and asked and asked == row.message["batch"]:
            found.withdrawn.append(row)
        else:
            found.obsolete.append((row, NOT_NEEDED))
    return found


def as_told_to(channel: Channel, message: Message) -> Message:
    """A reason can quote a release in an environment that the channel does not cover."""
    if not channel.environments or message["event"] not in (Topic.HALTED, Topic.FINISHED):
        return message
    code, group = message["release"]["reason_code"], message.get("group")
    if code not in _WITHOUT_NAMES:
        return message
    if group and code != upstream.FAILED:
        elsewhere = ~Q(environment__name__in=channel.environments) | Q(cause_code=upstream.FAILED)
        if not Release.objects.filter(elsewhere, group=group["id"]).exists():
            return message
    return message | {"text": _WITHOUT_NAMES[code]}
