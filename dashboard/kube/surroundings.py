"""What around a workload bears on releasing it: autoscalers, deploy tools, permissions, config."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace

from dashboard.engine.values import Reason
from dashboard.kube import ownership, protection, templates
from dashboard.kube.client import Client
from dashboard.kube.errors import Denied
from dashboard.kube.resources import AUTOSCALERS, CONFIG_MAPS, PODS, Json, Resource, dig
from dashboard.kube.workloads.base import Kind
from dashboard.plans.plan import Plan

GONE = "gone"
POD_STATUS = replace(PODS, plural="pods/status")
_TOOLS = {
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "argocd.argoproj.io/instance": "Argo CD",
    "kustomize.toolkit.fluxcd.io/name": "Flux",
    "helm.toolkit.fluxcd.io/name": "Flux",
    "meta.helm.sh/release-name": "Helm",
}
_MANAGERS = {
    "argocd-controller": "Argo CD",
    "argocd-application-controller": "Argo CD",
    "kustomize-controller": "Flux",
    "helm-controller": "Flux",
}


def autoscaler(client: Client, kind: Kind, obj: Json) -> str | None:
    """The name of the HorizontalPodAutoscaler that owns the workload's size."""
    for scaler in client.list(AUTOSCALERS, obj["metadata"]["namespace"]):
        target = scaler["spec"]["scaleTargetRef"]
        if (target["kind"], target["name"]) == (kind.name, obj["metadata"]["name"]):
            return str(scaler["metadata"]["name"])
    return None


def deploy_tool(obj: Json) -> str | None:
    managers = (_MANAGERS.get(entry["manager"]) for entry in ownership.entries(obj))
    keys = dig(obj, "metadata.annotations", {}) | dig(obj, "metadata.labels", {})
    return next(filter(None, managers), None) or next(
        (tool for key, tool in _TOOLS.items() if key in keys), None
    )


def provenance(obj: Json) -> tuple[str, str]:
    """The commit and its author, as the pipeline annotated them."""
    notes = dig(obj, "metadata.annotations", {}) | dig(
        obj, "spec.template.metadata.annotations", {}
    )
    # PostgreSQL can neither store a NUL nor search for one.
    commit, author = (
        notes.get(f"rolloutweb.io/{key}", "")[:200].replace("\0", "\N{REPLACEMENT CHARACTER}")
        for key in ("commit", "author")
    )
    return commit, author


def missing_permissions(
    client: Client, obj: Json, needs: Iterable[tuple[str, Resource]]
) -> list[str]:
    namespace = obj["metadata"]["namespace"]
    return [
        f"{verb} {resource.plural}"
        for verb, resource in needs
        if not client.can(verb, resource, namespace)
    ]


def needs_to_write(kind: Kind) -> list[tuple[str, Resource]]:
    return [("patch", kind.resource), ("patch", PODS), *kind.permissions]


def needs_to_release(kind: Kind, plan: Plan) -> list[tuple[str, Resource]]:
    needs = needs_to_write(kind)
    if plan.lifecycle.pre_delete and plan.lifecycle.pre_delete.mark_not_ready:
        needs.append(("patch", POD_STATUS))
    return needs


def config_fingerprints(client: Client, obj: Json, template: Json) -> dict[str, str]:
    """A digest of each ConfigMap that the template reads; empty where we may not look."""
    found = {}
    for name in sorted(templates.config_maps(template)):
        try:
            config = client.find(CONFIG_MAPS, obj["metadata"]["namespace"], name)
        except Denied:
            found[name] = ""
            continue
        data = config and json.dumps([config.get("data"), config.get("binaryData")], sort_keys=True)
        found[name] = hashlib.sha256(data.encode()).hexdigest()[:16] if data else GONE
    return found


def warnings(
    client: Client, kind: Kind, obj: Json, *, held: bool, then: dict[str, str], now: dict[str, str]
) -> list[Reason]:
    """`then` and `now` are the ConfigMaps' fingerprints at the release's start and at present."""
    lacking = missing_permissions(client, obj, [("watch", kind.resource), ("watch", PODS)])
    found = [lifts] if held and (lifts := protection.warning(client, kind, obj)) else []
    try:
        if scaler := autoscaler(client, kind, obj):
            text = f"The autoscaler {scaler} sets this workload's size; batches follow it"
            found.append(Reason("autoscaler", text))
    except Denied:
        lacking.append(f"list {AUTOSCALERS.plural}")
    if tool := deploy_tool(obj):
        advice = (
            "Make sure it leaves the fields that Rolloutweb sets alone (see `rolloutweb gitops`)"
            if held
            else "Its next sync can undo this change. Hold the workload and deploy through it"
        )
        found.append(Reason("gitops", f"{tool} manages this workload. {advice}"))
    for name, fingerprint in now.items():
        if fingerprint == GONE:
            text = f"The ConfigMap {name} does not exist, so new pods may not start"
            found.append(Reason("config_gone", text))
        elif fingerprint and then.get(name) not in (None, "", fingerprint):
            text = f"The ConfigMap {name} has changed since the release began, and is not gated"
            found.append(Reason("config_changed", text))
    if "" in now.values():
        lacking.append(f"get {CONFIG_MAPS.plural}")
    if lacking:
        text = f"Rolloutweb may not {', '.join(lacking)} here, so it may be slow or miss a warning"
        found.append(Reason("permission", text))
    return found
