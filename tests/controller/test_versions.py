"""Templates are the same version when Kubernetes says so, whatever admission adds to them."""

import json
import re
from dataclasses import replace

import pytest

from dashboard.kube import templates
from dashboard.kube.workloads import replicasets
from dashboard.kube.workloads.deployment import Deployment
from dashboard.models import AuditEvent, Release
from dashboard.services.clusters import clusters
from dashboard.services.releases import decisions
from tests.support.cluster import image_of, plural
from tests.support.holding import KINDS, deploy, finish, notice
from tests.support.kinds import identities, set_unready
from tests.support.observer import Observer
from tests.support.rig import V1, V2, V3, auto
from tests.support.waiting import wait_for

BOTH = ("deployments", "replicasets")


def with_context(kube, kind, context):
    manifest = kube.manifest(kind, replicas=2)
    manifest["spec"]["template"]["spec"]["containers"][0] |= context
    return manifest


@pytest.mark.parametrize("resources", [BOTH, ("deployments",)])
@pytest.mark.parametrize("arrives", ["before the release", "at its gate"])
@pytest.mark.parametrize("ending", ["succeeded", "rolled_back"])
def test_a_default_from_admission_starts_only_the_batchs_pods(
    rig, kube, resources, arrives, ending
):
    kube.workload("Deployment", replicas=4)
    stable = identities(kube, V1)
    with Observer(kube, "Deployment", floor=3) as observer:
        observer.allow(V2, 2)
        early = arrives == "before the release"
        release = None if early else rig.gate(rig.start(plan="1,2,100%"), 2)
        with kube.admission_default(resources):
            release = release or rig.start(plan="1,2,100%")
            rig.approve(release, 2)
            rig.gate(release, 3)
            if ending == "succeeded":
                observer.allow(V2, 4)
                rig.approve(release, 3)
            else:
                decisions.rollback(rig.releaser, release.pk)
            rig.reach(release, ending)
            kube.wait_ready("Deployment", "web", 4)
    assert len(observer.created) == (4 if ending == "succeeded" else 3)
    assert ending == "succeeded" or len(stable & identities(kube, V1)) == 3
    assert (len(kube.list("replicasets")), Release.objects.count()) == (2, 1)
    assert not AuditEvent.objects.filter(summary__contains="changed the pod template").exists()


def test_sets_are_created_once_even_if_admission_changes_only_them(rig, kube):
    kube.workload("Deployment", replicas=4)
    rig.hold("1,100%")
    with Observer(kube, "Deployment", floor=3) as observer, kube.admission_default(["replicasets"]):
        deploy(kube, "Deployment", V2, 4)
        finish(rig, rig.opened_after(), observer, V2, 4)
        rig.settle()
    assert (len(observer.created), len(kube.list("replicasets"))) == (4, 2)


@pytest.mark.parametrize("kind", KINDS)
def test_what_admission_adds_to_a_holds_own_write_opens_no_release(rig, kube, kind):
    kube.workload(kind, replicas=2)
    rig.discover(kind)
    with (
        Observer(kube, kind, floor=1) as observer,
        kube.admission_default([plural(kind), "replicasets"]),
    ):
        rig.hold("1,100%", kind)
        rig.settle()
        rig.discover(kind)
        assert "annotations" in kube.get(plural(kind), "web")["spec"]["template"]["metadata"]
        observer.sync()
        assert (Release.objects.count(), observer.created) == (0, [])
        assert not any("changed the pod template" in row for row in rig.history())

        deploy(kube, kind, V2, 2)
        release = rig.opened_after()
        observer.allow(V2, 1)
        rig.approve(release, 1)
        decisions.rollback(rig.releaser, rig.gate(release, 2).pk)
        rig.reach(release, "rolled_back")
        rig.settle()
    assert (Release.objects.count(), kube.images()) == (1, {V1: 2})
    assert len(observer.created) <= 2


