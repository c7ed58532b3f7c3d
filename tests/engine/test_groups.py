"""The turns of a group's members, under every order in which their passes can run."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from dashboard.engine import decide, groups
from dashboard.engine.checks import LAST
from dashboard.engine.groups import Member, Standing
from dashboard.engine.values import Allowed, Intent, Progress, Reason
from dashboard.plans.parse import parse_plan

NOW = datetime(2030, 1, 1, tzinfo=UTC)
SECOND = timedelta(seconds=1)


def member(name="web", **fields):
    cleared = {"opened": 1, "next_batch": 2, "standing": Standing.CLEAR}
    return Member(name, **cleared | {"since": NOW - SECOND, "read_at": NOW} | fields)


@pytest.mark.parametrize(
    ("other", "allowed", "words"),
    [
        ({}, Allowed.OPENING, None),
        ({"standing": Standing.BUSY}, Allowed.NOTHING, "are ready for it"),
        ({"opened": 0, "next_batch": 1}, Allowed.NOTHING, "are ready for it"),
        ({"standing": Standing.READY}, Allowed.APPROVAL, "approvals and waits"),
        ({"standing": Standing.APPROVED}, Allowed.HOOKS, "checks of the other members"),
        ({"read_at": NOW - 2 * SECOND}, Allowed.APPROVAL, "a last look"),
        ({"stale": True}, Allowed.APPROVAL, "contact with worker"),
        ({"stale": True, "standing": Standing.READY}, Allowed.APPROVAL, "contact with worker"),
        ({"arrived_at": NOW - SECOND}, Allowed.NOTHING, "more changes to join"),
        ({"paused": True}, Allowed.NOTHING, "worker is paused"),
        ({"halted": True}, Allowed.NOTHING, "worker has halted"),
        ({"rolling_back": True, "in_step": False}, Allowed.NOTHING, "worker is rolling back"),
        # It has no batch 2, but it must be well and in sight.
        ({"next_batch": LAST, "standing": Standing.READY}, Allowed.OPENING, None),
        ({"next_batch": LAST, "standing": Standing.BUSY}, Allowed.NOTHING, "are ready for it"),
        ({"next_batch": LAST, "stale": True}, Allowed.APPROVAL, "contact with worker"),
        # It has just opened batch 2.
        ({"opened": 2, "next_batch": 3, "standing": Standing.BUSY}, Allowed.OPENING, None),
        ({"standing": Standing.BUSY, "in_step": False}, Allowed.OPENING, None),
    ],
)
def test_a_members_turn_follows_from_where_the_other_stands(other, allowed, words):
    turn = groups.turn_of(member(), [member("worker", **other)], NOW)
    assert turn.allowed is allowed
    assert words in turn.reason.text if words else turn.reason is None


@pytest.mark.parametrize("paused", [False, True])
def test_a_failure_halts_instead_of_rolling_a_paused_member_back(paused):
    turn = groups.turn_of(member(), [member("worker", paused=paused, halted=True)], NOW)
    intent = Intent(parse_plan({"batches": [1, 2], "onFailure": "rollback"}), turn=turn)
    decision = decide.fail(intent, Progress(2, NOW), Reason("check_failed", "Errors"), NOW)
    assert (decision.turn_back, bool(decision.progress.halt)) == (not paused, paused)


def test_a_wait_for_a_read_is_looked_at_again_less_and_less_often():
    silent = member("worker", stale=True)
    moments = [NOW + timedelta(seconds=seconds) for seconds in (0, 9, 3600)]
    delays = [groups.turn_of(member(), [silent], now).look_at - now for now in moments]
    assert delays == [SECOND, 5 * SECOND, 15 * SECOND]


@pytest.mark.parametrize("seed", range(40))
def test_every_group_finishes_in_step_and_in_order(seed):
    chance, now = random.Random(seed), NOW
    batches = {
        name: [*sorted({1, *chance.sample(range(1, 5), chance.randint(0, 3))}), LAST]
        for name in "abcd"[: chance.randint(2, 4)]
    }
    group = {name: Member(name, order=chance.randint(0, 2), since=now) for name in batches}
    for _ in range(5000):
        if not (running := [each for each in group.values() if each.in_step]):
            return
        now += SECOND
        this = replace(chance.choice(running), read_at=now)
        others = [each for each in group.values() if each.name != this.name]
        allowed = groups.turn_of(this, others, now).allowed
        if this.standing is Standing.CLEAR and allowed is Allowed.OPENING:
            for other in (each for each in others if each.in_step):
                assert other.gate >= this.gate
                if this.next_batch and other.order < this.order:
                    assert other.gate > this.gate
                    assert other.standing > Standing.BUSY
            left = batches[this.name][batches[this.name].index(this.next_batch) + 1 :]
            moved = {"opened": this.next_batch, "next_batch": left[0]} if left else {}
            this = replace(this, **moved, standing=Standing.BUSY, since=now, in_step=bool(left))
        elif this.standing < Standing.CLEAR and allowed >= this.standing and chance.random() < 0.5:
            # Approvals need APPROVAL, and hooks need HOOKS.
            since = this.since if this.standing is Standing.APPROVED else now
            this = replace(this, standing=Standing(this.standing + 1), since=since)
        group[this.name] = this
    pytest.fail(f"The group is stuck: {group}")
