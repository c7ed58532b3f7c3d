"""Holds: what opens a release, what ends one, and that the hold outlasts both."""

import pytest

from dashboard.kube import marks
from dashboard.models import AuditEvent, Claim, Release, Workload
from dashboard.services.common.errors import BadInput, Conflict
from dashboard.services.holds import holds
from dashboard.services.releases import decisions, releases
from dashboard.services.workloads.inspection import Target
from tests.support.cluster import plural
from tests.support.holding import KINDS, deploy, finish, held, notice
from tests.support.kinds import identities
from tests.support.observer import Observer
from tests.support.rig import CRASH, V1, V2, V3, rolling
from tests.support.waiting import wait_for


@pytest.mark.parametrize("kind", KINDS)
def test_a_hold_outlasts_a_success_a_newer_template_and_a_rejected_one(rig, kube, kind):
    before = kube.workload(kind, replicas=3)
    hold = rig.hold("1,100%", kind).hold
    with Observer(kube, kind, floor=2) as observer:
        deploy(kube, kind, V2)
        first = rig.gate(rig.opened_after(), 1)
        assert (first.origin, kube.images()) == ("outside", {V1: 3})
        observer.allow(V2, 1)
        rig.approve(first, 1)
        rig.gate(first, 2)

        deploy(kube, kind, V3)
        second = rig.gate(rig.opened_after(first), 1)
        rig.reach(first, "superseded")
        assert second.previous == first.previous
        assert not second.approvals.exists()
        finish(rig, second, observer, V3, 3)

        deploy(kube, kind, V2)
        third = rig.opened_after(second)
        rig.approve(third, 1)
        rig.gate(third, 2)
        observer.allow(V2, 0)
        decisions.rollback(rig.releaser, third.pk)
        rig.reach(third, "rolled_back")

        deploy(kube, kind, V2)
        rig.until(lambda: notice() == "rejected")
        rig.settle()
        assert "Revert the change in Git" in Workload.objects.get().notice
        assert (Release.objects.count(), kube.images()) == (3, {V3: 3})

        holds.lift(rig.approver, hold.pk)
        rig.until(lambda: not held())
        rig.until(lambda: Claim.objects.get().ended_at)
        kube.wait_ready(kind, "web", 3)
    rig.assert_no_trace(before, V3)


def test_a_release_opened_by_a_hold_names_the_commit_and_its_author(rig, kube):
    kube.workload("Deployment", replicas=1)
    rig.hold()
    manifest = kube.manifest("Deployment", replicas=1, image=V2)
    manifest["metadata"]["annotations"] = {
        "rolloutweb.io/commit": "4f2a9c1",
        "rolloutweb.io/author": "sample",
    }
    kube.apply(manifest, "pipeline", force=True)
    release = rig.opened_after()
    assert (release.commit, release.author) == ("4f2a9c1", "sample")
    assert "app=app:v2" in rig.history()[-1]


def test_a_plan_may_let_the_first_batch_of_a_hold_start_by_itself(rig, kube):
    kube.workload("Deployment", replicas=2)
    rig.hold({"batches": [{"replicas": 1, "gate": "auto"}, "100%"]})
    deploy(kube, "Deployment", V2, 2)
    rig.gate(rig.opened_after(), 2)
    assert kube.images()[V2] == 1


def test_a_selector_holds_future_workloads_while_their_labels_match(rig, kube):
    target = Target("test", kube.namespace, "", "")
    holds.place(rig.releaser, target, "100%", selector="tier in (web, api)")
    kube.workload("Deployment", "other", replicas=1)
    kube.workload("Deployment", replicas=1)
    kube.kubectl("label", "deploy/web", "tier=web")
    before = kube.get("deployments", "web")
    rig.discover(name="other")
    rig.discover()
    rig.until(held)
    assert marks.read(kube.get("deployments", "other")) is None

    kube.kubectl("label", "deploy/web", "tier=batch", "--overwrite")
    rig.discover()
    rig.until(lambda: Claim.objects.get().ended_at)
    rig.assert_no_trace(before, V1)


def test_a_whole_namespace_holds_a_later_workload_without_labels(rig, kube):
    holds.place(rig.releaser, rig.target("", ""), "1,100%", whole_namespace=True)
    kube.workload("Deployment", replicas=2)
    kube.patch("deployments", "web", {"metadata": {"labels": None}})
    rig.discover()
    rig.until(held)
    deploy(kube, "Deployment", V2, 2)
    rig.gate(rig.opened_after(), 1)
    assert V2 not in kube.images()


