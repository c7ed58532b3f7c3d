"""The kinds other than Deployments, which have tests of their own, on a difficult cluster."""

import pytest

from dashboard.kube.resources import dig
from dashboard.services.releases import decisions
from tests.support.cluster import plural
from tests.support.holding import deploy
from tests.support.kinds import PARKED
from tests.support.observer import Observer
from tests.support.rig import V1, V2, V3, auto
from tests.support.waiting import wait_for

V4 = "app:v4"
pytestmark = pytest.mark.usefixtures("weather")


def is_parked(kube, kind):
    field, value = PARKED[kind]
    return dig(kube.get(plural(kind), "web"), field) == value


# The stand-in for Kruise reads from the server on every pass, so it has no view that could lag.
@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
@pytest.mark.parametrize("lagging", ["pods", "{}s"], ids=["pods", "workloads"])
def test_a_lagging_native_controller_moves_no_extra_pod(rig, kube, kind, lagging):
    kube.workload(kind, replicas=3)
    with (
        Observer(kube, kind, floor=2, ceiling=3) as observer,
        kube.sandbox.lag(0.5, lagging.format(kind.lower())),
    ):
        observer.allow(V2, 2)
        release = rig.gate(rig.start(plan="2,100%", kind=kind), 2)
        observer.allow(V2, 0)
        decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
    assert kube.images() == {V1: 3}
    assert len(observer.created) == 4


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet", "CloneSet"])
def test_a_full_quota_is_named(rig, kube, kind):
    kube.workload(kind, replicas=2)
    quota = {"metadata": {"name": "tight"}, "spec": {"hard": {"pods": "1"}}}
    kube.create({"kind": "ResourceQuota", **quota})
    wait_for(lambda: kube.get("resourcequotas", "tight")["status"].get("used") == {"pods": "2"})
    release = rig.miss_deadline(rig.start(plan=auto("100%"), kind=kind), "quota")
    assert (release.state, release.reason_code) == ("halted", "quota")
    assert len(kube.pods()) == 1


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet", "CloneSet"])
@pytest.mark.parametrize("origin", ["a person", "an apply"])
def test_what_is_released_to_no_pods_runs_after_scaling_up_unattended(rig, kube, kind, origin):
    kube.workload(kind, replicas=0)
    rig.hold("1,100%", kind)
    if origin == "a person":
        release = rig.start(plan="1,100%", kind=kind)
    else:
        deploy(kube, kind, V2, 0)
        release = rig.opened_after()
    rig.approve(release, 1)
    rig.reach(release, "succeeded")
    with Observer(kube, kind, image=V2) as observer:
        deploy(kube, kind, V2, 3)
        kube.wait_ready(kind, "web", 3)
        rig.settle()
    assert (kube.images(), observer.deleted) == ({V2: 3}, [])


@pytest.mark.parametrize(
    ("kind", "spec"),
    [("StatefulSet", {"podManagementPolicy": "Parallel"}), ("DaemonSet", {}), ("CloneSet", {})],
    ids=["StatefulSet", "DaemonSet", "CloneSet"],
)
def test_pods_of_a_version_that_nobody_approved_go_when_it_is_superseded(rig, kube, kind, spec):
    kube.workload(kind, replicas=4, **spec)
    rig.hold("50%,100%", kind)
    deploy(kube, kind, V2, 4, **spec)
    first = rig.opened_after()
    rig.approve(first, 1)
    rig.until(lambda: kube.images()[V2] if kind == "DaemonSet" else not is_parked(kube, kind))
    wait_for(lambda: kube.images()[V2] and kube.images().total() == 4)
    # In mid-batch, and with Rolloutweb down, scaling starts pods of whatever the spec says.
    deploy(kube, kind, V3, 4, **spec)
    deploy(kube, kind, V3, 6, **spec)
    wait_for(lambda: kube.images()[V3] >= 2 and kube.images().total() == 6)
    second = rig.opened_after(first)
    if kind != "DaemonSet":
        rig.until(lambda: is_parked(kube, kind))
    deploy(kube, kind, V4, 6, **spec)
    assert kube.images()[V3]
    with Observer(kube, kind, floor=4, image=V1) as observer:
        third = rig.gate(rig.opened_after(second), 1)
        rig.until(lambda: set(kube.images()) <= {V1, V2} and kube.images().total() == 6)
        rig.settle()
        assert kube.images()[V2] <= 2
        assert any("excess" in row and "(app:v3)" in row for row in rig.history())
        observer.allow(V4, 3)
        rig.approve(third, 1)
        rig.gate(third, 2)
    assert (kube.images()[V3], kube.images()[V4]) == (0, 3)
