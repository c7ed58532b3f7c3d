"""Search the audit history.

Each chain is read separately, in order of time. Every query then uses one index and stops at its
limit, however long the history is and however old the page is.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from django.db.models import F, Q, QuerySet, Value
from django.db.models.functions import Concat
from django.db.models.lookups import Exact

from dashboard.kube.workloads import kind_named
from dashboard.models import AuditEvent, Team
from dashboard.services.accounts import usernames
from dashboard.services.audit.exports import in_order, past
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput
from dashboard.services.common.names import LONGER_THAN_ANY
from dashboard.services.policy import approvals

COLUMNS = (
    *("id", "at", "team", "actor", "source", "action", "cluster", "workload", "release", "batch"),
    *("summary", "comment", "data", "chain", "seq", "digest"),
)


@dataclass(frozen=True)
class Search:
    actor: str = ""
    action: str = ""
    team: str = ""
    cluster: str = ""
    workload: str = ""  # web, shop/web, deploy/web or Deployment shop/web
    release: int | None = None
    since: datetime | None = None
    until: datetime | None = None  # not included


@dataclass(frozen=True)
class Page:
    rows: list[AuditEvent]
    next: int | None  # the `before` of the page after this one


def page(actor: Actor, search: Search, before: int | None, size: int) -> Page:
    """One page of matching rows, newest first."""
    chains = _chains(actor, search)
    if before is not None:
        last = access.audit_events(actor).filter(pk=before).first()
        if last is None:
            raise BadInput("cursor", "The cursor is not one that `next` gave")
        chains = [past(rows, last.at, last.pk, backwards=True) for rows in chains]
    heads = [rows.order_by("-at", "-id")[: size + 1] for rows in chains]
    found = list(islice(heapq.merge(*heads, key=_position, reverse=True), size + 1))
    return Page(found[:size], found[size - 1].pk if len(found) > size else None)


def everything(actor: Actor, search: Search) -> Iterator[AuditEvent]:
    """All matching rows, oldest first. They are read from the database as they are needed."""
    chains = [(e for chunk in in_order(rows) for e in chunk) for rows in _chains(actor, search)]
    return iter(heapq.merge(*chains, key=_position))


def values(event: AuditEvent) -> dict[str, object]:
    return {name: getattr(event, name) for name in COLUMNS}


def _position(event: AuditEvent) -> tuple[datetime, int]:
    return event.at, event.pk


def _chains(actor: Actor, search: Search) -> list[QuerySet[AuditEvent]]:
    if search.since and search.until and search.since >= search.until:
        raise BadInput("period", "The period ends before it begins")
    chains = set(access.audit_chains(actor))
    if search.team:
        chains &= set(Team.objects.filter(name=search.team).values_list("pk", flat=True))
    rows = AuditEvent.objects.filter(_of_workload(search.workload))
    rows = rows.filter(at__gte=search.since) if search.since else rows
    rows = rows.filter(at__lt=search.until) if search.until else rows
    equal: dict[str, object] = {
        "release": search.release,
        "workload_name": search.workload.rpartition("/")[2],
        "actor": search.actor and usernames.stored(search.actor),
        "action": search.action,
        "cluster": search.cluster,
    }
    # A promotion approves every remaining gate.
    actions = approvals.ACTIONS if search.action == "approve" else [search.action]
    narrowed = [_equal(rows, equal | {"action": action}) for action in actions]
    return [each.filter(chain=chain) for chain in sorted(chains) for each in narrowed]


def _equal(rows: QuerySet[AuditEvent], values: dict[str, object]) -> QuerySet[AuditEvent]:
    given = [name for name, value in values.items() if value not in (None, "")]
    indexed = given[:2] if given[:2] == ["actor", "action"] else given[:1]
    for name in given:
        # An expression keeps SQLite, which has no statistics, from choosing a wider index.
        column = F(name) if name in indexed else Concat(name, Value(""))
        rows = rows.filter(Exact(column, values[name]))
    return rows


def _of_workload(text: str) -> Q:
    """A filter on the workload's kind and namespace, if the text gives them."""
    prefix, slash, name = text.rpartition("/")
    if (slash and not name) or len(text) >= LONGER_THAN_ANY:
        raise BadInput("workload", "Give the workload's name, as in web or shop/web")
    spelling, _, namespace = prefix.rpartition(" ")
    if spelling:
        kind = kind_named(spelling)
        return Q(workload__startswith=f"{kind.name if kind else spelling} {namespace}/")
    # The prefix can be a namespace or a kind: a namespace may be named `deploy`, for example.
    matches = Q(workload__endswith=f" {text}") if prefix else Q()
    if kind := kind_named(prefix):
        matches |= Q(workload__startswith=f"{kind.name} ")
    return matches
