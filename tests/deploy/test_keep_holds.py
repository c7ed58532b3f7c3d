"""Manifests that set the holding field, with and without the printed MutatingAdmissionPolicy."""

import json
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from dashboard.kube import marks
from dashboard.kube.protection import PROBE, UNPROTECTED
from dashboard.models import Claim, Release, Workload
from dashboard.services.holds import holds
from dashboard.services.workloads import workload_status
from rolloutweb.cli import main
from rolloutweb.sandbox.api import ApiError
from tests.support.cluster import MERGE, plural
from tests.support.gitops import printed
from tests.support.helm import STRATEGIES, helm_with_chart
from tests.support.holding import KINDS, UNHOLD, finish
from tests.support.kinds import under_on_delete
from tests.support.observer import Observer
from tests.support.rig import V1, V2, V3
from tests.support.waiting import wait_for

WAYS = {"client": [], "server": ["--server-side"]}
every_kind = pytest.mark.parametrize("kind", KINDS)
either_way = pytest.mark.parametrize("way", WAYS)


@contextmanager
def policy(kube, kind, namespace=None):
    """Returns once admission follows it, in case it covers this namespace."""

    def answer():
        probe = {"metadata": {"annotations": {PROBE: "asked", marks.BYPASS: None}}}
        path = kube.path(plural(kind), "web") + "?dryRun=All"
        try:
            return kube.api.request("PATCH", path, probe, MERGE)["metadata"]["annotations"][PROBE]
        except ApiError as error:
            raise AssertionError(str(error)) from error

    objects = printed("keep-holds", "--beta", "-n", namespace or kube.namespace)
    objects[1]["spec"]["policyName"] = kube.namespace
    for obj in objects:
        kube.create(obj | {"metadata": {"name": kube.namespace}})
    try:
        wait_for(lambda: namespace or answer() == "kept")
        yield
    finally:
        for obj in objects:
            kube.delete(plural(obj["kind"]), kube.namespace)
    wait_for(lambda: answer() == "asked")


def apply(kube, kind, way, image=V1, *options, sets_field=True):
    manifest = kube.manifest(kind, replicas=2, image=image, **(UNHOLD[kind] if sets_field else {}))
    kube.kubectl("apply", *WAYS[way], *options, "-f", "-", input=json.dumps(manifest))


def replace(kube, kind, image):
    kube.kubectl("replace", "-f", "-", input=json.dumps(kube.manifest(kind, "web", 2, image)))


def stands(rig):
    return workload_status.of(rig.admin, [Workload.objects.get()])[0]


def codes(placed):
    return [warning.code for warning in placed.warnings]


def bypasses():
    return Claim.objects.filter(bypassed=True).count()


@every_kind
@either_way
def test_a_workload_is_not_protected_until_its_manifest_drops_the_field(rig, kube, kind, way):
    apply(kube, kind, way)
    kube.wait_ready(kind, "web", 2)
    placed = rig.hold("1,100%", kind)
    assert UNPROTECTED in codes(placed)
    assert not stands(rig).held
    rig.settle()
    for words in ("Not protected", "Remove that field", "gitops keep-holds"):
        assert words in stands(rig).unprotected
    assert Workload.objects.get().notice_code == UNPROTECTED
    assert sum("Not protected" in row for row in rig.history()) == 1
    assert not any("is in force" in row for row in rig.history())

    apply(kube, kind, way, sets_field=False)
    # Client-side, this apply deletes the field, which is a bypass. The hold then comes back.
    rig.until(lambda: stands(rig).held and not Workload.objects.get().notice)
    with Observer(kube, kind, floor=1):
        apply(kube, kind, way, V2, sets_field=False)
        rig.gate(rig.opened_after(), 1)
    assert stands(rig).held


