"""Checks on the real control plane, with hooks sent to a server on loopback."""

from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext

from dashboard.models import Claim
from dashboard.models.checks import CheckRun
from dashboard.services.checks import check_results, endpoints
from dashboard.services.common.errors import BadInput, Conflict
from dashboard.services.policy import emergencies, freezing
from dashboard.services.releases import decisions
from tests.support.kinds import KINDS, STRICT
from tests.support.observer import Observer
from tests.support.rig import CRASH, V1, V2, auto


def hook(when="afterBatch"):
    return {"name": when, "hook": "ci", "when": when}


def calls(receiver):
    return [(message["event"], message["batch"]) for message in receiver.messages]


def states(release):
    return [(result.name, result.batch, result.state) for result in check_results.results(release)]


def test_hooks_surround_the_batches_and_none_acts_before_its_approval(rig, kube, receiver):
    before = kube.workload("Deployment", replicas=2)
    moments = ("afterRelease", "afterBatch", "beforeBatch", "beforeRelease")
    with pytest.raises(BadInput, match=r"endpoint 'cd', which .* lacks \(it has: ci\)"):
        rig.start(plan={"batches": [2], "checks": [{"hook": "cd"}]})
    release = rig.gate(rig.start(plan={"batches": [1, 2], "checks": [*map(hook, moments)]}), 2)
    assert calls(receiver) == [("beforeRelease", None), ("beforeBatch", 1), ("afterBatch", 1)]
    assert states(release)[-2:] == [("afterBatch", 2, "passed"), ("beforeBatch", 2, "pending")]

    receiver.status = 503
    rig.approve(release, 2)
    rig.reach(release, "halted")
    assert release.reason == "The check beforeBatch failed: The receiver answered 503 (ci)"
    assert (release.reason_code, kube.images()) == ("check_failed", {V1: 2, V2: 1})

    receiver.status = 200
    decisions.resume(rig.releaser, release.pk)
    rig.approve(release, 2)
    rig.reach(release, "succeeded")
    again = [("afterBatch", 1), ("beforeBatch", 2), ("afterBatch", 2), ("afterRelease", None)]
    assert calls(receiver)[4:] == again
    assert receiver.messages[-1]["pods"] == sorted(pod["metadata"]["name"] for pod in kube.pods())
    assert len(receiver.messages[-1]["batch_pods"]) == 1
    assert len({message["id"] for message in receiver.messages}) == 8
    actions = rig.actions(release)
    assert (actions.count("check_passed"), actions.count("check_failed")) == (7, 1)
    rig.assert_no_trace(before, V2)


@pytest.mark.parametrize("kind", KINDS)
def test_a_bad_last_batch_is_rolled_back(rig, kube, receiver, kind):
    before = kube.workload(kind, replicas=2, **STRICT[kind])
    rig.worker_is_up, receiver.status = False, 500
    with Observer(kube, kind, floor=1) as observer:
        observer.allow(V2, 2)
        release = rig.start(plan=auto("100%", checks=[hook()], onFailure="rollback"), kind=kind)
        rig.reach(release, "waiting")
        assert release.reason == "Every batch is ready. The release waits for the check afterBatch"
        assert kube.images() == {V2: 2}
        rig.worker_is_up = True
        rig.reach(release, "rolled_back")
    assert release.reason_code == "check_failed"
    rig.assert_no_trace(before, V1)


def test_a_required_check_yields_to_an_emergency_and_to_nothing_else(rig, kube, receiver):
    kube.workload("Deployment", replicas=2)
    endpoints.require_checks(rig.admin, rig.environment, [hook()])
    rig.worker_is_up = False
    own = [{"name": "own", "hook": "ci"}, hook("afterRelease")]
    release = rig.start(plan={"batches": [1, 2], "checks": own})
    rig.reach(release, "waiting")
    with pytest.raises(Conflict, match="waits for the checks afterBatch, own"):
        decisions.approve(rig.approver, release.pk, 2)
    endpoints.require_checks(rig.admin, rig.environment, [])
    decisions.promote(rig.approver, release.pk)
    rig.settle()
    assert states(release) == [("afterBatch", 2, "running"), ("own", 2, "stopped")]

    CheckRun.objects.filter(state="running").update(due_at=F("due_at") - timedelta(hours=1))
    rig.step()
    assert "a result is overdue" in rig.reach(release, "waiting").reason
    CheckRun.objects.update(missed_at=F("missed_at") - timedelta(hours=1))
    assert "no outbound worker has reported" in rig.reach(release, "halted").reason

    decisions.resume(rig.releaser, release.pk)
    rig.reach(release, "waiting")
    assert kube.images() == {V1: 2, V2: 1}
    emergencies.override(rig.admin, release.pk, "The receiver is down")
    rig.worker_is_up = True
    rig.reach(release, "succeeded")
    assert (states(release)[-1], receiver.received) == (("afterBatch", 2, "stopped"), [])


def test_promoting_skips_a_plans_evidence_but_calls_its_hooks_that_act(rig, kube, receiver):
    kube.workload("Deployment", replicas=0)
    checks = [*map(hook, ("beforeRelease", "afterBatch", "afterRelease"))]
    release = rig.gate(rig.start(plan={"batches": [1, "100%"], "checks": checks}), 1)
    decisions.promote(rig.approver, release.pk)
    rig.reach(release, "succeeded")
    assert calls(receiver) == [("beforeRelease", None), ("afterRelease", None)]