@pytest.mark.parametrize("kind", KINDS)
def test_a_manifest_that_admission_has_begun_to_add_to_is_still_its_version(rig, kube, kind):
    kube.workload(kind, replicas=3)
    release = rig.gate(rig.start(plan="1,100%", kind=kind), 2)
    rig.settle()
    with (
        Observer(kube, kind, floor=2) as observer,
        kube.admission_default([plural(kind), "replicasets"]),
    ):
        deploy(kube, kind, V2)
        rig.settle()
        rig.gate(release, 2)
        observer.sync()
        assert observer.created == []

        deploy(kube, kind, V1)
        assert rig.reach(release, "rolled_back").reason_code == "reverted"
        kube.wait_ready(kind, "web", 3)
    assert (Release.objects.count(), kube.images()) == (1, {V1: 3})


@pytest.mark.parametrize("kind", KINDS)
def test_a_superseded_version_can_return_with_what_admission_has_added(rig, kube, kind):
    kube.workload(kind, replicas=3)
    first = rig.gate(rig.start(plan="1,100%", kind=kind), 2)
    rig.settle()
    with (
        Observer(kube, kind, floor=2) as observer,
        kube.admission_default([plural(kind), "replicasets"]),
    ):
        deploy(kube, kind, V3)
        second = rig.gate(rig.opened_after(first), 1)
        deploy(kube, kind, V2)
        finish(rig, rig.opened_after(second), observer, V2, 3)
        released = identities(kube, V2)
        kube.wait_ready(kind, "web", 3)
    assert (Release.objects.count(), identities(kube, V2)) == (3, released)


def test_under_a_hold_the_same_manifest_opens_no_release_but_an_added_field_does(rig, kube):
    kube.workload("Deployment", replicas=2)
    rig.hold("1,100%")
    rig.settle()
    with Observer(kube, "Deployment", floor=2) as observer, kube.admission_default():
        deploy(kube, "Deployment", V1, 2)
        rig.settle()
        assert Release.objects.count() == 0
        kube.apply(with_context(kube, "Deployment", {"args": ["--verbose"]}), "owner")
        rig.gate(rig.opened_after(), 1)
    assert observer.created == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_rolled_back_manifest_stays_rejected_when_admission_begins_to_add_to_it(rig, kube, kind):
    kube.workload(kind, replicas=3)
    rig.hold("1,100%", kind=kind)
    deploy(kube, kind, V2)
    release = rig.gate(rig.opened_after(), 1)
    decisions.rollback(rig.releaser, release.pk)
    rig.reach(release, "rolled_back")
    rig.settle()
    with kube.admission_default([plural(kind), "replicasets"]):
        deploy(kube, kind, V2)
        rig.until(lambda: notice() == "rejected" or Release.objects.count() > 1)
        rig.settle()
    assert (Release.objects.count(), kube.images()) == (1, {V1: 3})


def fail_stable_pods(kube, count):
    """Kruise updates unready pods first, so these go before the canaries."""
    for pod in [pod for pod in kube.pods() if image_of(pod) == V1][:count]:
        set_unready(kube, pod["metadata"]["name"])


def test_canaries_that_kruise_takes_for_old_still_count_towards_the_next_batch(rig, kube):
    kube.workload("CloneSet", replicas=10)
    release = rig.gate(rig.start(plan="2,3,100%", kind="CloneSet"), 2)
    rig.settle()
    with kube.admission_default(["clonesets"]):
        deploy(kube, "CloneSet", V2, 10)
        rig.settle()
        fail_stable_pods(kube, 2)
        with Observer(kube, "CloneSet", floor=7) as observer:
            observer.allow(V2, 3)
            rig.approve(release, 2)
            rig.gate(release, 3)
    assert (kube.images(), len(observer.created)) == ({V1: 7, V2: 3}, 1)


def test_a_held_cloneset_grows_with_the_released_version_after_admission_has_added(rig, kube):
    kube.workload("CloneSet", replicas=3)
    rig.hold({"batches": [{"replicas": 2}, {"replicas": "100%"}]}, kind="CloneSet")
    deploy(kube, "CloneSet", V2)
    release = rig.gate(rig.opened_after(), 1)
    rig.approve(release, 1)
    rig.gate(release, 2)
    rig.settle()
    with kube.admission_default(["clonesets"]):
        deploy(kube, "CloneSet", V2)
        rig.settle()
        fail_stable_pods(kube, 1)
        kube.make_unkind(start="1")
        rig.approve(release, 2)
        rig.reach(release, "succeeded")
        kube.patch("clonesets", "web/scale", {"spec": {"replicas": 4}})
        wait_for(lambda: len(kube.pods()) == 4)
    assert kube.images() == {V2: 4}