@every_kind
@either_way
def test_the_policy_keeps_a_hold_and_its_release_through_such_a_manifest(rig, kube, kind, way):
    apply(kube, kind, way)
    kube.wait_ready(kind, "web", 2)
    with policy(kube, kind), Observer(kube, kind, floor=1) as observer:
        placed = rig.hold("1,100%", kind)
        assert (UNPROTECTED in codes(placed), stands(rig).held) == (False, True)
        rig.settle()
        apply(kube, kind, way, V2)
        release = rig.gate(rig.opened_after(), 1)
        observer.allow(V2, 1)
        rig.approve(release, 1)
        rig.gate(release, 2)
        apply(kube, kind, way, V2)
        observer.allow(V2, 2)
        rig.approve(release, 2)
        rig.reach(release, "succeeded")
        assert stands(rig).held
        holds.lift(rig.approver, placed.hold.pk)
        rig.until(lambda: Claim.objects.get().ended_at)
    after = kube.get(plural(kind), "web")["metadata"]
    assert not set(marks.KEYS) & set(after.get("annotations", {}))
    assert "rolloutweb" not in [entry["manager"] for entry in after["managedFields"]]
    assert (bypasses(), "drift" in rig.actions(release)) == (0, False)
    apply(kube, kind, way, V3)
    wait_for(lambda: kube.images() == {V3: 2})


@every_kind
def test_the_policy_keeps_a_hold_and_its_release_through_kubectl_replace(rig, kube, kind):
    kube.workload(kind, replicas=2)
    rig.hold("1,100%", kind)
    with policy(kube, kind), Observer(kube, kind, floor=1) as observer:
        replace(kube, kind, V2)
        release = rig.gate(rig.opened_after(), 1)
        observer.allow(V2, 1)
        rig.approve(release, 1)
        rig.gate(release, 2)
        replace(kube, kind, V2)
        observer.allow(V2, 2)
        rig.approve(release, 2)
        rig.reach(release, "succeeded")
    assert (bypasses(), Release.objects.count()) == (0, 1)


@pytest.mark.parametrize(
    ("server_side", "code"), [("true", UNPROTECTED), ("false", "chart_may_lift_hold")]
)
def test_the_policy_gates_a_helm_chart_that_sets_a_daemonsets_strategy(
    rig, kube, tmp_path, monkeypatch, server_side, code
):
    kind = "DaemonSet"
    monkeypatch.setitem(STRATEGIES, kind, UNHOLD[kind])
    helm = helm_with_chart(kube, kind, tmp_path, server_side)
    helm("install", "web", "./chart", "--set", f"image={V1}")
    kube.wait_ready(kind, "web", 2)
    assert code in codes(rig.hold("1,100%", kind))
    with policy(kube, kind), Observer(kube, kind, floor=1) as observer:
        rig.settle()
        release = None
        for image in (V2, V3):
            helm("upgrade", "web", "./chart", "--set", f"image={image}")
            release = rig.opened_after(release)
            finish(rig, release, observer, image, 2)
        assert (stands(rig).held, bypasses()) == (True, 0)


def test_once_helm_has_lifted_a_hold_it_is_reported_as_not_protected(
    rig, kube, tmp_path, monkeypatch
):
    kind = "DaemonSet"
    monkeypatch.setitem(STRATEGIES, kind, UNHOLD[kind])
    helm = helm_with_chart(kube, kind, tmp_path, "false")
    helm("install", "web", "./chart", "--set", f"image={V1}")
    kube.wait_ready(kind, "web", 2)
    rig.hold("1,100%", kind)
    helm("upgrade", "web", "./chart", "--set", f"image={V2}")
    rig.until(lambda: bypasses() and Claim.objects.filter(phase="held").exists())
    rig.settle()
    assert (stands(rig).held, Workload.objects.get().notice_code) == (False, UNPROTECTED)


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("Deployment", {"paused": None}),
        ("StatefulSet", {"updateStrategy": {"rollingUpdate": None}}),
        ("DaemonSet", {"updateStrategy": None}),
    ],
)
def test_a_null_that_removes_the_holding_field_is_reported(rig, kube, kind, spec):
    kube.kubectl("apply", "-f", "-", input=json.dumps(kube.manifest(kind, replicas=1, **spec)))
    kube.wait_ready(kind, "web", 1)
    assert UNPROTECTED in codes(rig.hold("100%", kind))


