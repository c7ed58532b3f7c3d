"""Connect a cluster from the pages or the API, renew its credentials, and check them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dashboard.kube import errors, kubeconfig, permissions
from dashboard.kube.client import Client
from dashboard.kube.resources import Json
from dashboard.models import Cluster, Namespace
from dashboard.services.accounts import users
from dashboard.services.audit import audit_log
from dashboard.services.clusters import clusters, environments, twin_detection, twins
from dashboard.services.common import access, settings_fingerprints
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, Conflict


@dataclass(frozen=True)
class ConnectionReport:
    error: str = ""
    version: str = ""
    namespaces: dict[str, permissions.Lacking] = field(default_factory=dict)
    # Other reasons why a namespace cannot have releases: it is missing, or has another owner.
    problems: dict[str, str] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        lacking = any(each.required for each in self.namespaces.values())
        return not (self.error or self.problems or lacking)


def connect(
    actor: Actor,
    name: str,
    text: str | bytes,
    context: str = "",
    *,
    team: str = "",
    namespaces: Sequence[str] = (),
) -> Cluster:
    """Connect a cluster. If a team is given, it gets an environment named after the cluster."""
    with audit_log.refusals_recorded(actor, "add clusters"):
        access.require_operator(actor, "add clusters")
    config = _read(text, context)
    matches = twin_detection.compare(name, config, namespaces)
    with users.operating(actor, "add clusters"):
        if Cluster.objects.filter(name=name).exists():
            raise Conflict("name_taken", f"There is a cluster {name} already")
        if namespaces and not team:
            raise BadInput("team", "Name the team that gets these namespaces")
        cluster = clusters.store(actor, name, config, matches)
        if team:
            environments.add(actor, team, name, name, namespaces)
    return cluster


def renew(
    actor: Actor, cluster_id: int, text: str | bytes, context: str = "", expect: str | None = None
) -> Cluster:
    """Replace a cluster's credentials, but only if the cluster accepts the new ones."""
    doing = "renew a cluster's credentials"
    with audit_log.refusals_recorded(actor, doing):
        access.require_operator(actor, doing)
        cluster, config = clusters.find(actor, cluster_id), _read(text, context)
        try:
            # Unlike /version, this path is refused to an anonymous client.
            Client(config).get("/api")
        except errors.ClusterError as error:
            message = f"The new credentials do not work, so the old ones stay. {error}"
            raise Conflict(error.code, message) from error
    same = clusters.is_same_cluster(cluster.name, config)
    matches = twin_detection.compare(cluster.name, config)
    with users.operating(actor, doing):
        cluster = clusters.find(actor, cluster_id)
        settings_fingerprints.credentials(cluster).require(expect)
        return clusters.store(
            actor, cluster.name, config, matches, simulated=cluster.simulated, same=same
        )


def check(actor: Actor, cluster_id: int) -> ConnectionReport:
    """Test the connection in each namespace that a team has, or cluster-wide if there are none."""
    cluster = clusters.find(actor, cluster_id)
    names = [row.name for row in cluster.namespaces.all()] or [Namespace.ALL]
    try:
        client = clusters.client_for(cluster)
        clusters.probe(client)
        version = str(client.get("/version").get("gitVersion", ""))
        found = permissions.lacking(client, ["" if n == Namespace.ALL else n for n in names])
        problems = clusters.missing_namespaces(client, names)
    except errors.ClusterError as error:
        return ConnectionReport(clusters.describe(error, cluster))
    except (KeyError, TypeError, AttributeError):
        return ConnectionReport(f"{cluster.server} does not answer as a Kubernetes API server does")
    problems |= {row.name: twins.explain(row, first) for row, first in twins.overruled(cluster)}
    by_name = {name or Namespace.ALL: each for name, each in found.items()}
    return ConnectionReport("", version, by_name, problems)


def _read(text: str | bytes, context: str) -> Json:
    try:
        config = kubeconfig.from_text(text, context)
        Client(config)
    except errors.BadKubeconfig as error:
        raise BadInput(error.code, str(error)) from error
    return config
