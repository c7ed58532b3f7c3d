"""A query that has passed is measured until its gate opens. Each test takes the measurements."""

import re
from datetime import timedelta

import pytest
from django.db.models import F
from django.template import Context, Template
from django.utils import timezone

from dashboard.models import Delivery, Release
from dashboard.models.checks import CheckRun
from dashboard.outbound.measurement import measure
from dashboard.services.checks import check_results, endpoints
from dashboard.services.common.access import CONSOLE
from dashboard.services.notifications import channels
from dashboard.services.policy import freezing
from dashboard.services.releases import decisions
from tests.support.checks import a_run, later, result
from tests.support.receivers import Receiver
from tests.support.rig import SLOW, V1, V2

GOOD, BAD, DOWN = 0.001, 0.9, None
QUERY = {"name": "errors", "prometheus": "metrics", "query": "ratio", "max": 0.01, "count": 1}
DAY = timedelta(days=1)


@pytest.fixture
def prometheus():
    with Receiver() as server:
        yield server


def take(prometheus, *values):
    for value in values:
        prometheus.status, prometheus.body = 503 if value is DOWN else 200, result(value)
        later()
        measure(CheckRun.objects.filter(endpoint="metrics").latest("pk").pk)


@pytest.fixture
def watched(rig, kube, prometheus):
    """Starts a release, and gives it once its query has passed at the gate before batch 2."""
    kube.workload("Deployment", replicas=2)
    endpoints.save(CONSOLE, rig.environment, "metrics", "prometheus", prometheus.url)
    rig.worker_is_up = False

    def start(gate=None, also=(), on_failure="halt", **query):
        batches = [1, {"replicas": 2, **(gate or {})}]
        plan = {"batches": batches, "checks": [QUERY | query, *also], "onFailure": on_failure}
        release = rig.start(plan=plan)
        rig.until(CheckRun.objects.exists)
        take(prometheus, GOOD)
        return stepped(rig, release)

    return start


def stepped(rig, release):
    rig.step()
    release.refresh_from_db()
    return release


def shown(release):
    return next(r for r in reversed(check_results.results(release)) if r.id and r.name == "errors")


@pytest.mark.parametrize("held_by", ["wait", "approval", "freeze"])
def test_a_ratio_that_turns_bad_at_a_closed_gate_rolls_the_release_back(
    rig, kube, prometheus, watched, held_by
):
    release = watched({"wait": "2m"} if held_by == "wait" else None, on_failure="rollback")
    if held_by == "freeze":
        freezing.stop_everything(rig.releaser, release.team, "An incident")
        stepped(rig, release)
    assert (shown(release).state, shown(release).measuring) == ("passed", True)
    assert shown(release).verdict.endswith("Still measured every 30s until the gate opens")
    take(prometheus, GOOD, BAD)
    rig.reach(release, "rolled_back")
    assert release.reason == "The check errors failed: 0.9 is above the limit of 0.01"
    assert (shown(release).state, shown(release).measuring) == ("failed", False)
    assert kube.images() == {V1: 2}


def test_a_batch_that_becomes_ready_in_a_freeze_is_measured_and_goes_no_further(
    rig, kube, prometheus
):
    kube.workload("Deployment", replicas=2)
    endpoints.save(CONSOLE, rig.environment, "metrics", "prometheus", prometheus.url)
    plan = {"batches": [1, {"replicas": 2, "gate": "auto"}], "checks": [QUERY]}
    release = rig.start(SLOW, plan)
    rig.until(lambda: kube.images().get(SLOW))
    freezing.stop_everything(rig.releaser, release.team, "An incident")
    rig.step()
    kube.make_ready(SLOW)
    rig.until(CheckRun.objects.exists)
    take(prometheus, GOOD)
    assert (stepped(rig, release).opened, release.reason_code) == (1, "stopped")
    take(prometheus, BAD)
    assert stepped(rig, release).state == "halted"


