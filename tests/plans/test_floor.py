"""A plan raised to the approvals and checks of a hold's."""

import pytest

from dashboard.plans.dump import dump_plan
from dashboard.plans.parse import parse_plan
from dashboard.plans.required_gates import checks_from, with_required_gates
from dashboard.plans.schedule import schedule

QUERY = {"name": "errors", "prometheus": "metrics", "query": "errors", "max": 1}
HOLD = parse_plan({"batches": [1, {"replicas": "50%", "approvals": 3}, "100%"]}).for_hold()


def auto(*sizes):
    return {"batches": [{"replicas": size, "gate": "auto"} for size in sizes]}


@pytest.mark.parametrize(
    ("sizes", "total", "approvals"),
    [
        (["100%"], 10, [3]),
        ([1, "100%"], 10, [1, 3]),
        ([1, 2, 5, 6, "100%"], 10, [1, 3, 0, 1, 0]),
        ([1, "100%"], 1, [3]),
        (["100%"], 0, [3]),
    ],
)
def test_no_pod_moves_on_fewer_approvals_than_under_the_floor(sizes, total, approvals):
    plan = with_required_gates(parse_plan(auto(*sizes)), HOLD, total)
    assert [s.gate.approvals for s in schedule(plan, total) if not s.skipped] == approvals


def test_a_plan_that_meets_the_floor_is_unchanged():
    assert with_required_gates(HOLD, HOLD, 10) == HOLD


CANARY = {"batches": [1, {"replicas": "100%", "checks": [QUERY]}], "onFailure": "rollback"}


@pytest.mark.parametrize(
    ("plan", "sizes"),
    [
        ("100%", [1, 10]),
        ("1,100%", [1, 10]),
        ({"numBatches": 2}, [1, 5, 10]),
        ({"sizing": "incremental", "batches": [4, 6]}, [1, 4, 10]),
    ],
)
def test_the_floors_query_measures_a_canary_before_more_pods_move(plan, sizes):
    plan = parse_plan(dump_plan(with_required_gates(parse_plan(plan), parse_plan(CANARY), 10)))
    steps = schedule(plan, 10)
    assert [step.target for step in steps] == sizes
    assert [check.name for check in steps[1].gate.checks] == ["errors"]
    assert plan.on_failure == "rollback"


def test_a_check_after_a_batch_of_the_floor_runs_before_any_pod_beyond_that_batch():
    after = {"replicas": 5, "checks": [QUERY | {"when": "afterBatch"}]}
    plan = with_required_gates(
        parse_plan("2,100%"), parse_plan({"batches": [1, after, "100%"]}), 10
    )
    assert [len(batch.after) for batch in plan.batches] == [1, 0]


def test_with_one_replica_the_floors_query_still_measures_the_new_pod():
    floor = parse_plan(CANARY)
    plan = with_required_gates(parse_plan("100%"), floor, 1)
    [batch] = plan.batches
    assert (batch.gate.checks, [check.name for check in batch.after]) == ((), ["errors"])
    assert checks_from(floor, plan) == list(batch.after)


def test_a_lax_check_of_the_same_name_does_not_replace_the_floors():
    floor = parse_plan({"batches": ["100%"], "checks": [QUERY]})
    lax = parse_plan({"batches": ["100%"], "checks": [QUERY | {"max": 99}]})
    plan = parse_plan(dump_plan(with_required_gates(lax, floor, 10)))
    assert [(check.name, check.maximum) for check in plan.checks] == [
        ("errors", 99),
        ("errors 2", 1),
    ]
    assert with_required_gates(plan, floor, 10) == plan
