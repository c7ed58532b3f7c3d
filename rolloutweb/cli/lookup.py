"""Fill in the cluster and the namespace that a command left out, when only one fits."""

from collections.abc import Iterable

from rolloutweb.cli.options import Named
from rolloutweb.cli.remote import Json, Remote
from rolloutweb.cli.terminal import BadInput, Failed


def title(row: Json) -> str:
    """A release's, hold's or workload's subject, in words."""
    what = f"{row['kind']} {row['namespace']}/{row['name']}"
    if not row["name"]:
        what = f"{row['kind'] or 'workload'}s in {row['namespace']} with {row['selector']}"
    return f"{what} on {row['cluster']}"


def missing(what: str, namespace: str | None, cluster: str | None) -> str:
    where = (f" in namespace {namespace}" if namespace else "") + (
        f" on {cluster}" if cluster else ""
    )
    return f"Your teams have no {what}{where}"


def find(
    remote: Remote, path: str, named: Named, namespace: str | None, cluster: str | None
) -> Json | None:
    rows = remote.rows(path, **named._asdict(), namespace=namespace, cluster=cluster)
    # For a moment a recreated workload is listed twice; the newer comes first.
    places: dict[str, Json] = {}
    for row in rows:
        places.setdefault(f"--cluster {row['cluster']} -n {row['namespace']}", row)
    if len(places) > 1:
        raise BadInput(f"There is more than one {named}. Add one of: {_listed(places)}")
    return next(iter(places.values()), None)


def workload(remote: Remote, named: Named, namespace: str | None, cluster: str | None) -> Json:
    if found := find(remote, "workloads/", named, namespace, cluster):
        return found
    raise BadInput(missing(str(named), namespace, cluster))


def release_id(
    remote: Remote, which: int | Named, namespace: str | None, cluster: str | None
) -> int:
    """For a workload, its newest release. That is the open release, if there is one."""
    if isinstance(which, int):
        if namespace or cluster:
            raise BadInput("Use -n and --cluster only with KIND/NAME, not with a release's ID")
        return which
    found = workload(remote, which, namespace, cluster)
    place = {key: found[key] for key in ("cluster", "namespace", "kind", "name")}
    if newest := remote.get("releases/", **place, limit=1)["results"]:
        return int(newest[0]["id"])
    raise Failed(f"{title(found)} has had no release")


def release(remote: Remote, release_id: int) -> Json:
    """The detail, with the results of any checks."""
    found = remote.get(f"releases/{release_id}/")
    checks = remote.get(f"releases/{release_id}/checks/")["checks"] if found["has_checks"] else []
    return found | {"checks": checks}


def cluster_for(
    remote: Remote, namespace: str, named: Named | None, option: str = "--cluster"
) -> str:
    """The one cluster where the user has this namespace, or else the one with this workload."""
    environments = remote.rows("environments/")
    clusters = {e["cluster"] for e in environments if {namespace, "*"} & set(e["namespaces"])}
    if len(clusters) == 1:
        return str(clusters.pop())
    if not clusters:
        raise BadInput(missing(f"namespace {namespace}", None, None))
    if named and (found := find(remote, "workloads/", named, namespace, None)):
        return str(found["cluster"])
    raise BadInput(f"Several clusters match. Give {option}, one of: {_listed(clusters)}")


def _listed(choices: Iterable[str]) -> str:
    return "; ".join(sorted(choices))