def test_a_failure_in_a_pause_halts_and_resuming_measures_anew(rig, kube, prometheus, watched):
    release = watched(on_failure="rollback")
    decisions.pause(rig.releaser, release.pk)
    take(prometheus, BAD)
    assert (stepped(rig, release).state, release.reason_code) == ("halted", "check_failed")
    assert kube.images() == {V1: 2, V2: 1}
    decisions.resume(rig.releaser, release.pk)
    rig.until(CheckRun.objects.filter(state="running").exists)
    take(prometheus, BAD)
    rig.reach(release, "rolled_back")


def test_approvers_are_asked_once_and_the_gate_opens_only_on_a_good_measurement(
    rig, prometheus, receiver, watched
):
    channels.add(CONSOLE, rig.environment.team, "ops", "webhook", receiver.url, ["approval_needed"])
    release = watched(failureLimit=2)
    actions = rig.actions(release)
    for value in (BAD, GOOD, DOWN, "NaN", GOOD, BAD):
        take(prometheus, value)
        assert stepped(rig, release).state == "awaiting_approval"
        assert (shown(release).state == "passed") == (value == GOOD)
    assert (rig.actions(release), Delivery.objects.count()) == (actions, 1)

    decisions.approve(rig.approver, release.pk, 2)
    reason = "Batch 2 waits for the check errors: 0.9 is above the limit of 0.01"
    assert (stepped(rig, release).opened, release.reason) == (1, reason)
    take(prometheus, GOOD)
    assert stepped(rig, release).opened == 2
    assert (shown(release).measuring, CheckRun.objects.first().due_at) == (False, None)
    assert shown(release).verdict.startswith("Passed: within the limit in 4 of the last 8 ")
    assert rig.actions(release).count("check_passed") == 1


def test_an_old_pass_is_confirmed_at_once_however_long_the_interval(rig, prometheus, watched):
    release = watched(interval="2d")
    CheckRun.objects.update(good_until=F("good_until") - timedelta(minutes=2))
    assert stepped(rig, release).state == "awaiting_approval"
    assert CheckRun.objects.get().due_at > timezone.now() + DAY
    decisions.approve(rig.approver, release.pk, 2)
    assert stepped(rig, release).opened == 1
    prometheus.body = result(BAD)
    measure(CheckRun.objects.get().pk)
    assert (stepped(rig, release).state, release.opened) == ("halted", 1)


def test_a_silent_worker_keeps_the_gate_closed_and_fails_it_once_nothing_else_does(rig, watched):
    release = watched()
    CheckRun.objects.update(good_until=F("good_until") - DAY, due_at=F("due_at") - DAY)
    for _ in range(2):
        assert stepped(rig, release).state == "awaiting_approval"
        assert "a result is overdue" in shown(release).verdict
        CheckRun.objects.update(missed_at=F("missed_at") - DAY)
    decisions.approve(rig.approver, release.pk, 2)
    assert "no outbound worker has reported" in stepped(rig, release).reason
    assert (release.state, release.opened) == ("halted", 1)


def test_an_outage_counts_only_once_the_release_waits_for_the_query(rig, prometheus, watched):
    release = watched()
    take(prometheus, *[DOWN] * 12)
    assert stepped(rig, release).state == "awaiting_approval"
    decisions.approve(rig.approver, release.pk, 2)
    assert (stepped(rig, release).state, release.opened) == ("waiting", 1)
    take(prometheus, DOWN)
    assert "errors failed: Prometheus answered 503" in stepped(rig, release).reason


def test_a_hook_that_acts_begins_on_a_good_measurement_and_then_is_left_to_finish(
    rig, prometheus, receiver, watched
):
    migrate = {"hook": "ci", "when": "beforeBatch", "failureLimit": 5}
    release = watched({"checks": [migrate]}, failureLimit=3)
    take(prometheus, BAD)
    decisions.approve(rig.approver, release.pk, 2)
    hooks = CheckRun.objects.filter(endpoint="ci")
    assert (stepped(rig, release).state, hooks.count()) == ("waiting", 0)
    take(prometheus, GOOD)
    rig.step()
    take(prometheus, BAD)
    rig.step()
    measure(hooks.get().pk)
    assert (hooks.get().state, stepped(rig, release).opened) == ("passed", 1)
    take(prometheus, GOOD)
    assert (stepped(rig, release).opened, len(receiver.received)) == (2, 1)


