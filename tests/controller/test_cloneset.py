"""What is particular to CloneSets, against the sandbox's stand-in for Kruise."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.engine import deadline
from dashboard.kube import ownership
from dashboard.kube.workloads import KINDS
from dashboard.models import AuditEvent, Release
from dashboard.services.common.errors import BadInput, Conflict, Forbidden
from dashboard.services.releases import decisions, lifecycle_hooks, releases
from tests.support.cluster import is_ready
from tests.support.handler import FINALIZER, LABEL, MARKER, in_state, marked_workload, take_time
from tests.support.holding import deploy
from tests.support.kinds import identities
from tests.support.observer import Observer
from tests.support.rig import CRASH, V1, V2, V3, auto
from tests.support.waiting import wait_for

KIND = "CloneSet"
IN_PLACE = {"type": "InPlaceIfPossible"}


def strategy(kube):
    return kube.get("clonesets", "web")["spec"]["updateStrategy"]


def scale(kube, replicas):
    kube.patch("clonesets", "web", {"spec": {"replicas": replicas}})
    wait_for(lambda: kube.get("clonesets", "web")["status"]["availableReplicas"] == replicas)


def waiting_pod(rig, state):
    """The one pod that the release shows as waiting in this state."""

    def shown():
        rows = Release.objects.latest("pk").hooked_pods
        return [row for row in rows if row["state"] == state and MARKER in row["waits_for"]]

    [row] = rig.until(shown)
    return row["name"]


def test_in_place_the_same_pods_go_forward_are_relabelled_and_come_back(rig, kube):
    before = kube.workload(KIND, replicas=3, updateStrategy=IN_PLACE)
    with Observer(kube, KIND, floor=2) as observer:
        observer.allow(V2, 3)
        rig.reach(rig.start(plan=auto("100%"), kind=KIND), "succeeded")
        observer.allow(V1, 2)
        release = rig.gate(rig.start(V1, "2,100%", KIND), 2)
        assert len(kube.list("pods", f"rolloutweb.io/release={release.pk}")) == 2
        decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
    assert (kube.images(), observer.created) == ({V2: 3}, [])
    rig.assert_no_trace(before, V2)


def test_with_surge_and_no_unavailability_no_ready_pod_is_lost_either_way(rig, kube):
    before = kube.workload(KIND, replicas=3, updateStrategy={"maxSurge": 1, "maxUnavailable": 0})
    with Observer(kube, KIND, floor=3, ceiling=4) as observer:
        observer.allow(V2, 2)
        release = rig.gate(rig.start(plan="2,100%", kind=KIND), 2)
        assert kube.images() == {V1: 1, V2: 2}
        observer.allow(V2, 0)
        decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
    assert kube.images() == {V1: 3}
    rig.assert_no_trace(before, V1)


def test_one_that_its_owner_paused_is_released_and_stays_paused(rig, kube):
    before = kube.workload(KIND, replicas=2, updateStrategy={"paused": True, "partition": 1})
    rig.reach(rig.start(plan=auto(1, "100%"), kind=KIND), "succeeded")
    assert kube.images() == {V2: 2}
    rig.assert_no_trace(before, V2)


def test_a_stalled_batch_is_parked_so_that_scaling_adds_no_new_pod(rig, kube):
    kube.workload(KIND, replicas=3)
    with Observer(kube, KIND, floor=2) as observer:
        observer.allow(CRASH, 1)
        release = rig.start(CRASH, "2,100%", KIND)
        rig.until(lambda: kube.images()[CRASH] and strategy(kube)["partition"] == "100%")
        kube.patch("clonesets", "web", {"spec": {"replicas": 5}})
        wait_for(lambda: kube.images() == {V1: 4, CRASH: 1})
        decisions.pause(rig.releaser, release.pk)
        rig.until(lambda: strategy(kube).get("paused"))


def test_scaled_through_zero_at_a_gate_it_returns_to_the_approved_share(rig, kube):
    kube.workload(KIND, replicas=3)
    release = rig.gate(rig.start(plan="1,100%", kind=KIND), 2)
    scale(kube, 0)
    scale(kube, 3)
    assert kube.images() == {V2: 3}
    with Observer(kube, KIND, floor=2, image=V1) as observer:
        observer.allow(V2, 1)
        rig.until(lambda: kube.images() == {V1: 3})
        rig.until(lambda: kube.images() == {V1: 2, V2: 1})
        rig.gate(release, 2)
        scale(kube, 4)
    assert kube.images() == {V1: 3, V2: 1}
    assert "excess" in rig.actions(release)


def test_a_pre_delete_hook_stalls_the_batch_until_an_approver_releases_it(rig, kube):
    marked_workload(kube, KIND, 2, LABEL, lifecycle={"preDelete": LABEL})
    release = rig.start(plan="1,100%", kind=KIND)
    pod = waiting_pod(rig, "PreparingDelete")
    rig.miss_deadline(release, "hook")
    assert (release.state, release.reason_code) == ("halted", "hook")
    assert f"pod {pod} waits for its preDelete handler to remove label {MARKER}" in release.reason
    assert sorted(row["state"] for row in release.hooked_pods) == ["Normal", "PreparingDelete"]
    with pytest.raises(Forbidden):
        lifecycle_hooks.release_hook(rig.releaser, release.pk, pod)
    with pytest.raises(Conflict, match="no need to re-arm"):
        lifecycle_hooks.rearm_hook(rig.approver, release.pk, pod)
    with pytest.raises(BadInput, match="no pod 'other'"):
        lifecycle_hooks.release_hook(rig.approver, release.pk, "other")
    assert len(in_state(kube, "PreparingDelete")) == 1

    lifecycle_hooks.release_hook(rig.approver, release.pk, pod, "drained by hand")
    wait_for(lambda: pod not in [each["metadata"]["name"] for each in kube.pods()])
    row = AuditEvent.objects.get(action="hook_released")
    assert (row.actor, row.comment, row.data["pod"]) == ("approver", "drained by hand", pod)


def test_a_pod_updated_in_place_counts_only_once_its_hook_is_re_armed(rig, kube):
    spec = {"lifecycle": {"inPlaceUpdate": FINALIZER}, "updateStrategy": IN_PLACE}
    marked_workload(kube, KIND, 2, FINALIZER, **spec)
    pods = identities(kube, V1)
    release = rig.start(plan="1,100%", kind=KIND)
    pod = waiting_pod(rig, "PreparingUpdate")
    assert kube.images() == {V1: 2}
    lifecycle_hooks.release_hook(rig.approver, release.pk, pod)
    assert waiting_pod(rig, "Updated") == pod
    wait_for(lambda: is_ready(kube.get("pods", pod)))
    take_time(rig)
    release.refresh_from_db()
    assert (release.state, release.counts["new_ready"]) == ("progressing", 0)
    assert f"to add finalizer {MARKER}" in release.reason

    lifecycle_hooks.rearm_hook(rig.approver, release.pk, pod)
    rig.gate(release, 2)
    assert identities(kube, V2) < pods
    assert [a for a in rig.actions(release) if "hook" in a] == ["hook_released", "hook_rearmed"]


def test_a_scale_down_names_the_hook_that_it_waits_for(rig, kube):
    marked_workload(kube, KIND, 2, LABEL, lifecycle={"preDelete": LABEL})
    release = rig.scale(1, auto("100%"), KIND)
    pod = waiting_pod(rig, "PreparingDelete")
    assert f"pod {pod} waits" in Release.objects.get().reason
    lifecycle_hooks.release_hook(rig.approver, release.pk, pod)
    rig.reach(release, "succeeded")


def test_what_a_cloneset_cannot_do_is_refused_with_the_reason(rig, kube):
    kube.workload(KIND, replicas=3, updateStrategy={"type": "InPlaceOnly"})
    for options, words in [
        ({"lifecycle": {"preDelete": LABEL}}, "spec.lifecycle"),
        ({"maxSurge": 1}, "cannot surge"),
        ({"maxUnavailable": 0}, "no pod could be replaced"),
        ({"maxUnavailable": 2}, "looser"),
    ]:
        with pytest.raises(BadInput, match=words):
            rig.start(plan=auto("100%", **options), kind=KIND)


def test_one_with_on_delete_is_refused_a_release_and_a_hold(rig, kube):
    kube.workload(KIND, replicas=1, updateStrategy={"type": "OnDelete"})
    for begin in (rig.start, rig.hold):
        with pytest.raises(BadInput, match="OnDelete, so something else decides"):
            begin(kind=KIND)


@pytest.mark.parametrize(
    ("own", "floor"),
    [
        (IN_PLACE, 2),
        ({"type": "InPlaceOnly"}, 2),
        (IN_PLACE | {"maxSurge": 1, "maxUnavailable": 0}, 3),
    ],
    ids=["if possible", "only", "surge"],
)
def test_a_restart_replaces_pods_that_are_otherwise_updated_in_place(rig, kube, own, floor):
    kube.workload(KIND, replicas=3, updateStrategy=own)
    rig.hold(kind=KIND)
    before, pods = strategy(kube), identities(kube, V1)
    with Observer(kube, KIND, floor=floor, ceiling=floor + 1) as observer:
        rig.reach(releases.restart(rig.releaser, rig.target(KIND)), "succeeded")
    assert not pods & identities(kube, V1)
    assert (len(observer.created), strategy(kube)) == (3, before)
    kube.apply(kube.manifest(KIND, replicas=3, updateStrategy=own), "owner")


def test_a_restart_that_would_delete_volume_claims_is_refused(rig, kube):
    claims = [{"metadata": {"name": "data"}}]
    kube.workload(KIND, replicas=1, updateStrategy=IN_PLACE, volumeClaimTemplates=claims)
    rig.hold(kind=KIND)
    with pytest.raises(BadInput, match="would delete the volume claims"):
        releases.restart(rig.releaser, rig.target(KIND))


def test_a_cluster_without_the_crd_works_and_says_so_when_one_is_named(rig, kube, monkeypatch):
    # The sandbox is shared and may have the CRD by now, so ask it for a group that it never has.
    absent = replace(KINDS[KIND].resource, group="absent.example.com")
    monkeypatch.setattr(KINDS[KIND], "resource", absent)
    rig.connect(kube.kubeconfig)
    with pytest.raises(BadInput, match=r"test has no CloneSets.*not installed"):
        rig.start(kind=KIND)


WITH_CLAIMS = {
    "updateStrategy": {"type": "InPlaceIfPossible"},
    "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
}


@pytest.mark.parametrize("cause", ["a sync in mid-rollback", "a superseded rollback"])
def test_pods_with_volume_claims_are_taken_back_in_place(rig, kube, cause):
    """Kruise would delete a pod's claims with it."""
    kube.workload("CloneSet", replicas=4, **WITH_CLAIMS)
    pods = identities(kube, V1)
    rig.hold("2,100%", "CloneSet")
    deploy(kube, "CloneSet", V2, 4, **WITH_CLAIMS)
    rig.approve(release := rig.opened_after(), 1)
    rig.gate(release, 2)
    kube.make_unkind(start="2-2", stop="0-0")
    with Observer(kube, "CloneSet", floor=3, image=V1) as observer:
        observer.allow(V2, 2)  # the sync can reach the pod that is in flight
        decisions.rollback(rig.releaser, release.pk)
        if cause == "a sync in mid-rollback":
            rig.until(lambda: kube.images()[V2] == 1)
            # The pod can change before the next pass has returned the template to its owner.
            rig.until(lambda: not ownership.owns(kube.get("clonesets", "web"), "spec.template"))
            deploy(kube, "CloneSet", V2, 4, **WITH_CLAIMS)
            rig.reach(release, "rolled_back")
        else:
            deploy(kube, "CloneSet", V3, 4, **WITH_CLAIMS)
            rig.gate(rig.opened_after(release), 1)
    assert identities(kube, V1) == pods


def test_a_pod_that_restarts_in_place_is_not_taken_for_a_failing_one(rig, kube, monkeypatch):
    monkeypatch.setattr(deadline, "BLOCKED_ROLLBACK_SECONDS", 1)
    kube.workload("CloneSet", replicas=3, updateStrategy={"type": "InPlaceIfPossible"})
    release = rig.gate(rig.start(plan="2,100%", kind="CloneSet"), 2)
    wait_for(lambda: timezone.now() - release.created_at > timedelta(seconds=1))  # pods' times
    kube.make_unkind(start="3-3", stop="0-0")
    decisions.rollback(rig.releaser, release.pk)
    rig.until(lambda: Release.objects.get().halt_code or not Release.objects.get().open)
    assert Release.objects.get().state == "rolled_back"
