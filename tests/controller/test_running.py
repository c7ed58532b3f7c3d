"""What each workload is recorded to run, beside its pods."""

from collections import Counter

import pytest

from dashboard.controller.watcher import Watcher, pod_counts
from dashboard.kube.client import Client
from dashboard.models import Workload
from dashboard.services.releases import decisions
from tests.support.cluster import image_of, is_ready
from tests.support.holding import KINDS, deploy
from tests.support.kinds import STRICT, set_unready
from tests.support.rig import CRASH, SLOW, V1, V2, rolling
from tests.support.waiting import wait_for

SET_IMAGE = '[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"app:v2"}]'


def recorded():
    versions = Workload.objects.filter(name="web").values_list("running", flat=True).first() or []
    return [(each["images"]["app"], each["pods"], each["ready"]) for each in versions]


def shows(*versions):
    def check():
        assert recorded() == list(versions)
        return True

    return check


@pytest.fixture
def watching(transactional_db, monkeypatch):
    monkeypatch.setattr(pod_counts, "PAUSE_SECONDS", 0.1)
    with Watcher():
        yield


@pytest.mark.parametrize("kind", KINDS)
def test_passes_count_the_pods_of_a_held_workload_through_a_release(rig, kube, kind):
    kube.workload(kind, replicas=3, **STRICT[kind])
    rig.hold("1,100%", kind)
    kube.kubectl("patch", kind, "web", "--type=json", "-p", SET_IMAGE)
    release = rig.gate(rig.opened_after(), 1)
    assert (rig.discover(kind).images, recorded()) == ({"app": V2}, [(V1, 3, 3)])

    rig.approve(release, 1)
    rig.gate(release, 2)
    old = sum(image_of(pod) == V1 and is_ready(pod) for pod in kube.pods())
    rig.until(shows((V1, old, old), (V2, 1, 1)))
    decisions.rollback(rig.releaser, release.pk)
    rig.reach(release, "rolled_back")
    rig.until(shows((V1, 3, 3)))


@pytest.mark.parametrize("kind", KINDS)
def test_the_watcher_counts_the_pods_of_a_native_rollout(watching, rig, kube, kind):
    kube.workload(kind, replicas=3, **STRICT[kind])
    wait_for(shows((V1, 3, 3)))
    deploy(kube, kind, SLOW, **STRICT[kind])
    wait_for(shows((V1, 2, 2), (SLOW, 1, 0)))
    wait_for(lambda: kube.make_ready(SLOW) == 3)
    wait_for(shows((SLOW, 3, 3)))


def test_a_count_that_waits_does_not_land_on_a_newer_status(watching, rig, kube, monkeypatch):
    kube.workload("Deployment", replicas=1, **STRICT["Deployment"])
    wait_for(shows((V1, 1, 1)))
    monkeypatch.setattr(pod_counts, "PAUSE_SECONDS", 2)
    rounds, real = [], pod_counts.PodCounter._round
    monkeypatch.setattr(pod_counts.PodCounter, "_round", lambda self: rounds.append(real(self)))
    wait_for(lambda: rounds)
    deploy(kube, "Deployment", V2, 1, **STRICT["Deployment"])
    wait_for(shows((V2, 1, 1)))
    rounds.clear()
    wait_for(lambda: rounds)
    assert recorded() == [(V2, 1, 1)]


def test_a_surging_daemonset_is_counted_although_its_status_stands_still(watching, rig, kube):
    surging = {"updateStrategy": rolling(1, 0)}
    kube.workload("DaemonSet", replicas=2, **surging)
    deploy(kube, "DaemonSet", CRASH, 2, **surging)
    wait_for(shows((V1, 2, 2), (CRASH, 1, 0)))


def test_a_workload_whose_pods_all_run_its_spec_costs_no_read(watching, rig, kube, monkeypatch):
    kube.workload("StatefulSet", replicas=2)
    wait_for(shows((V1, 2, 2)))
    reads, real = Counter(), Client.list

    def counted(client, resource, *args):
        reads[resource.plural] += 1
        return real(client, resource, *args)

    monkeypatch.setattr(Client, "list", counted)
    set_unready(kube, "web-0")
    wait_for(shows((V1, 2, 1)))
    set_unready(kube, "web-0", None)
    wait_for(shows((V1, 2, 2)))
    assert not reads


def test_the_watcher_counts_a_held_workload_that_no_worker_looks_at(
    watching, rig, kube, monkeypatch
):
    kube.workload("Deployment", replicas=2)
    rig.hold()
    deploy(kube, "Deployment", V2, 2)
    rig.gate(rig.opened_after(), 1)
    monkeypatch.setattr(pod_counts, "WAIT_FOR_PASS", pod_counts.WAIT_FOR_PASS / 100)
    kube.kubectl("scale", "deploy/web", "--replicas=3")
    wait_for(shows((V1, 3, 3)))
