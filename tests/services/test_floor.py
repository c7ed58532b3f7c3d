"""A plan raised to the approvals and checks of a hold's."""

import pytest

from dashboard.plans.dump import dump_plan
from dashboard.plans.floor import checks_from, raised
from dashboard.plans.parse import parse_plan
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
    plan = raised(parse_plan(auto(*sizes)), HOLD, total)
    assert [s.gate.approvals for s in schedule(plan, total) if not s.skipped] == approvals


def test_a_plan_that_meets_the_floor_is_unchanged():
    assert raised(HOLD, HOLD, 10) == HOLD


def test_a_query_for_the_canary_measures_new_pods_although_there_is_one_batch():
    floor = parse_plan({"batches": [1, {"replicas": "100%", "checks": [QUERY]}]})
    plan = raised(parse_plan("100%"), floor, 10)
    [batch] = plan.batches
    assert (batch.gate.checks, [check.name for check in batch.after]) == ((), ["errors"])
    assert checks_from(floor, plan) == list(batch.after)


def test_a_lax_check_of_the_same_name_does_not_replace_the_floors():
    floor = parse_plan({"batches": ["100%"], "checks": [QUERY]})
    lax = parse_plan({"batches": ["100%"], "checks": [QUERY | {"max": 99}]})
    plan = parse_plan(dump_plan(raised(lax, floor, 10)))
    assert [(check.name, check.maximum) for check in plan.checks] == [
        ("errors", 99),
        ("errors 2", 1),
    ]
    assert raised(plan, floor, 10) == plan