def test_promoting_stops_a_query_without_calling_a_bad_ending_a_pass(rig, prometheus, watched):
    release = watched(failureLimit=1)
    take(prometheus, BAD)
    decisions.promote(rig.approver, release.pk)
    rig.reach(release, "succeeded")
    assert shown(release).verdict.startswith("Stopped: it had passed, but its last measurement")


def test_a_pass_that_is_no_longer_measured_does_not_open_the_gate(rig, watched):
    release = watched()
    decisions.approve(rig.approver, release.pk, 2)
    CheckRun.objects.update(due_at=None, good_until=None, ended_at=timezone.now())
    assert (stepped(rig, release).opened, shown(release).state) == (1, "running")


def test_a_restart_limit_holds_through_a_freeze(rig, kube, watched):
    release = watched(also=[{"maxRestarts": 0}])
    freezing.stop_everything(rig.releaser, release.team, "An incident")
    (pod,) = (p for p in kube.pods() if p["spec"]["containers"][0]["image"] == V2)
    (status,) = pod["status"]["containerStatuses"]
    restarted = {"status": {"containerStatuses": [status | {"restartCount": 1}]}}
    kube.patch("pods", f"{pod['metadata']['name']}/status", restarted)
    assert "has restarted once" in rig.reach(release, "halted").reason
    assert not CheckRun.objects.exclude(due_at=None).exists()


def test_rare_blips_do_not_add_up_and_few_measurements_are_kept(shop, prometheus):
    endpoints.save(CONSOLE, shop, "metrics", "prometheus", prometheus.url)
    run = a_run(shop, QUERY | {"failureLimit": 1})
    take(prometheus, *([GOOD] * 9 + [BAD]) * 12)
    run.refresh_from_db()
    assert (run.state, len(run.measurements)) == ("passed", 110)
    take(prometheus, GOOD, BAD)
    run.refresh_from_db()
    assert run.text.endswith("(2 of the last 10 measurements failed)")
    assert run.state == "failed"


def test_the_plot_joins_no_measurements_across_a_gap(shop, prometheus):
    endpoints.save(CONSOLE, shop, "metrics", "prometheus", prometheus.url)
    run = a_run(shop, QUERY)
    take(prometheus, *[GOOD] * 4)
    run.refresh_from_db()
    for entry, seconds in zip(run.measurements, (900, 870, 480, 450), strict=True):
        entry["at"] = (timezone.now() - timedelta(seconds=seconds)).isoformat()
    run.save()
    tag = Template("{% load checks %}{% check_results release %}")
    page = tag.render(Context({"release": Release.objects.get()}))
    (line,) = re.findall(r'class="line" d="([^"]*)', page)
    # The last half of the axis is empty, as nothing has been measured since.
    assert re.findall(r"([ML])(\d+)", line) == [
        ("M", "64"),
        ("L", "71"),
        ("M", "167"),
        ("L", "174"),
    ]


@pytest.mark.parametrize(
    ("besides", "good"),
    [
        ({"warnings": ["PromQL info: metric might not be a counter"]}, True),
        ({"infos": ["PromQL info: a note"], "isPartial": False}, True),
        ({"warnings": ["PromQL info: a note", "no StoreAPIs matched for this query"]}, False),
        ({"warnings": ["PromQL warning: a bucket label is missing"]}, False),
        ({"warnings": ["PromQL info: a note", "3 more annotations omitted"]}, False),
        ({"isPartial": True}, False),
    ],
)
def test_a_note_is_harmless_and_a_partial_answer_is_not(shop, prometheus, besides, good):
    endpoints.save(CONSOLE, shop, "metrics", "prometheus", prometheus.url)
    run, prometheus.body = a_run(shop, QUERY), result(GOOD, **besides)
    later()
    measure(run.pk)
    run.refresh_from_db()
    assert (run.state, "incomplete" in run.text) == ("passed" if good else "failed", not good)


def test_a_blip_does_not_keep_the_gate_closed_for_a_long_interval(prometheus, watched):
    watched(interval="1h")
    take(prometheus, DOWN)
    assert CheckRun.objects.get().due_at <= timezone.now() + timedelta(minutes=1)
