"""Twins are connections that lead to one real cluster. Each of its namespaces has one owner.

Twins share a `Cluster.site`. A namespace cannot be given out through two of them. Where that
happened before they were known as twins, `access.owner_of` lets only the earlier one count.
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
    """The caller holds `access.lock_accounts`."""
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
    """Link the connections that have mirrored one of these workloads, by default one of its own."""
    seen = Workload.objects.filter(gone_at=None)
    strangers = Cluster.objects.exclude(pk=cluster.pk).exclude(pk__in=of(cluster))
    wanted = seen.filter(cluster=cluster).values("uid") if uids is None else uids
    shared = seen.filter(cluster__in=strangers, uid__in=wanted)
    if found := set(shared.values_list("cluster", flat=True)):
        with transaction.atomic():
            access.lock_accounts()
            link(CONTROLLER, cluster, found)
    return bool(found)


def overlapping(others: Iterable[Cluster], namespace: str) -> QuerySet[Namespace]:
    """What was given out through these connections of this namespace, or of all."""
    rows = Namespace.objects.filter(cluster__in=others)
    if namespace != Namespace.ALL:
        rows = rows.filter(name__in=[namespace, Namespace.ALL])
    return rows.select_related("cluster", "environment__team").order_by("rank", "cluster")


def overruled(cluster: Cluster) -> list[tuple[Namespace, Namespace]]:
    """Each of its namespaces that does not count, or not wholly, with the twin's that does."""
    others, found = list(of(cluster)), []
    for row in cluster.namespaces.select_related("environment__team") if others else ():
        for rival in overlapping(others, row.name):
            name = rival.name if row.name == Namespace.ALL else row.name
            if access.ruling_row(cluster.pk, name) == rival:
                found.append((row, rival))
    return found


def explain(row: Namespace, first: Namespace) -> str:
    """For operators: it names the other team."""
    return (
        f"Environment {row.environment} of team {row.environment.team} cannot use "
        f"{_shared(row, first)}: {first.cluster} is the same cluster, and environment "
        f"{first.environment} of team {first.environment.team} was there first. "
        "Change the namespaces of one of the two. Taking it from the later lifts its holds there"
    )


def next_rank() -> int:
    return int(Namespace.objects.aggregate(last=Max("rank", default=0))["last"]) + 1


def _shared(row: Namespace, other: Namespace) -> str:
    named = {row.name, other.name} - {Namespace.ALL}
    return f"namespace {named.pop()}" if named else "the namespaces that it has only through *"
