"""A write that has passed its lease check, and reaches the cluster only after things moved on."""

import pytest
from django.utils import timezone

from dashboard.controller.lease import Interrupted, Lease
from dashboard.kube import errors, fencing
from dashboard.kube.client import Client
from dashboard.kube.resources import dig
from dashboard.models import Workload
from dashboard.services.releases import decisions
from tests.support.cluster import plural
from tests.support.kinds import STRICT
from tests.support.observer import Observer
from tests.support.rig import V1, V2, auto

WRITES = {
    "take-over": ("Deployment", lambda write: dig(write.body, "spec.template")),
    "new ReplicaSet": ("Deployment", lambda write: write.path.endswith("/replicasets")),
    "scale-down": ("Deployment", lambda write: write.body.get("spec") == {"replicas": 1}),
    "partition": ("StatefulSet", lambda write: dig(write.body, "spec.updateStrategy")),
    "pod deletion": ("DaemonSet", lambda write: write.method == "DELETE"),
}


@pytest.fixture
def intercept(rig, monkeypatch):
    """Runs passes up to the first matching write, and calls `instead(deliver)` in its place."""

    def run(matches, instead):
        send, done = Client.send, []

        def intercepted(client, write, **options):
            if options.get("dry_run") or not matches(write):
                return send(client, write, **options)
            monkeypatch.setattr(Client, "send", send)
            done.append(write)
            return instead(lambda: send(client, write))

        monkeypatch.setattr(Client, "send", intercepted)
        rig.until(lambda: done)

    return run


@pytest.mark.parametrize("write", WRITES)
def test_a_worker_that_thaws_after_a_pause_writes_nothing(rig, kube, intercept, write):
    kind, matches = WRITES[write]
    before = kube.workload(kind, replicas=3, **STRICT[kind])
    release, refused = rig.start(V2, auto("100%"), kind), []

    def freeze(deliver):
        Workload.objects.update(leased_until=timezone.now())
        decisions.pause(rig.releaser, release.pk)
        rig.step()
        try:
            return deliver()
        except errors.Stale as error:
            refused.append(error)
            raise

    with Observer(kube, kind, floor=2) as observer:
        # If the first new pod is ready in time, the second is asked for just before the scale-down.
        observer.allow(V2, 2 if write == "scale-down" else 1)
        intercept(matches, freeze)
        assert refused
        decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
    rig.assert_no_trace(before, V1)
    for resource in (plural(kind), "replicasets", "pods"):
        assert kube.list(resource, fencing.LABEL) == []


def test_a_take_over_that_timed_out_cannot_land_after_the_rollback(rig, kube, intercept):
    before = kube.workload("Deployment", replicas=1)
    release, held_up = rig.start(V2, auto("100%")), []

    def time_out(deliver):
        held_up.append(deliver)
        raise errors.Unreachable("Read timed out")

    intercept(WRITES["take-over"][1], time_out)
    decisions.rollback(rig.releaser, release.pk)
    rig.reach(release, "rolled_back")
    with pytest.raises(errors.Stale):
        held_up[0]()
    rig.assert_no_trace(before, V1)


@pytest.mark.parametrize("write", ["take-over", "new ReplicaSet", "partition"])
@pytest.mark.parametrize("stop", [decisions.pause, decisions.rollback])
def test_a_stop_between_the_check_and_the_write_costs_that_write_alone(
    rig, kube, intercept, write, stop
):
    kind, matches = WRITES[write]
    before = kube.workload(kind, replicas=3, **STRICT[kind])
    release = rig.start(V2, auto("100%"), kind)
    with Observer(kube, kind, floor=2) as observer:
        observer.allow(V2, 1)
        intercept(matches, lambda deliver: stop(rig.releaser, release.pk) and deliver())
        if stop is decisions.pause:
            rig.settle()
            assert rig.reach(release, "paused")
            decisions.rollback(rig.releaser, release.pk)
        rig.reach(release, "rolled_back")
    assert kube.images() == {V1: 3}
    rig.assert_no_trace(before, V1)


def test_a_lease_that_has_run_out_is_void_even_if_nobody_took_it(rig, kube):
    kube.workload("Deployment", replicas=0)
    lease = Lease.take(rig.discover().pk)
    lease.check()
    Workload.objects.update(leased_until=timezone.now())
    with pytest.raises(Interrupted):
        lease.check()