def test_the_policy_keeps_on_delete_while_a_statefulsets_failing_pod_is_replaced(rig, kube):
    kind = "StatefulSet"
    spec = {"podManagementPolicy": "Parallel", "updateStrategy": {"type": "RollingUpdate"}}
    kube.workload(kind, replicas=3, **spec)
    with policy(kube, kind), Observer(kube, kind, floor=2) as observer:
        release = under_on_delete(rig, observer)
        manifest = kube.manifest(kind, replicas=3, image=V2, **spec)
        assert kube.apply(manifest, "owner", force=True)["spec"]["updateStrategy"] == {
            "type": "OnDelete"
        }
        rig.gate(release, 2)


@either_way
def test_the_report_follows_the_policy_as_it_comes_and_goes(rig, kube, way):
    apply(kube, "DaemonSet", way)
    kube.wait_ready("DaemonSet", "web", 2)
    with policy(kube, "DaemonSet", namespace="elsewhere"):
        assert UNPROTECTED in codes(rig.hold("1,100%", "DaemonSet"))
    with policy(kube, "DaemonSet"):
        rig.until(lambda: stands(rig).held)
        rig.settle()
        apply(kube, "DaemonSet", way, V2)
        rig.gate(rig.opened_after(), 1)
    rig.until(lambda: stands(rig).unprotected)
    assert kube.images() == {V1: 2}


def test_without_the_policy_a_server_side_apply_that_is_not_forced_conflicts(rig, kube):
    apply(kube, "DaemonSet", "server")
    kube.wait_ready("DaemonSet", "web", 2)
    with policy(kube, "DaemonSet"):
        rig.hold("1,100%", "DaemonSet")
        rig.settle()
    rig.until(lambda: stands(rig).unprotected)
    with pytest.raises(AssertionError, match='conflict with "rolloutweb"'):
        apply(kube, "DaemonSet", "server", V2)


def test_a_manifest_that_gains_the_field_under_the_policy_is_gated_once_forced(rig, kube):
    apply(kube, "Deployment", "server", sets_field=False)
    kube.wait_ready("Deployment", "web", 2)
    rig.hold("1,100%")
    with policy(kube, "Deployment"), Observer(kube, "Deployment", floor=2) as observer:
        apply(kube, "Deployment", "server", V2, "--force-conflicts")
        finish(rig, rig.opened_after(), observer, V2, 2)
    rig.until(lambda: stands(rig).unprotected)


def test_the_bypass_annotation_gets_past_the_policy_once(rig, kube):
    kube.workload("Deployment", replicas=1)
    rig.hold()
    with policy(kube, "Deployment"):
        kube.kubectl("rollout", "resume", "deploy/web")
        assert kube.get("deployments", "web")["spec"]["paused"]
        kube.kubectl("annotate", "deploy/web", "rolloutweb.io/bypass=checkout is down")
        kube.kubectl("rollout", "resume", "deploy/web")
        rig.until(lambda: bypasses() and stands(rig).held)
        kube.kubectl("rollout", "resume", "deploy/web")
        assert kube.get("deployments", "web")["spec"]["paused"]
    assert any("bypassed" in row and "checkout is down" in row for row in rig.history())


@every_kind
def test_the_recovery_with_kubectl_works_under_the_policy(rig, kube, kind):
    before = kube.workload(kind, replicas=1)
    rig.hold(kind=kind)
    name = f"{plural(kind)}/web"
    with policy(kube, kind):
        kube.kubectl("annotate", name, "rolloutweb.io/bypass=recovery with kubectl")
        recovery = kube.get(plural(kind), "web")["metadata"]["annotations"][marks.ORIGINAL]
        kube.kubectl("patch", name, "--type", "merge", "-p", recovery)
    after = kube.get(plural(kind), "web")
    assert after["spec"] == before["spec"]
    assert not set(marks.KEYS) & set(after["metadata"].get("annotations", {}))


def test_the_policy_is_v1_by_default_and_a_bad_namespace_prints_nothing():
    versions = {obj["apiVersion"] for obj in printed("keep-holds")}
    assert versions == {"admissionregistration.k8s.io/v1"}
    result = CliRunner().invoke(main, ["gitops", "keep-holds", "-n", "Shop!"])
    assert (result.exit_code, result.stdout) == (2, "")
