"""Pass one member's change on to the rest of its group. It only looks at the present state."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from dashboard.engine import checks, decide, groups
from dashboard.engine.groups import Standing
from dashboard.engine.values import Allowed, Reason, State
from dashboard.models import Claim, Group, Release
from dashboard.services.audit import audit_log
from dashboard.services.common import bus
from dashboard.services.common.access import CONTROLLER
from dashboard.services.groups import members
from dashboard.services.releases import progress, rolling_back
from dashboard.services.scheduling import wakeups

_ENDED_EARLY = (State.SUPERSEDED, State.ABANDONED)


@transaction.atomic
def follow(group_id: int, locked: QuerySet[Release] | None = None) -> None:
    """A caller that has locked the members passes them. Locking a newcomer now could deadlock."""
    locked = members.locked(group_id) if locked is None else locked
    releases = list(locked.all())
    if culprit := _first_to_turn_back(releases):
        _roll_back(releases, culprit)
    else:
        _halt_for_leavers(releases)
        _succeed_together(releases)
    # A new turn can change a member's standing, and that changes the others' turns once more.
    if _give_turns(group_id, list(locked.all())):
        _give_turns(group_id, list(locked.all()))
    _update_group(group_id)


@contextmanager
def _changing(release: Release) -> Iterator[None]:
    wakeups.intend(release.workload_id)
    before = progress.values_of(release)
    yield
    progress.store(release, before)


def _first_to_turn_back(releases: Sequence[Release]) -> Release | None:
    turned = (each for each in releases if each.rolling_back)
    return min(turned, key=lambda each: each.cause_code == groups.ROLLED_BACK, default=None)


def _roll_back(releases: Sequence[Release], culprit: Release) -> None:
    text = f"Rolled back with its group, because of {members.name_of(culprit)}: {culprit.cause}"
    for release in releases:
        if release.open and not release.rolling_back and release.outcome not in _ENDED_EARLY:
            with _changing(release):
                rolling_back.start(release, Reason(groups.ROLLED_BACK, text))
                audit_log.record(CONTROLLER, "rollback", text, release=release)


def _halt_for_leavers(releases: Sequence[Release]) -> None:
    """A member has ended early, and no newer release takes its place. A person must decide."""
    running = [each for each in releases if not each.outcome]
    for leaver in releases:
        if leaver.outcome not in _ENDED_EARLY or not running or _will_be_replaced(leaver):
            continue
        with _changing(leaver):
            leaver.left_group = True
        text = (
            f"{members.name_of(leaver)} has left the group: {leaver.cause}. "
            "Resume the group to go on without it, or roll the group back"
        )
        for release in running:
            if not (release.halt_code or release.emergency):
                with _changing(release):
                    halt = Reason(groups.MEMBER_LEFT, text)
                    release.progress = decide.halted(release.progress, halt).progress
                    audit_log.record(CONTROLLER, "halted", text, release=release)


def _will_be_replaced(release: Release) -> bool:
    if release.outcome != State.SUPERSEDED:
        return False
    claim = Claim.objects.filter(workload=release.workload_id, ended_at=None).first()
    return bool(claim and claim.next_plan)


def _succeed_together(releases: Sequence[Release]) -> None:
    """The first success was decided for all. It must not depend on the others' clusters."""
    if not any(each.outcome == State.SUCCEEDED and not each.emergency for each in releases):
        return
    for release in releases:
        if (release.next_batch, release.standing) == (checks.LAST, Standing.CLEAR):
            with _changing(release):
                release.progress = replace(
                    release.progress, outcome=State.SUCCEEDED, offered_at=None
                )


def _give_turns(group_id: int, releases: Sequence[Release]) -> bool:
    """Store each member whose turn has changed, and have a pass act on it. Returns if any had."""
    now, roster = timezone.now(), members.Roster(group_id)
    changed = needs_reads = False
    for release in (each for each in releases if each.open):
        turn = roster.turn_of(release, now)
        needs_reads |= bool(turn and turn.allowed is Allowed.APPROVAL and turn.look_at)
        if members.fingerprint_of(turn) != release.turn:
            wakeups.intend(release.workload_id)
            progress.store(release, progress.values_of(release))
            changed = True
    if needs_reads:
        by_member = {members.member_of(each): each for each in releases if each.open}
        wakeups.wake(by_member[each].workload_id for each in groups.unread([*by_member]))
    return changed


def _update_group(group_id: int) -> None:
    group, releases = Group.objects.get(pk=group_id), list(members.briefly(group_id))
    turned_back = any(each.rolling_back for each in releases)
    going_on = any(each.open or (not turned_back and _will_be_replaced(each)) for each in releases)
    succeeded = any(each.outcome == State.SUCCEEDED and not each.emergency for each in releases)
    before = progress.values_of(group)
    group.ended_at = None if going_on else group.ended_at or timezone.now()
    group.joinable &= going_on and not (turned_back or succeeded)
    if progress.save_changes(group, before):
        bus.announce(group.team_id)
