import re
from pathlib import Path

import pytest

from dashboard.plans.documents import read_plan
from dashboard.plans.dump import describe_gate, dump_plan, plan_yaml
from dashboard.plans.parse import parse_plan
from dashboard.plans.plan import PlanError
from dashboard.plans.schedule import schedule

MANUAL = Path(__file__).parents[2] / "docs/checks.md"
QUERY = "prometheus: m, query: up"


def test_the_manuals_plan_is_read_stored_and_exported_unchanged():
    plan = read_plan(re.search(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]).plan
    errors, restarts, migrate = plan.checks
    assert (errors.maximum, errors.interval, errors.count, errors.delay) == (0.01, 30, 4, 30)
    assert (restarts.name, restarts.maximum, migrate.when) == ("restarts", 0, "beforeRelease")
    assert [check.name for check in plan.batches[0].after] == ["smoke"]
    assert parse_plan(dump_plan(plan)) == plan == read_plan(plan_yaml(plan)).plan
    assert "query: |-\n" in plan_yaml(plan)


def test_a_check_can_be_named_in_any_script():
    plan = parse_plan({"batches": [1], "checks": [{"name": "Доля ошибок", "maxRestarts": 0}]})
    assert read_plan(plan_yaml(plan)).plan.checks[0].name == "Доля ошибок"


def test_checks_leave_the_approval_alone_and_merge_when_their_batch_is_skipped():
    first, second = ({"checks": [{"hook": name}]} for name in "ab")
    plan = parse_plan({"batches": [{"replicas": 1} | first, {"replicas": "100%"} | second]})
    gates = [describe_gate(step.gate) for step in schedule(plan, 2) + schedule(plan, 1)]
    assert gates == ["1 check", "1 approval and 1 check", "1 approval and 2 checks", "auto"]
    held = parse_plan(dump_plan(plan)).for_hold()
    assert describe_gate(held.batches[0].gate) == "1 approval and 1 check"


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ("name: x", "exactly one of"),
        ("hook: a, maxRestarts: 1", "exactly one of"),
        ("maxRestart: 1", "did you mean 'maxRestarts'"),
        ("hook: a, max: 1", "max: a `hook` check has no such setting"),
        ("hook: 'https://u:secret@example.com'", "hook: expected the name of one of"),
        ("hook: a, when: afterRelease", "move the check to the plan's top-level"),
        ("hook: a, when: after_batch", "did you mean 'afterBatch'"),
        ("hook: a, timeout: 2m", "over the limit of 60s"),
        ("hook: a, interval: 0", "at least 1s"),
        (QUERY, "needs a threshold"),
        (f"{QUERY}, min: 0, max: ", "max: the value is empty"),
        (f"{QUERY}, max: NaN", "'NaN' is not a number"),
        (f"{QUERY}, max: 1e999", "'1e999' is not a number"),
        (f"{QUERY}, max: '0,5'", "'0,5' is not a number"),
        (f"{QUERY}, max: 1.000", "can also separate thousands"),
        (f"{QUERY}, max: 010", "leading zero"),
        (f"{QUERY}, max: 1, min: 2", "no value could pass"),
        (f"{QUERY}, max: 1, count: 0", "not between 1 and"),
        ("prometheus: m, max: 1", "needs a query"),
        ("prometheus: m, max: 1, query: 'a{b=$pod}'", "did you mean 'pods'"),
        ("prometheus: m, max: 1, query: 'a{b=\"}'", "never closed"),
        ("prometheus: m, max: 1, query: 'a{b=\"{{args.x}}\"}'", "is not filled in here"),
    ],
)
def test_a_bad_check_is_refused_with_its_line_batch_and_cause(check, cause):
    with pytest.raises(PlanError) as refusal:
        read_plan(f"batches:\n- 1\n- replicas: 2\n  checks:\n  - {{{check}}}")
    assert re.match(rf"line 5, batch 2, check 1.*{re.escape(cause)}", str(refusal.value))
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("checks", "cause"),
    [
        ("", "the value is empty"),
        ("[{hook: a}, {hook: a, timeout: 1}]", "called 'a' too"),
        ("[{maxRestarts: 0, when: beforeRelease}]", "no new pod to measure"),
    ],
)
def test_a_list_of_checks_that_cannot_mean_what_it_says_is_refused(checks, cause):
    with pytest.raises(PlanError, match=f"line 2, check.*{cause}"):
        read_plan(f"batches: [1]\nchecks: {checks}")
