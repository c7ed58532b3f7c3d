"""Whether the template that a workload's owner applied last has been rolled back.

A rollback puts the stable template in the spec. If the owner then applies the stable template too,
the spec looks the same. So this looks for other traces of a later apply. Without one the failure
counts, because a job must not pass on a change that runs nowhere.
"""

from collections.abc import Iterable
from datetime import datetime

from django.db.models import Max, QuerySet

from dashboard.engine.values import State
from dashboard.kube import ownership
from dashboard.kube.resources import Json, dig
from dashboard.kube.workloads.base import Kind
from dashboard.models import EmergencyKind, Release, TemplateChange

_HELM_RELEASE = "meta.helm.sh/release-name"
_OUR_WRITES = (TemplateChange.Cause.RESTORED, TemplateChange.Cause.RELEASE)


def last_undone(releases: QuerySet[Release], spec: str) -> tuple[Release, Release] | None:
    """The release of the owner's last change, and the release that took it out of the spec.

    They are the same release, unless an emergency reverted it. `releases` are the workload's.
    """
    applied = releases.filter(origin=Release.Origin.OUTSIDE).first()
    if applied is None or applied.digest == spec:
        return None
    later = releases.filter(pk__gt=applied.pk, state=State.SUCCEEDED, change=applied.change)
    if success := later.exclude(origin=Release.Origin.RESTART).first():
        return (applied, success) if success.emergency == EmergencyKind.REVERT else None
    detached = applied.state == State.ABANDONED and applied.cause_code == "detached"
    return (applied, applied) if applied.rejects_template or detached else None


def any_after(release: Release, times: Iterable[datetime]) -> bool:
    """Whether one of these applies came after this release had put the old template back."""
    ours = TemplateChange.objects.filter(
        workload_uid=release.workload_uid, cause__in=_OUR_WRITES, at__gte=release.created_at
    ).exclude(cause=TemplateChange.Cause.RELEASE, release__rolling_back=True)
    if release.ended_at:
        ours = ours.filter(at__lte=release.ended_at)
    restored = ours.aggregate(at=Max("at"))["at"] or release.ended_at
    # The cluster's times are in whole seconds.
    return restored is not None and any(
        time > release.created_at and time >= restored.replace(microsecond=0) for time in times
    )


def apply_times(kind: Kind, obj: Json, neighbours: Iterable[Json]) -> list[datetime]:
    """An apply leaves its time only on what it changes. But Helm applies a whole chart at once."""
    owners = ownership.managers_of(obj, "spec.template")
    if kind.optional:
        # Helm's client-side apply does not correct a custom resource that others have changed.
        appliers = ownership.managers_of(obj, "spec.template", "Apply")
        owners = [owner for owner in owners if "helm" not in owner or owner in appliers]
    chart = _chart(obj)
    written = [(obj, owners)]
    helm = [owner for owner in owners if "helm" in owner]
    written += [(other, helm) for other in neighbours if chart and _chart(other) == chart]
    return [
        datetime.fromisoformat(entry["time"])
        for each, managers in written
        for entry in ownership.entries(each)
        if entry["manager"] in managers and entry.get("time") and not entry.get("subresource")
    ]


def _chart(obj: Json) -> tuple[str, str] | None:
    name = dig(obj, "metadata.annotations", {}).get(_HELM_RELEASE)
    return (obj["metadata"]["namespace"], name) if name else None
