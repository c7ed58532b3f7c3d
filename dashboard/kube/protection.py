"""Find out whether a hold survives the owner's next apply.

If the manifest sets the holding field, the apply lifts the hold. The admission policy that
`rolloutweb gitops keep-holds` prints prevents that, by putting the field back.
"""

from dashboard.engine.values import Reason
from dashboard.kube import control, errors, marks, ownership
from dashboard.kube.client import Client
from dashboard.kube.resources import MERGE, Json, Write, dig
from dashboard.kube.workloads.base import Kind

UNPROTECTED = "manifest_lifts_hold"
# Only ever sent in a dry run. The policy answers by changing its value.
PROBE = "rolloutweb.io/probe"
HELM = {"helm", "helm-controller"}
_REMEDIES = (
    "Remove that field from the manifest and apply that change by itself, or install the "
    "admission policy that `rolloutweb gitops keep-holds` prints"
)


def warning(client: Client, kind: Kind, obj: Json) -> Reason | None:
    if who := lifted_by(kind, obj):
        found = unprotected(kind, who)
    elif helm_may_lift(kind, obj):
        text = f"If the chart sets spec.{kind.hold_field}, its next upgrade lifts the hold"
        found = Reason("chart_may_lift_hold", f"{text} and rolls every pod. {_REMEDIES}")
    else:
        return None
    return None if policy_keeps_hold(client, kind, obj) else found


def unprotected(kind: Kind, who: str) -> Reason:
    who = ownership.tool_name(who)
    return Reason(
        UNPROTECTED,
        f"Not protected: the manifest applied by {who} sets spec.{kind.hold_field}, so the next "
        f"apply can lift the hold and roll every pod. {_REMEDIES}",
    )


def lifted_by(kind: Kind, obj: Json) -> str | None:
    """Who applies a manifest that sets the holding field to a value that lifts the hold."""
    if _applied_client_side(kind, obj):
        return "kubectl apply"
    return next(iter(_conflicting_managers(kind, obj, "Apply")), None)


def policy_keeps_hold(client: Client, kind: Kind, obj: Json) -> bool:
    """Test for the admission policy with a dry run.

    A dry run needs no permission to read policies, and respects their bindings.
    """
    probe = {"metadata": {"annotations": {PROBE: "asked"}}}
    try:
        answer = client.send(Write("PATCH", kind.resource.path_of(obj), probe, MERGE), dry_run=True)
    except (errors.Denied, errors.Rejected):
        return False
    return bool(dig(answer, "metadata.annotations", {}).get(PROBE) == "kept")


def _applied_client_side(kind: Kind, obj: Json) -> bool:
    """Whether the manifest of the last client-side apply lifts the hold.

    A null at or above the holding field removes the field. An empty chart value renders as null.
    """
    value: object = ownership.last_applied(obj)
    for key in f"spec.{kind.hold_field}".split("."):
        if not isinstance(value, dict) or key not in value:
            return False
        if (value := value[key]) is None:
            return True
    try:
        return not _holds_with(kind, value)
    except (ValueError, TypeError):
        return False


def helm_may_lift(kind: Kind, obj: Json) -> bool:
    """Whether Helm owns the holding field through a client-side apply.

    Helm then owns the server's defaults too, so we cannot tell whether the chart sets the field.
    """
    return bool(HELM & set(_conflicting_managers(kind, obj, "Update")))


def _conflicting_managers(kind: Kind, obj: Json, operation: str) -> list[str]:
    """The holding field's other owners, unless the workload's own value also holds the workload."""
    found = marks.read(obj)
    recorded = control.recorded_settings(obj, found.wrote) if found else None
    own = (recorded or {}).get(kind.hold_field, dig(obj, f"spec.{kind.hold_field}"))
    if own is not None and _holds_with(kind, own):
        return []
    return ownership.managers_of(obj, f"spec.{kind.hold_field}", operation)


def _holds_with(kind: Kind, value: object) -> bool:
    """Whether the value holds a workload of any size.

    A partition that covers only today's pods would let a later pod get the new template.
    """
    for key in reversed(kind.hold_field.split(".")):
        value = {key: value}
    assert isinstance(value, dict)
    return kind.holds({"spec": {"replicas": 1_000_000, **value}}, {})
