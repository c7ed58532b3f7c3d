"""What people are warned of in the preview, beside the button and when they place a hold."""

import json

import pytest

from dashboard.models import Release
from dashboard.services.releases import releases
from dashboard.services.releases.proposals import Request
from tests.support.holding import KINDS, UNHOLD, notice
from tests.support.rig import V2


def preview(rig):
    proposal = releases.preview(rig.releaser, Request(rig.target(), "1,100%", {"app": V2}))
    return {warning.code: warning.text for warning in proposal.warnings}


def beside_the_button(rig):
    Release.objects.update(warned_at=None)
    rig.until(lambda: Release.objects.get().warned_at)
    return {warning["code"]: warning["text"] for warning in Release.objects.get().warnings}


def configured(kube, image="app:v1"):
    manifest = kube.manifest("Deployment", replicas=1, image=image)
    container = manifest["spec"]["template"]["spec"]["containers"][0]
    container["envFrom"] = [{"configMapRef": {"name": "settings"}}]
    return manifest


def test_an_autoscaler_and_a_gitops_owner_are_named(rig, kube):
    kube.workload("Deployment", replicas=2)
    assert preview(rig) == {}
    kube.kubectl("autoscale", "deploy/web", "--name=elastic", "--min=1", "--max=4")
    kube.apply(kube.manifest("Deployment", replicas=2), "kustomize-controller")
    found = preview(rig)
    assert "elastic" in found["autoscaler"]
    assert "Flux manages this workload. Its next sync can undo" in found["gitops"]
    rig.hold()
    kube.apply(kube.manifest("Deployment", replicas=2, image=V2), "kustomize-controller", True)
    rig.gate(rig.opened_after(), 1)
    found = beside_the_button(rig)
    assert (set(found), "rolloutweb gitops" in found["gitops"]) == ({"autoscaler", "gitops"}, True)


def test_a_configmap_that_changes_or_goes_during_a_release_is_named(rig, kube):
    kube.kubectl("create", "configmap", "settings", "--from-literal=colour=blue")
    kube.apply(configured(kube), "owner")
    kube.wait_ready("Deployment", "web", 1)
    rig.hold()
    kube.apply(configured(kube, V2), "owner")
    rig.opened_after()
    assert beside_the_button(rig) == {}
    kube.patch("configmaps", "settings", {"data": {"colour": "green"}})
    assert "settings has changed" in beside_the_button(rig)["config_changed"]
    kube.delete("configmaps", "settings")
    assert list(beside_the_button(rig)) == ["config_gone"]


def test_permissions_that_only_warnings_and_speed_need_are_named(rig, kube):
    kube.kubectl("create", "configmap", "settings")
    kube.apply(configured(kube), "owner")
    kube.wait_ready("Deployment", "web", 1)
    resources, verbs = ["deployments", "replicasets", "pods"], "get list create patch delete"
    rules = [{"apiGroups": ["", "apps"], "resources": resources, "verbs": verbs.split()}]
    rig.connect(kube.sandbox.limited_kubeconfig(rules, kube.namespace))
    lacking = "watch deployments, watch pods, list horizontalpodautoscalers, get configmaps"
    assert lacking in preview(rig)["permission"]


@pytest.mark.parametrize(
    ("kind", "options"), [("Deployment", ["--server-side"]), *((kind, []) for kind in KINDS)]
)
def test_a_manifest_that_would_lift_the_hold_is_named_when_it_is_placed(rig, kube, kind, options):
    manifest = kube.manifest(kind, replicas=1, **UNHOLD[kind])
    kube.kubectl("apply", *options, "-f", "-", input=json.dumps(manifest))
    kube.wait_ready(kind, "web", 1)
    warning = rig.hold(kind=kind).warnings[0]
    assert (warning.code, "applied by kubectl" in warning.text) == ("manifest_lifts_hold", True)
    rig.until(lambda: notice() == "manifest_lifts_hold")


def test_a_manifest_that_agrees_with_the_hold_causes_no_warning(rig, kube):
    kube.workload("DaemonSet", replicas=1, updateStrategy={"type": "OnDelete"})
    assert [warning.code for warning in rig.hold(kind="DaemonSet").warnings] == ["not_in_force"]
