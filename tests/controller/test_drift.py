"""A self-healing tool applies its manifest again and again."""

import json
import threading
from contextlib import contextmanager
from datetime import timedelta

import pytest

from dashboard.models import AuditEvent, Claim, Release
from tests.support.cluster import plural
from tests.support.holding import UNHOLD, finish, held, notice
from tests.support.observer import Observer
from tests.support.rig import V2, rolling
from tests.support.strategies import strategies_seen

STRATEGY = {"strategy": rolling(2, 1)}


def client_side(kube, manifest):
    kube.kubectl("apply", "--field-manager=healer", "-f", "-", input=json.dumps(manifest))


def server_side(kube, manifest):
    kube.apply(manifest, "healer", force=True)


@contextmanager
def healing(kube, apply, manifest):
    stop, failures = threading.Event(), []

    def run():
        while not stop.wait(0.4):
            try:
                apply(kube, manifest)
            except Exception as error:
                failures.append(error)

    apply(kube, manifest)
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert failures == []


def hold_as_applied(rig, apply, kind="Deployment", replicas=4, **spec):
    apply(rig.kube, rig.kube.manifest(kind, replicas=replicas, **spec))
    rig.kube.wait_ready(kind, "web", replicas)
    rig.hold("1,100%", kind)
    return rig.kube.manifest(kind, replicas=replicas, image=V2, **spec)


@pytest.mark.parametrize(
    ("kind", "apply"),
    [("Deployment", client_side), ("Deployment", server_side), ("StatefulSet", server_side)],
)
def test_a_loop_whose_manifest_has_no_strategy_never_disturbs_a_release(rig, kube, kind, apply):
    manifest = hold_as_applied(rig, apply, kind, 2)
    with Observer(kube, kind, floor=1) as observer, healing(kube, apply, manifest):
        release = rig.opened_after()
        finish(rig, release, observer, V2, 2)
    assert ("drift" in rig.actions(release), Release.objects.count()) == (False, 1)


@pytest.mark.parametrize("apply", [client_side, server_side])
def test_a_loop_whose_manifest_has_a_strategy_never_disturbs_a_release(rig, kube, apply):
    manifest = hold_as_applied(rig, apply, **STRATEGY)
    with (
        Observer(kube, "Deployment", floor=3) as observer,
        strategies_seen(kube) as strategies,
        healing(kube, apply, manifest),
    ):
        release = rig.opened_after()
        finish(rig, release, observer, V2, 4)
    assert ("drift" in rig.actions(release), strategies) == (False, [rolling(2, 1)])


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_an_owners_min_ready_seconds_stands_and_the_gate_still_waits_for_the_plans(rig, kube, kind):
    server_side(kube, kube.manifest(kind, replicas=2, minReadySeconds=1))
    kube.wait_ready(kind, "web", 2)
    rig.hold({"batches": [1, "100%"], "minReadySeconds": 4}, kind)
    manifest = kube.manifest(kind, replicas=2, image=V2, minReadySeconds=1)
    server_side(kube, manifest)
    release = rig.opened_after()
    rig.approve(release, 1)
    rig.until(lambda: kube.images()[V2])
    rig.step()
    with healing(kube, server_side, manifest):
        rig.gate(release, 2)
    assert release.offered_at - release.batches.first().opened_at > timedelta(seconds=3)
    assert rig.actions(release).count("drift") == (kind != "Deployment")  # which never gets ours
    assert kube.get(plural(kind), "web")["spec"]["minReadySeconds"] == 1


@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet"])
def test_a_manifest_that_keeps_lifting_the_hold_is_left_to_win(rig, kube, kind):
    manifest = hold_as_applied(rig, server_side, kind, 1, **UNHOLD[kind])
    manifest["spec"]["template"] = kube.manifest(kind, replicas=1)["spec"]["template"]
    with Observer(kube, kind, floor=1), healing(kube, server_side, manifest):
        rig.until(lambda: notice() == "contested")
        rig.settle()
    assert (held(), Claim.objects.count()) == (False, 3)
    assert AuditEvent.objects.filter(action="bypassed", summary__contains="healer").count() == 3
