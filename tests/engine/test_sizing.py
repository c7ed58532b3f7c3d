"""`Sets.next_step` against a model of ReplicaSets. The controller tests have the real ones."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dashboard.engine.sizing import Group, Limits, Sets, Step
from dashboard.plans.plan import Size

seeded = settings(derandomize=True, max_examples=400, deadline=None)
sizes = st.builds(Size, st.integers(0, 4)) | st.builds(Size, st.integers(0, 100), st.just(True))


def steady(size, allowed=0, order=0):
    return Group(size, size, size, size, order=order, allowed=allowed)


def sets_of(new, stable, target, replicas, limits, *, new_is_newer=True):
    groups = [steady(new, target, 1 if new_is_newer else -1), steady(stable)]
    return Sets(groups, replicas, limits, target)


def after(sets, step, healthy):
    """Unready pods went first, and new ones have become ready if their version is healthy."""

    def resized(group, size, ok):
        ready = size if ok else min(group.ready, size)
        return replace(group, size=size, pods=size, ready=ready, available=ready)

    return replace(sets, groups=[*map(resized, sets.groups, step.sizes, healthy)])


def steps(sets, healthy=(True, True, True)):
    for _ in range(200):
        if (step := sets.next_step()) is None:
            return
        before, sets = sets, after(sets, step, healthy)
        yield before, step, sets
    raise AssertionError("it never came to rest")


@st.composite
def moves(draw):
    """Any sizes at all, since others scale too."""
    replicas = draw(st.integers(1, 20))
    limits = Limits.of(replicas, draw(sizes), draw(sizes))
    total = draw(st.sampled_from([replicas, replicas + limits.surge]))
    new = draw(st.integers(0, total))
    abandoned = draw(st.integers(0, total - new))
    target, order = draw(st.integers(0, replicas)), draw(st.permutations(range(3)))
    leftover = max(0, draw(st.integers(0, min(abandoned, replicas))) - target)
    counts, allowed = [new, total - new - abandoned, abandoned], [target, 0, leftover]
    return Sets([*map(steady, counts, allowed, order)], replicas, limits, target)


@seeded
@given(moves(), st.booleans())
def test_every_step_keeps_the_promises_and_a_healthy_move_arrives(sets, healthy):
    end, floor = sets, sets.replicas - sets.limits.unavailable
    for before, step, end in steps(sets, (healthy, True, True)):
        assert end.balanced
        for index in (0, 2):
            most = max(before.groups[index].allowed, before.sizes[index])
            assert step.sizes[index] <= most
            assert not step.write or step.write[0] != index or step.write[1] <= most
        kept = zip(before.groups, step.sizes, strict=True)
        assert sum(min(group.ready, size) for group, size in kept) >= floor
    if healthy:
        assert end.arrived
        assert end.sizes[0] == sets.wanted
        assert end.sizes[2] <= sets.groups[2].allowed


@seeded
@given(moves(), st.lists(st.booleans(), min_size=3, max_size=3))
def test_no_step_empties_every_set_whichever_pods_are_unready(sets, healthy):
    pairs = zip(sets.groups, healthy, strict=True)
    groups = [group if ok else replace(group, ready=0, available=0) for group, ok in pairs]
    for _, step, _ in steps(replace(sets, groups=groups), healthy):
        assert sum(step.sizes) >= sets.replicas


@seeded
@given(moves())
def test_a_paused_move_adds_no_new_pod(sets):
    for _, step, _ in steps(replace(sets, wanted=0)):
        assert step.sizes[0] <= sets.sizes[0]


@pytest.mark.parametrize("replicas", range(1, 14))
@pytest.mark.parametrize(
    ("surge", "unavailable"), [("25%", "25%"), (1, 0), (0, 1), (2, 1), ("100%", 0), (3, 0)]
)
def test_recreate_is_needed_only_where_one_write_cannot_do_it(replicas, surge, unavailable):
    def size(value):
        return Size(int(str(value).rstrip("%")), str(value).endswith("%"))

    limits = Limits.of(replicas, size(surge), size(unavailable))
    sets = sets_of(0, replicas, 0, replicas, limits)
    for target in sorted({1, -(-replicas * 3 // 10), replicas}):
        sets = sets_of(*sets.sizes, target, replicas, limits)
        for _, step, moved in list(steps(sets)):
            sets = moved
            assert step.write or (replicas == 1 and limits.surge > 1)
        for _, step, _ in steps(sets_of(*sets.sizes, 0, replicas, limits)):
            assert step.write or limits.surge + limits.unavailable == 1 or replicas == 1
    assert sets.sizes == [replicas, 0]


def test_ten_pods_under_the_default_strategy_take_these_writes():
    limits = Limits(3, 2)
    assert sets_of(0, 10, 1, 10, limits).next_step() == Step([1, 12], (0, 1))
    assert sets_of(1, 12, 3, 10, limits).next_step() == Step([3, 10], (0, 3))
    assert sets_of(3, 10, 10, 10, limits).next_step() == Step([8, 5], (0, 8))
    assert sets_of(8, 5, 10, 10, limits).next_step() == Step([10, 0], (1, 0))
    assert sets_of(3, 10, 0, 10, limits).next_step() == Step([0, 10], (0, 0))


def test_a_set_whose_controller_disagrees_on_readiness_is_cut_as_if_all_were_ready():
    stable = Group(size=3, pods=3, ready=2, available=2)
    sets = Sets([steady(1, 2, 1), stable], 3, Limits(surge=1, unavailable=0), 2)
    assert sets.next_step().sizes == [2, 2]
    assert replace(sets, groups=[sets.groups[0], replace(stable, sure=False)]).next_step() is None


def test_limits_round_as_kubernetes_does_and_a_plan_cannot_loosen_them():
    quarter = Size(25, percent=True)
    assert Limits.of(10, quarter, quarter) == Limits(3, 2)
    assert Limits.of(3, Size(0), quarter) == Limits(0, 1)
    assert Limits.of(10, quarter, quarter, Size(5)) == Limits(3, 2)
    assert Limits.of(10, Size(0), Size(2), Size(0)) == Limits(1, 0)
