"""Others change, revert, unpause, replace or claim a workload that we are releasing."""

import json

import pytest

from dashboard.kube import marks
from dashboard.models import Claim, Release
from dashboard.services.common.errors import Conflict
from dashboard.services.releases import decisions
from tests.support.cluster import plural
from tests.support.holding import KINDS, UNHOLD, deploy, finish, held, notice
from tests.support.observer import Observer
from tests.support.rig import SLOW, V1, V2, V3, rolling
from tests.support.waiting import wait_for


def set_image(kube, image, kind="Deployment"):
    change = [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]
    kube.kubectl("patch", plural(kind), "web", "--type=json", "-p", json.dumps(change))


def let_it_roll(kube):
    """Unobserved: with three versions, the native controller can count a pod that has gone."""
    wait_for(lambda: kube.make_ready(SLOW) == 3)
    return kube.wait_ready("Deployment", "web", 3)


def held_at_second_gate(rig, kind="Deployment"):
    rig.kube.workload(kind, replicas=3)
    rig.hold("1,100%", kind)
    deploy(rig.kube, kind, V2)
    release = rig.opened_after()
    rig.approve(release, 1)
    return rig.gate(release, 2)


@pytest.mark.parametrize("kind", KINDS)
def test_without_a_hold_a_newer_template_opens_a_release_under_the_same_plan(rig, kube, kind):
    before = kube.workload(kind, replicas=3)
    first = rig.gate(rig.start(plan="1,100%", kind=kind), 2)
    with Observer(kube, kind, floor=2) as observer:
        deploy(kube, kind, V3)
        second = rig.gate(rig.opened_after(first), 1)
        assert "'owner' applied a newer template" in rig.reach(first, "superseded").reason
        assert (second.previous, second.approvals.count()) == (first.previous, 0)
        assert kube.images()[V2] == 1
        finish(rig, second, observer, V3, 3)
    rig.assert_no_trace(before, V3)


def test_nobody_starts_a_release_before_the_newer_template_has_opened_its_own(rig, kube):
    kube.workload("Deployment", replicas=3)
    first = rig.gate(rig.start(plan="1,100%"), 2)
    deploy(kube, "Deployment", V3)
    rig.reach(first, "superseded")
    with pytest.raises(Conflict, match="has just changed"):
        rig.start("app:v4")
    assert rig.opened_after(first).origin == "outside"


def test_without_a_hold_a_rollback_of_the_newer_template_hands_back_the_stable_one(rig, kube):
    before = kube.workload("Deployment", replicas=3)
    first = rig.gate(rig.start(plan="1,100%"), 2)
    with Observer(kube, "Deployment", floor=3):
        deploy(kube, "Deployment", V3)
        second = rig.gate(rig.opened_after(first), 1)
        decisions.rollback(rig.releaser, second.pk)
        rig.reach(second, "rolled_back")
    assert kube.images() == {V1: 3}
    rig.assert_no_trace(before, V1)


@pytest.mark.parametrize("kind", KINDS)
def test_the_stable_template_coming_back_is_a_rollback_and_rejects_nothing(rig, kube, kind):
    release = held_at_second_gate(rig, kind)
    with Observer(kube, kind, floor=2):
        set_image(kube, V1, kind)
        assert rig.reach(release, "rolled_back").reason_code == "reverted"
        assert kube.images() == {V1: 3}
        set_image(kube, V2, kind)
        rig.gate(rig.opened_after(release), 1)


def test_without_a_hold_the_stable_template_coming_back_is_a_rollback_too(rig, kube):
    before = kube.workload("Deployment", replicas=3)
    release = rig.gate(rig.start(plan="1,100%"), 2)
    with Observer(kube, "Deployment", floor=3):
        deploy(kube, "Deployment", V1)
        assert rig.reach(release, "rolled_back").reason_code == "reverted"
    rig.assert_no_trace(before, V1)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "DaemonSet"])
def test_a_template_that_keeps_coming_back_does_not_stop_its_rollback(rig, kube, kind):
    release = held_at_second_gate(rig, kind)
    manifest = kube.manifest(kind, replicas=3, image=V2)

    def ended_despite_a_sync():
        kube.apply(manifest, "owner", force=True)
        release.refresh_from_db()
        return not release.open

    with Observer(kube, kind, floor=2):
        decisions.rollback(rig.releaser, release.pk)
        rig.until(ended_despite_a_sync)
        rig.until(lambda: notice() == "rejected")
        rig.settle()
    assert (release.state, kube.images(), Release.objects.count()) == ("rolled_back", {V1: 3}, 1)
    generation = kube.apply(manifest, "owner", force=True)["metadata"]["generation"]
    rig.step()
    assert kube.get(plural(kind), "web")["metadata"]["generation"] == generation

    deploy(kube, kind, V1)
    rig.until(lambda: not notice())
    deploy(kube, kind, V2)
    rig.gate(rig.opened_after(release), 1)