@pytest.mark.parametrize("kind", KINDS)
def test_an_empty_security_context_is_a_version_of_its_own(rig, kube, kind):
    for context in ({"securityContext": {}}, {}):
        pods = identities(kube, V1)
        kube.kubectl("replace" if pods else "create", "-f", "-", input=_text(kube, kind, context))
        wait_for(lambda pods=pods: not pods & identities(kube, V1))
        kube.wait_ready(kind, "web", 2)
    with Observer(kube, kind, floor=1) as observer:
        rig.hold("100%", kind)
        rig.settle()
        observer.sync()
        assert observer.created == []
        template = with_context(kube, kind, {"securityContext": {}})["spec"]["template"]
        kube.patch(plural(kind), "web", {"spec": {"template": template}})
        rig.approve(release := rig.opened_after(), 1)
        rig.reach(release, "succeeded")
    assert len(observer.created) == 2
    assert [pod["spec"]["containers"][0]["securityContext"] for pod in kube.pods()] == [{}, {}]


def _text(kube, kind, context):
    return json.dumps(with_context(kube, kind, context))


@pytest.mark.parametrize(
    ("container", "pod", "same"),
    [
        ({"resources": {}}, {}, True),
        ({"resources": {"limits": {}}, "env": []}, {"nodeSelector": {}}, True),
        ({}, {"securityContext": {}, "tolerations": []}, True),
        ({"securityContext": {}}, {}, False),
        ({"securityContext": {"capabilities": {}}}, {}, False),
        ({"lifecycle": {}}, {}, False),
        ({}, {"affinity": {}}, False),
        ({}, {"dnsConfig": {}}, False),
    ],
)
def test_a_digest_of_a_template_as_typed_agrees_with_the_api_server(kube, container, pod, same):
    plain, typed = (with_context(kube, "Deployment", each) for each in ({}, container))
    typed["spec"]["template"]["spec"] |= pod
    path = f"{kube.path('deployments')}?dryRun=All"
    stored = [kube.api.request("POST", path, each)["spec"]["template"] for each in (plain, typed)]
    assert (stored[0] == stored[1]) == same
    for one, other in (stored, [each["spec"]["template"] for each in (plain, typed)]):
        assert (templates.digest(one) == templates.digest(other)) == same


@pytest.mark.parametrize("name", ["web", f"{'a' * 60}." * 3 + "b" * 58 + ".c" * 6])
def test_a_new_set_has_a_valid_name_in_kubernetes_alphabet(rig, kube, name):
    manifest = kube.manifest("Deployment", replicas=1)
    kube.apply(manifest | {"metadata": {"name": name}}, "owner")
    kube.wait_ready("Deployment", name, 1)
    rig.reach(rig.start(plan=auto("100%"), name=name), "succeeded")
    [active] = [each["metadata"] for each in kube.list("replicasets") if each["spec"]["replicas"]]
    stem, _, suffix = active["name"].rpartition("-")
    assert re.fullmatch("[bcdfghjklmnpqrstvwxz2456789]{10}", suffix)
    assert (name.startswith(stem), active["labels"]["pod-template-hash"]) == (True, suffix)


def test_sets_that_someone_keeps_rewriting_are_created_three_times_at_most(rig, kube):
    kube.workload("Deployment", replicas=2)
    obj = kube.get("deployments", "web")
    release = rig.start(plan={"batches": [1, "100%"], "deadline": 2})
    snapshot = Deployment().observe(clusters.client_for(rig.environment.cluster), obj)
    side = replicasets.Side(release.template, release.digest, {}, [])
    for attempt in range(3):
        [write] = replicasets.resize(snapshot, side, 0, 0, aside=False)
        write.body["spec"]["template"]["spec"]["containers"][0]["image"] = f"other:{attempt}"
        created = replicasets.revision_of(kube.create(write.body))
        snapshot = replace(snapshot, revisions=[*snapshot.revisions, created])
    assert rig.reach(release, "halted").reason_code == "replica_sets"
    assert (len(kube.list("replicasets")), kube.images()) == (4, {V1: 2})
