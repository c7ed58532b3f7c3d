"""Plan options are in force for the length of a release, and then restored."""

from datetime import datetime, timedelta

import pytest

from dashboard.services.common.errors import BadInput
from dashboard.services.releases import decisions
from tests.support.cluster import image_of, plural
from tests.support.kinds import KINDS
from tests.support.observer import Observer
from tests.support.rig import V1, V2, auto, rolling
from tests.support.waiting import wait_for

LOOSE = {
    "Deployment": {"strategy": rolling(0, 2)},
    "DaemonSet": {"updateStrategy": rolling(0, 2)},
    "CloneSet": {"updateStrategy": {"maxUnavailable": 2}},
}


@pytest.mark.parametrize("kind", ["Deployment", "CloneSet"])
def test_a_plans_surge_replaces_the_workloads_unavailability(rig, kube, kind):
    before = kube.workload(kind, replicas=3, **LOOSE[kind])
    with Observer(kube, kind, floor=3, ceiling=5) as observer:
        observer.allow(V2, 3)
        plan = auto("100%", maxSurge="50%", maxUnavailable=0)
        release = rig.start(plan=plan, kind=kind)
        if kind == "Deployment":
            # Or a pass might retire an old pod between the starts of the two new ones.
            rig.until(lambda: len(kube.list("replicasets")) == 2)
            wait_for(lambda: kube.images()[V2] == 2)
            observer.ceiling = 6  # The third new pod can come before the old one goes.
        rig.reach(release, "succeeded")
    assert observer.max_active >= 5
    rig.assert_no_trace(before, V2)


@pytest.mark.parametrize("kind", LOOSE)
def test_a_plan_can_make_unavailability_stricter_but_not_looser(rig, kube, kind):
    before = kube.workload(kind, replicas=3, **LOOSE[kind])
    with pytest.raises(BadInput, match="looser"):
        rig.start(plan=auto("100%", maxUnavailable=3), kind=kind)
    with Observer(kube, kind, floor=2) as observer:
        observer.allow(V2, 3)
        rig.reach(rig.start(plan=auto("100%", maxUnavailable=1), kind=kind), "succeeded")
    rig.assert_no_trace(before, V2)


@pytest.mark.parametrize("kind", KINDS)
def test_a_gate_is_offered_only_after_the_plans_min_ready_seconds(rig, kube, kind):
    short = {"progressDeadlineSeconds": 1} if kind == "Deployment" else {}
    before = kube.workload(kind, replicas=2, **short)
    release = rig.start(plan={"batches": [1, "100%"], "minReadySeconds": 2}, kind=kind)
    rig.gate(release, 2)
    spec = kube.get(plural(kind), "web")["spec"]
    # On a Deployment it would make the manifest's shorter deadline invalid.
    assert spec.get("minReadySeconds") == (None if short else 2)
    kube.apply(kube.manifest(kind, replicas=2, image=V2, **short), "owner")
    [canary] = [pod for pod in kube.pods() if image_of(pod) == V2]
    [ready] = [each for each in canary["status"]["conditions"] if each["type"] == "Ready"]
    since = datetime.fromisoformat(ready["lastTransitionTime"])
    assert release.offered_at >= since + timedelta(seconds=2)
    decisions.rollback(rig.releaser, release.pk)
    rig.reach(release, "rolled_back")
    rig.assert_no_trace(before, V1)


def test_a_setting_that_the_plan_turns_off_returns_to_its_owner(rig, kube):
    before = kube.workload("StatefulSet", replicas=0, minReadySeconds=60)
    rig.reach(rig.start(plan=auto("100%", minReadySeconds=0), kind="StatefulSet"), "succeeded")
    rig.assert_no_trace(before, V2)