def test_a_daemonset_cannot_roll_back_against_a_sync_and_halts_saying_so(rig, kube):
    release = held_at_second_gate(rig, "DaemonSet")
    manifest = kube.manifest("DaemonSet", replicas=3, image=V2)
    with Observer(kube, "DaemonSet", floor=2):
        decisions.rollback(rig.releaser, release.pk)
        rig.until(lambda: kube.apply(manifest, "owner", True) and Release.objects.get().halt_code)
        assert "Revert the change in Git" in rig.reach(release, "halted").reason
        deploy(kube, "DaemonSet", V1)
        decisions.resume(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
    assert kube.images() == {V1: 3}


def test_a_joining_node_does_not_revive_a_rejected_template(rig, kube):
    release = held_at_second_gate(rig, "DaemonSet")
    decisions.rollback(rig.releaser, release.pk)
    rig.reach(release, "rolled_back")
    deploy(kube, "DaemonSet", V2)
    rig.until(lambda: notice() == "rejected")
    kube.add_node()
    rig.until(lambda: kube.images() == {V1: 4} and not notice())
    assert any("are being replaced" in row for row in rig.history())
    rig.settle()
    deploy(kube, "DaemonSet", V2)
    rig.until(lambda: notice() == "rejected")
    assert Release.objects.count() == 1


def test_a_sync_does_not_undo_the_rollback_of_a_deployment_whose_pods_are_all_new(rig, kube):
    kube.workload("Deployment", replicas=2)
    rig.hold("100%")
    deploy(kube, "Deployment", V2, 2)
    release = rig.opened_after()
    rig.approve(release, 1)
    rig.until(lambda: kube.images() == {V2: 2})
    decisions.rollback(rig.releaser, release.pk)
    manifest = kube.manifest("Deployment", replicas=2, image=V2)
    with Observer(kube, "Deployment", floor=2, image=V1):
        rig.until(lambda: kube.apply(manifest, "owner", True) and Release.objects.get().ended_at)
    assert kube.images() == {V1: 2}


@pytest.mark.parametrize("kind", KINDS)
def test_whoever_lifts_the_hold_wins_and_the_hold_returns_afterwards(rig, kube, kind):
    release = held_at_second_gate(rig, kind)
    with Observer(kube, kind, floor=2) as observer:
        observer.allow(V2, 3)
        reason = {"annotations": {marks.BYPASS: "outage 17"}}
        kube.patch(plural(kind), "web", {"metadata": reason, "spec": UNHOLD[kind]})
        assert rig.reach(release, "abandoned").reason_code == "bypassed"
        assert "bypassed" in rig.actions(release)
        assert "outage 17" in release.reason
        rig.until(held)
        assert kube.images() == {V2: 3}
        assert marks.BYPASS not in kube.get(plural(kind), "web")["metadata"]["annotations"]
        deploy(kube, kind, V3)
        rig.gate(rig.opened_after(release), 1)


def test_a_replaced_workload_keeps_the_settings_it_was_replaced_with(rig, kube):
    kube.workload("Deployment", replicas=3)
    release = rig.gate(rig.start(plan="1,100%"), 2)
    manifest = kube.manifest("Deployment", replicas=3, image=SLOW, strategy=rolling(2, 0))
    with Observer(kube, "Deployment", floor=3) as observer:
        observer.allow(SLOW, 3)
        observer.allow(V2, 2)
        kube.kubectl("replace", "-f", "-", input=json.dumps(manifest))
        assert rig.reach(release, "abandoned").reason_code == "bypassed"
    after = let_it_roll(kube)
    assert (after["spec"]["strategy"], kube.images()) == (rolling(2, 0), {SLOW: 3})
    assert not any(marks.read(each) for each in [after, *kube.list("replicasets")])


def test_marks_that_someone_removes_come_back_with_the_original_settings(rig, kube):
    before = kube.workload("Deployment", replicas=2)
    release = rig.gate(rig.start(plan="1,100%"), 2)
    kube.patch("deployments", "web", {"metadata": {"annotations": dict.fromkeys(marks.KEYS)}})
    rig.approve(release, 2)
    rig.reach(release, "succeeded")
    rig.assert_no_trace(before, V2)


def test_a_workload_that_another_installation_claims_is_left_to_it(rig, kube):
    release = held_at_second_gate(rig)
    theirs = {"metadata": {"annotations": {marks.CLAIM: marks.Marks("theirs").encode()}}}
    spec = kube.patch("deployments", "web", theirs)["spec"]
    assert rig.reach(release, "abandoned").reason_code == "taken_over"
    rig.until(lambda: notice() == "claimed")
    assert kube.get("deployments", "web")["spec"] == spec
    assert Claim.objects.get().ended_at
