"""How far a member of a group may go, given where the others stand. All of it is pure.

Each member works out its own *standing* from its own pods, approvals and checks. From everyone's
standing, each gets its *turn*. Nobody drives the group: a member opens its own gate, in its turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import IntEnum
from math import inf

from dashboard.engine import checks, gates
from dashboard.engine.values import Allowed, Intent, Progress, Reason, Turn

WAITS, PAUSED, HALTED = "group", "group_paused", "group_halted"  # reason codes
ROLLED_BACK, MEMBER_LEFT = "group_rollback", "member_left"
GATHER = timedelta(seconds=10)  # after a change arrives from outside, others may follow
_SOONEST, _LATEST = timedelta(seconds=1), timedelta(seconds=15)


class Standing(IntEnum):
    """How near a member is to opening its next gate, leaving the other members aside."""

    BUSY = 0
    READY = 1  # its pods are ready, and the checks that measure them have passed
    APPROVED = 2  # it also has its approvals, and its wait is over
    CLEAR = 3  # its hooks have run too


@dataclass(frozen=True)
class Member:
    name: str
    order: int = 0
    opened: int = 0
    next_batch: int = 1  # `checks.LAST` if only its success is left
    standing: Standing = Standing.BUSY
    since: datetime | None = None  # when it reached that standing, counting CLEAR as APPROVED
    read_at: datetime | None = None  # when a pass last read its pods
    stale: bool = False  # they may have changed since, and nobody would know
    arrived_at: datetime | None = None  # for a change from outside
    paused: bool = False
    halted: bool = False
    rolling_back: bool = False
    in_step: bool = True  # not after its success, or in an emergency

    @property
    def gate(self) -> float:
        return self.next_batch or inf


@dataclass(frozen=True)
class Returning:
    """A member of the group before, which was rolled back. It may yet join this one."""

    name: str
    ended_at: datetime | None


def standing_of(intent: Intent, progress: Progress, now: datetime) -> Standing:
    stopped = intent.paused or intent.standstill or intent.rolling_back or progress.halt
    if stopped or progress.outcome or not (progress.offered_at and progress.ready):
        return Standing.BUSY
    opening = gates.next_gate(intent, progress)
    if not all(check.acts for check in checks.outstanding(intent, progress, opening)):
        return Standing.BUSY
    if not gates.is_approved(intent, opening, progress.offered_at, now):
        return Standing.READY
    keeps_old = (until := gates.old_kept_until(intent, progress)) and now < until
    clear = checks.all_clear(intent, progress, opening, now) and not keeps_old
    return Standing.CLEAR if clear else Standing.APPROVED


def turn_of(
    member: Member, others: Sequence[Member], now: datetime, before: Sequence[Returning] = ()
) -> Turn:
    def turn(allowed: Allowed, text: str, look_at: datetime | None = None) -> Turn:
        if silent := next((other for other in others if other.stale), None):
            text = f"for contact with {silent.name}"
        what = f"Batch {member.next_batch}" if member.next_batch else "The release"
        return Turn(member.next_batch, allowed, Reason(WAITS, f"{what} waits {text}"), look_at)

    if stop := _stop(others):
        paused = any(other.paused for other in others)
        return Turn(member.next_batch, Allowed.NOTHING, stop, stopped=True, paused=paused)
    if late := next((each for each in before if not each.ended_at), None):
        return turn(Allowed.NOTHING, f"until {late.name} has rolled back", now + GATHER)
    others = [other for other in others if other.in_step]
    arrivals = [each.arrived_at for each in (member, *others) if each.arrived_at]
    arrivals += [each.ended_at for each in before if each.ended_at]
    if arrivals and now < (gathered := max(arrivals) + GATHER):
        return turn(Allowed.NOTHING, "a moment for more changes to join its group", gathered)
    if any(_holds_up(member, other) for other in others):
        state = "are ready for it" if member.next_batch else "have finished their batches"
        return turn(Allowed.NOTHING, f"until the other members of its group {state}")

    alike = [member, *(other for other in others if other.gate == member.gate)]
    if any(each.standing < Standing.APPROVED for each in alike):
        return turn(Allowed.APPROVAL, "for the approvals and waits of the whole group")
    if member.next_batch:
        if any(each.order < member.order for each in alike):
            return turn(Allowed.APPROVAL, "for the members of its group that go first")
        alike = [each for each in alike if each.order == member.order]
    if not any(_has_gone_ahead(member, other) for other in others):
        if any(each is not member for each in unread([member, *others])):
            waited = now - (_last_change([member, *others]) or now)
            again = now + min(max(waited / 2, _SOONEST), _LATEST)
            return turn(Allowed.APPROVAL, "for a last look at the whole group", again)
        if any(each.standing < Standing.CLEAR for each in alike[1:]):
            return turn(Allowed.HOOKS, "for the checks of the other members of its group")
    return Turn(member.next_batch, Allowed.OPENING)


def unread(members: Sequence[Member]) -> list[Member]:
    """The members whose pods have not been read since the group got to where it stands.

    Their cluster may be down, or their pods may have failed, without anyone knowing it yet.
    """
    moment = _last_change(members)
    return [
        each
        for each in members
        if each.stale or not each.read_at or (moment and each.read_at < moment)
    ]


def _last_change(members: Sequence[Member]) -> datetime | None:
    return max((each.since for each in members if each.since), default=None)


def _stop(others: Sequence[Member]) -> Reason | None:
    for other in others:
        if other.rolling_back:
            return Reason(ROLLED_BACK, f"{other.name} is rolling back, so its whole group will")
    for other in others:
        if other.halted:
            return Reason(HALTED, f"The group has stopped, because {other.name} has halted")
    for other in others:
        if other.paused:
            return Reason(PAUSED, f"The group has stopped, because {other.name} is paused")
    return None


def _holds_up(member: Member, other: Member) -> bool:
    busy = other.standing is Standing.BUSY and not _has_gone_ahead(member, other)
    return busy or other.gate < member.gate


def _has_gone_ahead(member: Member, other: Member) -> bool:
    """Whether the other has opened this batch already, so that the member only catches up."""
    return other.opened >= member.gate and other.order >= member.order
