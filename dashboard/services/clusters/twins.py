"""Link twins: connections that lead to the same real cluster.

Twins share a `Cluster.site`. Each namespace has one owner, so it cannot be given out through two
twins. If that happened before they were known to be twins, `access.owner_of` returns the earlier
owner.
"""

from collections.abc import Collection, Iterable
from uuid import uuid4

from django.db import transaction
from django.db.models import Max, Q, QuerySet

from dashboard.models import Cluster, Namespace, Workload
from dashboard.services.audit import audit_log
from dashboard.services.common import access, bus
from dashboard.services.common.access import CONTROLLER, Actor


def of(cluster: Cluster) -> QuerySet[Cluster]:
    site = Cluster.objects.filter(pk=cluster.pk).values("site")
    return Cluster.objects.filter(site__in=site).exclude(pk=cluster.pk)


def link(actor: Actor, cluster: Cluster, others: Iterable[int]) -> None:
    """Record that these connections are twins. The caller holds `access.lock_accounts`."""
    new = Cluster.objects.filter(pk__in=others).exclude(pk=cluster.pk).exclude(pk__in=of(cluster))
    if not (names := ", ".join(each.name for each in new)):
        return
    joined = Cluster.objects.filter(Q(pk=cluster.pk) | Q(pk__in=new))
    Cluster.objects.filter(Q(pk__in=joined) | Q(site__in=joined.values("site"))).update(
        site=uuid4()
    )
    summary = f"Cluster {cluster} was found to be the same cluster as {names}"
    audit_log.record(actor, "cluster_changed", summary)
    for each in [cluster, *of(cluster)]:
        for row, first in overruled(each):
            summary = (
                f"Environment {row.environment} cannot use {_shared(row, first)} of {each}: "
                f"another environment was there first, through the connection {first.cluster}"
            )
            audit_log.record(actor, "namespace_taken", summary, team=row.environment.team)
            bus.announce(row.environment.team_id)


def unlink(cluster: Cluster) -> None:
    Cluster.including_removed.filter(pk=cluster.pk).update(site=None)


def discover(cluster: Cluster, uids: Collection[str] | None = None) -> bool:
    """Link the connections that have mirrored any of these UIDs (by default, this cluster's)."""
    seen = Workload.objects.filter(gone_at=None)
    unlinked = Cluster.objects.exclude(pk=cluster.pk).exclude(pk__in=of(cluster))
    wanted = seen.filter(cluster=cluster).values("uid") if uids is None else uids
    shared = seen.filter(cluster__in=unlinked, uid__in=wanted)
    if found := set(shared.values_list("cluster", flat=True)):
        with transaction.atomic():
            access.lock_accounts()
            link(CONTROLLER, cluster, found)
    return bool(found)


def overlapping(others: Iterable[Cluster], namespace: str) -> QuerySet[Namespace]:
    """The rows of these connections that overlap the namespace, by its name or through "all"."""
    rows = Namespace.objects.filter(cluster__in=others)
    if namespace != Namespace.ALL:
        rows = rows.filter(name__in=[namespace, Namespace.ALL])
    return rows.select_related("cluster", "environment__team").order_by("rank", "cluster")


def overruled(cluster: Cluster) -> list[tuple[Namespace, Namespace]]:
    """Each namespace row of this connection that a twin's row overrides, with the twin's row."""
    others, found = list(of(cluster)), []
    for row in cluster.namespaces.select_related("environment__team") if others else ():
        for rival in overlapping(others, row.name):
            name = rival.name if row.name == Namespace.ALL else row.name
            if access.owner_row(cluster.pk, name) == rival:
                found.append((row, rival))
    return found


def explain(row: Namespace, first: Namespace) -> str:
    """Describe an overlap. Show it only to operators, because it names the other team."""
    return (
        f"Environment {row.environment} of team {row.environment.team} cannot use "
        f"{_shared(row, first)}: {first.cluster} is the same cluster, and environment "
        f"{first.environment} of team {first.environment.team} was there first. "
        "Change the namespaces of one of the two. "
        "Taking a namespace from the later environment lifts its holds there"
    )


def next_rank() -> int:
    return int(Namespace.objects.aggregate(last=Max("rank", default=0))["last"]) + 1


def _shared(row: Namespace, other: Namespace) -> str:
    named = {row.name, other.name} - {Namespace.ALL}
    return f"namespace {named.pop()}" if named else "the namespaces that it has only through *"