@pytest.mark.parametrize("source", ["its manifest", "a backup"])
def test_the_hold_returns_to_a_workload_recreated_from(rig, kube, source):
    kube.workload("Deployment", replicas=2)
    rig.hold("1,100%")
    deploy(kube, "Deployment", V2, 2)
    release = rig.opened_after()
    rig.approve(release, 1)
    rig.gate(release, 2)
    copy = kube.get("deployments", "web")
    kube.delete("deployments", "web")
    assert rig.reach(release, "abandoned").reason_code == "deleted"
    wait_for(lambda: not kube.list("pods"))  # the garbage collector takes its time

    if source == "a backup":
        copy["metadata"] = {key: copy["metadata"][key] for key in ("name", "annotations")}
        kube.create(copy)
    else:
        deploy(kube, "Deployment", V2, 2)
    rig.discover()
    rig.until(held)
    if source == "a backup":
        release = rig.gate(rig.opened_after(release), 1)
    rig.until(lambda: kube.images() == {V1 if source == "a backup" else V2: 2})
    kube.kubectl("set", "image", "deploy/web", f"app={V3}")
    rig.gate(rig.opened_after(release), 1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_workload_recreated_over_its_orphaned_pods_stays_held(rig, kube, kind):
    before = kube.workload(kind, replicas=2)
    hold = rig.hold("1,100%", kind).hold
    deploy(kube, kind, V2, 2)
    first = rig.gate(rig.opened_after(), 1)
    pods = identities(kube, V1)
    exported = kube.kubectl("get", plural(kind), "web", "-o", "json").stdout
    kube.kubectl("delete", plural(kind), "web", "--cascade=orphan")
    kube.kubectl("create", "-f", "-", input=exported)
    rig.discover(kind)
    second = rig.gate(rig.opened_after(first), 1)
    rig.settle()
    assert (second.digest, second.previous) == (first.digest, first.previous)
    assert (identities(kube, V1), kube.images()) == (pods, {V1: 2})
    with Observer(kube, kind, floor=1) as observer:
        finish(rig, second, observer, V2, 2)
    holds.lift(rig.approver, hold.pk)
    rig.until(lambda: not Claim.objects.filter(ended_at=None).exists())
    after = kube.get(plural(kind), "web")
    assert after["spec"] | {"template": None} == before["spec"] | {"template": None}


def test_a_deployment_released_at_no_replicas_scales_up_on_that_version_with_us_stopped(rig, kube):
    kube.workload("Deployment", replicas=0)
    rig.hold("100%")
    deploy(kube, "Deployment", V2, 0)
    rig.approve(release := rig.opened_after(), 1)
    rig.reach(release, "succeeded")
    deploy(kube, "Deployment", V3, 0)
    rig.gate(rig.opened_after(release), 1)
    with Observer(kube, "Deployment", image=V2):
        kube.kubectl("scale", "deploy/web", "--replicas=3")
        wait_for(lambda: kube.images() == {V2: 3})


def test_a_backup_from_an_earlier_hold_is_gated_like_any_other_change(rig, kube):
    kube.workload("Deployment", replicas=1)
    hold = rig.hold().hold
    earlier = kube.get("deployments", "web")["metadata"]["annotations"]
    holds.lift(rig.approver, hold.pk)
    rig.until(lambda: Claim.objects.get().ended_at)
    rig.hold()
    template = kube.manifest("Deployment", image=V2)["spec"]["template"]
    body = {"metadata": {"annotations": earlier}, "spec": {"template": template}}
    kube.patch("deployments", "web", body)
    rig.gate(rig.opened_after(), 1)
    assert kube.images() == {V1: 1}


def test_a_hold_lets_a_rollout_that_is_under_way_finish_first(rig, kube):
    kube.workload("Deployment", replicas=2, strategy=rolling(1, 0))
    deploy(kube, "Deployment", "app:slow1", 2, strategy=rolling(1, 0))
    rig.hold()
    rig.settle()
    assert kube.images() == {"app:slow1": 2}
    assert not Release.objects.exists()


def test_a_release_keeps_its_gates_when_the_hold_is_lifted(rig, kube):
    before = kube.workload("Deployment", replicas=2)
    hold = rig.hold("1,100%").hold
    with Observer(kube, "Deployment", floor=2) as observer:
        deploy(kube, "Deployment", V2, 2)
        release = rig.gate(rig.opened_after(), 1)
        holds.lift(rig.approver, hold.pk)
        rig.settle()
        finish(rig, release, observer, V2, 2)
    rig.assert_no_trace(before, V2)


@pytest.mark.parametrize("kind", KINDS)
def test_restart_replaces_every_pod_and_detach_restores_the_stable_template(rig, kube, kind):
    kube.workload(kind, replicas=2)
    rig.hold("1,100%", kind)
    uids = {pod["metadata"]["uid"] for pod in kube.pods()}
    with Observer(kube, kind, floor=1) as observer:
        restart = rig.reach(releases.restart(rig.releaser, rig.target(kind)), "succeeded")
        assert not uids & {pod["metadata"]["uid"] for pod in kube.pods()}
        before = kube.get(plural(kind), "web")["spec"]["template"]

        deploy(kube, kind, V2, 2)
        release = rig.opened_after(restart)
        observer.allow(V2, 1)
        rig.approve(release, 1)
        rig.gate(release, 2)
        holds.detach(rig.approver, release.workload_id)
        assert rig.reach(release, "abandoned").reason_code == "detached"
        after = kube.wait_ready(kind, "web", 2)
    assert (after["spec"]["template"], marks.read(after)) == (before, None)
    assert kube.images() == {V1: 2}
    assert {"restart", "detach", "hold_lifted"} <= {e.action for e in AuditEvent.objects.all()}
    deploy(kube, kind, V3, 2)


def test_a_detached_statefulset_is_not_left_stuck_on_a_crashing_pod(rig, kube):
    before = kube.workload("StatefulSet", replicas=2)
    release = rig.start(CRASH, "1,100%", "StatefulSet")
    rig.until(lambda: Release.objects.get().problem_code == "CrashLoopBackOff")
    holds.detach(rig.approver, release.workload_id)
    rig.reach(release, "abandoned")
    kube.wait_ready("StatefulSet", "web", 2)
    rig.assert_no_trace(before, V1)


def test_a_selector_leaves_out_a_workload_that_was_detached(rig, kube):
    kube.workload("Deployment", replicas=1)
    kube.kubectl("label", "deploy/web", "tier=web")
    target = Target("test", kube.namespace, "deploy", "")
    hold = holds.place(rig.releaser, target, "100%", selector="tier").hold
    rig.until(held)
    holds.detach(rig.approver, Workload.objects.get().pk)
    rig.until(lambda: Claim.objects.get().ended_at)
    rig.step()
    hold.refresh_from_db()
    assert (hold.lifted_at, holds.covered_by(hold), held()) == (None, [], False)


def test_promote_skips_the_remaining_gates(rig, kube):
    kube.workload("Deployment", replicas=3)
    rig.hold("1,2,100%")
    deploy(kube, "Deployment", V2)
    release = rig.gate(rig.opened_after(), 1)
    decisions.promote(rig.approver, release.pk)
    rig.reach(release, "succeeded")
    assert rig.actions(release) == ["start", "promote", *["batch_opened"] * 3, "succeeded"]
    assert (kube.images(), held()) == ({V2: 3}, True)


def test_a_hold_that_the_cluster_keeps_refusing_is_recorded_once(rig, kube):
    kube.workload("Deployment", replicas=1)
    holds.place(rig.releaser, rig.target(), "100%")
    reading = {"apiGroups": ["", "apps"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
    rig.connect(kube.sandbox.limited_kubeconfig([reading], kube.namespace))
    rig.until(notice)
    for _ in range(3):
        rig.step()
    [row] = AuditEvent.objects.filter(action="hold_notice")
    assert row.summary == Workload.objects.get().notice
    assert not held()


def test_holds_that_cannot_work_are_refused(rig, kube):
    kube.workload("Deployment", replicas=1)
    kube.workload("Deployment", "forgetful", replicas=1, revisionHistoryLimit=0)
    with pytest.raises(BadInput, match="revisionHistoryLimit"):
        rig.hold(name="forgetful")
    with pytest.raises(BadInput, match="selector is not valid"):
        holds.place(rig.releaser, rig.target(name=""), "100%", selector="tier in web")
    with pytest.raises(Conflict, match="not held"):
        releases.restart(rig.releaser, rig.target())
    rig.hold()
    with pytest.raises(Conflict, match="already"):
        rig.hold()
