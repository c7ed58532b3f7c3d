"""Read which versions an app's workloads have tried, for `engine.versions`."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from django.utils import timezone

from dashboard.engine.values import State
from dashboard.engine.versions import Attempt, Fate, Images, Version
from dashboard.kube import templates
from dashboard.models import Environment, Release, TemplateChange, Workload
from dashboard.services.common import access

DEPTH = 100  # how many of a workload's latest releases and changes are read
RELEASE_COLUMNS = (
    *("workload", "images", "previous_images", "digest", "commit", "total"),
    *("state", "reason", "rolling_back", "created_at", "ended_at"),
)
_BY_OWNER = (TemplateChange.Cause.FOUND, TemplateChange.Cause.CREATED, TemplateChange.Cause.OUTSIDE)


def counterparts(workload: Workload, environment: Environment) -> list[Workload]:
    """The workloads of the same app there. If it has been deleted, the last one that existed."""
    rows = Workload.objects.filter(cluster=environment.cluster_id, app=workload.app)
    found = list(rows.exclude(uid=workload.uid).select_related("cluster").order_by("pk"))
    namespaces = {each.namespace for each in found}
    own = {
        name for name in namespaces if access.owner_of(environment.cluster_id, name) == environment
    }
    return closest(workload, [each for each in found if each.namespace in own])


def closest(workload: Workload, of_app: Sequence[Workload]) -> list[Workload]:
    """As `counterparts`, from one environment's workloads of the app, oldest first."""
    found = [each for each in of_app if each.gone_at is None] or list(of_app[-1:])
    # A chart may give one app label to its web and its worker.
    return [
        each for each in found if (each.kind, each.name) == (workload.kind, workload.name)
    ] or found


def attempts_of(workload: Workload) -> list[Attempt]:
    """Oldest first."""
    releases = Release.objects.filter(workload=workload.pk, change=Release.Change.TEMPLATE)
    releases = releases.exclude(origin=Release.Origin.RESTART).only(*RELEASE_COLUMNS)
    changes = TemplateChange.objects.filter(workload_uid=workload.uid, cluster=workload.cluster_id)
    latest = changes.order_by("-generation", "-id")[:DEPTH]
    return attempts_from(workload, list(releases[:DEPTH]), list(latest)[::-1])


def attempts_from(
    workload: Workload, releases: Sequence[Release], changes: Sequence[TemplateChange]
) -> list[Attempt]:
    """From its template releases other than restarts, and all of its changes, oldest first."""
    bypassed = {change.release_id for change in changes if change.bypassed}
    rolled_out = {change.release_id: change.rolled_out_at for change in changes}
    found = [
        _of_release(each, rolled_out.get(each.pk)) for each in releases if each.pk not in bypassed
    ]
    for change in changes:
        is_last = change is changes[-1]
        ungated = change.bypassed or (change.cause in _BY_OWNER and not change.held)
        if ungated or (is_last and _awaits_release(change, workload, releases)):
            found.append(_of_change(change, workload, is_last=is_last))
    # The first template has no predecessor, however late it was first seen.
    found.sort(key=lambda attempt: (bool(attempt.previous_images), attempt.began_at))
    last_seen = {_key(change.images): change for change in changes if change.rolled_out_at}
    for index, each in enumerate(found):
        seen = last_seen.get(_key(each.images))
        found[index] = replace(
            each,
            commit=_own_commit(each.commit, each.digest, found[:index]),
            unready=bool(seen and seen.unready),
            idle_since=(seen.idle_since if seen else None) or workload.gone_at,
        )
    return found


def _key(images: Images) -> frozenset[tuple[str, str]]:
    return frozenset(images.items())


def version_of(release: Release, attempts: Sequence[Attempt] | None = None) -> Version:
    """`attempts` are those of the release's own workload, if the caller has read them."""
    if attempts is None:
        attempts = attempts_of(release.workload) if release.commit else []
    earlier = [each for each in attempts if each.began_at < release.created_at]
    images = templates.images(release.template)
    opened = release.batches.exclude(opened_at=None) if release.opened and release.pk else None
    return Version(
        images,
        templates.images(release.previous),
        _own_commit(release.commit, release.digest, earlier),
        not templates.same_version(
            templates.with_images(release.previous, images), release.template
        ),
        release.created_at,
        None if opened is None else opened.values_list("opened_at", flat=True).first(),
    )


def _own_commit(commit: str, digest: str, earlier: Sequence[Attempt]) -> str:
    """An annotation that an earlier change left behind says nothing about this one."""
    left_over = any(each.commit == commit and each.digest != digest for each in earlier)
    return "" if left_over else commit


def _of_release(release: Release, rolled_out_at: datetime | None) -> Attempt:
    if release.rolling_back:
        fate = Fate.ROLLED_BACK
    elif release.ended_at:
        fate = Fate.SUCCEEDED if release.state == State.SUCCEEDED else Fate.REPLACED
    else:
        fate = Fate.HALTED if release.state == State.HALTED else Fate.UNDER_WAY
    # A workload with no replicas succeeds at once. Its version counts from its first pods.
    late = rolled_out_at if fate is Fate.SUCCEEDED and not release.total else None
    return Attempt(
        release.images,
        release.previous_images,
        release.digest,
        release.created_at,
        fate,
        late or release.ended_at,
        release.commit,
        release.pk,
        release.reason,
        had_pods=bool(release.total or late),
    )


def _of_change(change: TemplateChange, workload: Workload, *, is_last: bool) -> Attempt:
    pending = Fate.UNDER_WAY if is_last and workload.gone_at is None else Fate.REPLACED
    return Attempt(
        change.images,
        change.previous_images,
        change.digest,
        change.at,
        Fate.SUCCEEDED if change.rolled_out_at else pending,
        change.rolled_out_at,
        change.commit,
    )


def _awaits_release(
    change: TemplateChange, workload: Workload, releases: Sequence[Release]
) -> bool:
    """Whether a hold has caught the change, and a pass has yet to open its release."""
    if change.cause not in _BY_OWNER or any(each.digest == change.digest for each in releases):
        return False
    return bool(workload.lease or (workload.due_at and workload.due_at <= timezone.now()))
