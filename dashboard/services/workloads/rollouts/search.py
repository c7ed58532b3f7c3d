"""Find the selected workloads in their clusters.

The mirror is of no use here: right after an apply, it still has the earlier template.
"""

from dataclasses import dataclass
from functools import cache

from dashboard.kube import errors, selectors
from dashboard.kube.client import Client
from dashboard.kube.resources import Json, dig
from dashboard.kube.workloads import KINDS
from dashboard.kube.workloads.base import Kind
from dashboard.models import Environment, Namespace, Workload
from dashboard.services.clusters import clusters
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, NotFound
from dashboard.services.common.names import check_namespace, check_workload_name


@dataclass(frozen=True)
class Selection:
    """A blank field selects everything."""

    cluster: str = ""
    environment: str = ""
    namespace: str = ""
    kind: str = ""
    name: str = ""
    selector: str = ""

    def __str__(self) -> str:
        parts = {
            "named": self.name,
            "with": self.selector,
            "in namespace": self.namespace,
            "in environment": self.environment,
            "on": self.cluster,
        }
        given = (f"{word} {value}" for word, value in parts.items() if value)
        return " ".join([self.kind or "workload", *given])


@dataclass(frozen=True)
class Place:
    """A workload by name. Unlike its UID, this stays the same if a deploy recreates it."""

    environment: Environment
    namespace: str
    kind: str
    name: str

    @staticmethod
    def of(environment: Environment, workload: Workload) -> "Place":
        return Place(environment, workload.namespace, workload.kind, workload.name)

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name} on {self.environment.cluster}"


def check(selection: Selection) -> None:
    if selection.namespace:
        check_namespace(selection.namespace)
    if selection.name:
        check_workload_name(selection.name)
    try:
        _selector(selection)
    except ValueError as error:
        raise BadInput("selector", str(error)) from None


def environments(actor: Actor, selection: Selection) -> list[Environment]:
    """The actor's environments that can have selected workloads. There is at least one."""
    found = list(access.environments(actor))
    for noun, wanted in (("cluster", selection.cluster), ("environment", selection.environment)):
        names = {each: each.cluster.name if noun == "cluster" else each.name for each in found}
        found = [each for each in found if wanted in ("", names[each])]
        if wanted and not found:
            known = ", ".join(sorted(set(names.values()))) or "none"
            raise NotFound(noun, f"Your teams have no {noun} '{wanted}'. They have: {known}")
    if namespace := selection.namespace:
        found = [each for each in found if access.owner_of(each.cluster_id, namespace) == each]
    if not found:
        raise NotFound("namespace", f"Your teams have no {selection}")
    return found


def read(environment: Environment, selection: Selection) -> dict[Place, Json]:
    """The environment's selected workloads, as the cluster has them now."""
    client = clusters.client_for(environment.cluster)
    names = [row.name for row in environment.namespaces.all()]
    everywhere = [""] if Namespace.ALL in names else names
    is_own = cache(lambda name: access.owner_of(environment.cluster_id, name) == environment)
    return {
        Place(environment, obj["metadata"]["namespace"], kind.name, obj["metadata"]["name"]): obj
        for namespace in ([selection.namespace] if selection.namespace else everywhere)
        for kind in KINDS.values()
        if selection.kind in ("", kind.name)
        for obj in _listed(client, environment, kind, namespace, selection)
        if selects(selection, obj["metadata"]["name"], dig(obj, "metadata.labels", {}))
        and not dig(obj, "metadata.deletionTimestamp")
        and is_own(obj["metadata"]["namespace"])
    }


def require_one_place(selection: Selection, places: list[Place]) -> None:
    """A job has deployed to one cluster. Trouble in another must not fail it."""
    if not places:
        raise BadInput("no_workloads", f"Your teams have no {selection}")
    found = {
        (f"namespace {each.namespace} on " if selection.name else "")
        + str(each.environment.cluster)
        for each in places
    }
    if len(found) > 1:
        raise BadInput(
            "ambiguous",
            f"There is a {selection} in more than one place: {', '.join(sorted(found))}. Name the "
            "namespace, the cluster or the environment",
        )


def selects(selection: Selection, name: str, labels: Json) -> bool:
    return selection.name in ("", name) and selectors.matches(_selector(selection), labels)


def _selector(selection: Selection) -> Json:
    return selectors.parse(selection.selector) if selection.selector else {}


def _listed(
    client: Client, environment: Environment, kind: Kind, namespace: str, selection: Selection
) -> list[Json]:
    try:
        if namespace and selection.name:
            return [*filter(None, [client.find(kind.resource, namespace, selection.name)])]
        return client.list(kind.resource, namespace, selectors.as_text(_selector(selection)))
    except (errors.Missing, errors.Denied) as error:
        # Nobody grants access to a kind that they do not use.
        known = Workload.objects.filter(cluster=environment.cluster, kind=kind.name, gone_at=None)
        in_use = (known.filter(namespace=namespace) if namespace else known).exists()
        if not kind.optional or (in_use and isinstance(error, errors.Denied)):
            raise
        return []
