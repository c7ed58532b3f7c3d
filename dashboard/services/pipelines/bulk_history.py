"""What `history` reads for one workload, read for many in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import replace

from django.db.models import F, Min, Q, Window
from django.db.models.functions import RowNumber

from dashboard.engine.versions import Attempt, Version
from dashboard.models import Batch, Environment, Namespace, Release, TemplateChange, Workload
from dashboard.services.pipelines import history


def workloads_of(
    apps: Collection[str], environments: Collection[Environment]
) -> dict[tuple[int | None, str], list[Workload]]:
    """By environment id and app, as `history.closest` takes them."""
    clusters = {each.cluster_id: each.cluster for each in environments}
    sites = {cluster.site for cluster in clusters.values() if cluster.site}
    rows = Namespace.objects.filter(Q(cluster__in=clusters) | Q(cluster__site__in=sites))
    given: dict[tuple[object, str], list[tuple[int, int, int]]] = defaultdict(list)
    columns = ("cluster__site", "name", "rank", "cluster", "environment")
    for site, name, rank, cluster, owner in rows.values_list(*columns):
        given[site or cluster, name].append((rank, cluster, owner))

    def owner_of(workload: Workload) -> int | None:
        """As `access.owner_of`: of twin connections, the first to get the namespace has it."""
        site = clusters[workload.cluster_id].site or workload.cluster_id
        covering = [*given[site, workload.namespace], *given[site, Namespace.ALL]]
        if not covering or min(covering)[1] != workload.cluster_id:
            return None
        return next(owner for _, cluster, owner in covering if cluster == workload.cluster_id)

    found = defaultdict(list)
    for workload in Workload.objects.filter(cluster__in=clusters, app__in=apps).order_by("pk"):
        found[owner_of(workload), workload.app].append(workload)
    return found


def attempts_of(workloads: Collection[Workload]) -> dict[Workload, list[Attempt]]:
    releases = Release.objects.filter(workload__in=workloads, change=Release.Change.TEMPLATE)
    releases = releases.exclude(origin=Release.Origin.RESTART).only(*history.RELEASE_COLUMNS)
    age = Window(RowNumber(), partition_by="workload", order_by="-id")
    released = defaultdict(list)
    for release in releases.annotate(age=age).filter(age__lte=history.DEPTH):
        released[release.workload_id].append(release)

    changes = TemplateChange.objects.filter(workload_uid__in={each.uid for each in workloads})
    age = Window(
        RowNumber(), partition_by=[F("workload_uid"), F("cluster")], order_by=["-generation", "-id"]
    )
    changes = changes.annotate(age=age).filter(age__lte=history.DEPTH)
    changed = defaultdict(list)
    for change in changes.order_by("generation", "id"):
        changed[change.workload_uid, change.cluster].append(change)
    return {
        each: history.attempts_from(each, released[each.pk], changed[each.uid, each.cluster_id])
        for each in workloads
    }


def versions_of(
    releases: Sequence[Release], attempts: dict[Workload, list[Attempt]]
) -> list[Version]:
    """`attempts` must have the workload of each release that names a commit."""
    batches = Batch.objects.filter(release__in=[each.pk for each in releases if each.opened])
    opened_at = dict(batches.order_by().values_list("release").annotate(first=Min("opened_at")))

    def version_of(release: Release) -> Version:
        unopened = copy(release)
        unopened.opened = 0  # or `history` would read its batches again
        version = history.version_of(unopened, attempts[release.workload] if release.commit else [])
        return replace(version, opened_at=opened_at.get(release.pk))

    return [version_of(release) for release in releases]