def test_a_running_check_follows_scaling_to_no_pod_and_back(rig, kube):
    kube.workload("Deployment", replicas=2)
    release = rig.start(plan={"batches": [1, "100%"], "checks": [{"maxRestarts": 0, "for": "1h"}]})
    rig.reach(release, "waiting")
    kube.patch("deployments", "web", {"spec": {"replicas": 0}})
    rig.gate(release, 2)
    assert states(release)[-1] == ("restarts", 2, "deferred")
    kube.patch("deployments", "web", {"spec": {"replicas": 2}})
    rig.reach(release, "waiting")
    assert states(release)[-1] == ("restarts", 2, "running")


def test_a_hold_survives_a_failed_check_which_a_stop_and_a_restore_only_delay(
    rig, kube, receiver, back_up
):
    kube.workload("Deployment", replicas=1)
    rig.hold(auto("100%", checks=[hook()], onFailure="rollback"))
    rig.worker_is_up, receiver.status = False, 500
    kube.apply(kube.manifest("Deployment", replicas=1, image=V2), "pipeline", force=True)
    release = rig.reach(rig.opened_after(), "waiting")
    stop = freezing.stop_everything(rig.releaser, rig.environment.team, "An incident")
    assert states(release) == [("afterBatch", None, "stopped"), ("afterBatch", None, "pending")]
    freezing.lift_freeze(rig.admin, stop.pk)
    rig.until(CheckRun.objects.filter(state="running").exists)
    back_up()()
    rig.worker_is_up = True
    rig.reach(release, "rolled_back")
    assert (kube.images(), len(receiver.received)) == ({V1: 1}, 1)
    assert Claim.objects.get().phase == "held"


def test_restarts_undo_a_pass_and_are_not_forgiven_by_resuming(rig, kube):
    kube.workload("Deployment", replicas=2)
    plan = {"batches": [1, 2], "checks": [{"maxRestarts": 1, "for": "1s"}]}
    release = rig.gate(rig.start(plan=plan), 2)
    (pod,) = (p for p in kube.pods() if p["spec"]["containers"][0]["image"] == V2)
    name, (status,) = pod["metadata"]["name"], pod["status"]["containerStatuses"]
    restarted = {"status": {"containerStatuses": [status | {"restartCount": 2}]}}
    kube.patch("pods", f"{name}/status", restarted)
    reason = f"The check restarts failed: pod {name} has restarted 2 times, and the limit is 1"
    assert rig.reach(release, "halted").reason == reason
    decisions.resume(rig.releaser, release.pk)
    assert rig.reach(release, "halted").reason == reason
    assert rig.actions(release).count("check_failed") == 2


def test_a_crashing_pod_fails_the_restart_limit_without_waiting_for_the_deadline(rig, kube):
    kube.workload("Deployment", replicas=1)
    plan = auto(1, checks=[{"maxRestarts": 0}], onFailure="rollback")
    release = rig.reach(rig.start(CRASH, plan), "rolled_back")
    assert (release.reason_code, states(release)) == (
        "check_failed",
        [("restarts", None, "failed")],
    )


def test_a_check_with_nothing_to_measure_is_put_off_and_never_passes(rig, kube):
    kube.workload("Deployment", replicas=1)
    plan = {"batches": [1, {"replicas": "100%", "gate": "auto", "checks": [{"maxRestarts": 0}]}]}
    release = rig.reach(rig.start(plan=plan), "succeeded")
    assert states(release) == [("restarts", 1, "deferred"), ("restarts", None, "passed")]

    endpoints.require_checks(rig.admin, rig.environment, "- {name: floor, maxRestarts: 0}")
    assert states(rig.reach(rig.scale(2, "100%"), "succeeded")) == [("floor", None, "passed")]
    down = rig.reach(rig.scale(0, auto(1, 2)), "succeeded")
    assert states(down) == [("floor", 2, "passed"), ("floor", None, "skipped")]
    empty = rig.reach(rig.start(V1, "100%"), "halted")
    assert empty.reason.endswith("it is required, and there is no pod to measure")


def test_a_failed_hook_before_the_release_leaves_the_cluster_untouched(rig, kube, receiver):
    before = kube.workload("Deployment", replicas=0)
    receiver.status = 409
    plan = auto("100%", checks=[hook("beforeRelease")], onFailure="rollback")
    assert rig.reach(rig.start(plan=plan), "rolled_back").reason_code == "check_failed"
    assert kube.get("deployments", "web")["metadata"] == before["metadata"]


def test_a_release_without_checks_reads_none_of_their_tables(rig, kube):
    kube.workload("Deployment", replicas=0)
    rig.worker_is_up = False
    with CaptureQueriesContext(connection) as queries:
        rig.reach(rig.start(plan="100%"), "succeeded")
    assert not [query for query in queries if "dashboard_check" in query["sql"]]


def test_neither_another_plan_nor_a_promotion_skips_a_holds_check(rig, kube, receiver):
    kube.workload("Deployment", replicas=1)
    rig.hold({"batches": ["100%"], "checks": [hook()]})
    receiver.status = 503
    release = rig.gate(rig.start(plan="100%"), 1)
    decisions.promote(rig.approver, release.pk)
    rig.reach(release, "halted")
    assert release.reason == "The check afterBatch failed: The receiver answered 503 (ci)"


def test_scaling_to_zero_does_not_get_a_release_past_its_holds_check(rig, kube):
    kube.workload("Deployment", replicas=0)
    rig.hold({"batches": ["100%"], "checks": [{"maxRestarts": 0}]})
    rig.approve(release := rig.start(plan="100%"), 1)
    rig.reach(release, "halted")
    assert release.reason.endswith("it is required, and there is no pod to measure")
