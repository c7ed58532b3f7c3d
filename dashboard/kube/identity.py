"""Tell whether two clients reach the same cluster.

Neither the address nor the certificate authority shows it: one cluster has several addresses, and
one proxy or authority serves many clusters. An object's UID does, since it is random.
"""

from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from dashboard.kube import errors
from dashboard.kube.client import Client
from dashboard.kube.resources import CONFIG_MAPS, Json, Resource
from dashboard.kube.workloads import KINDS

NAMESPACES = Resource("", "v1", "namespaces")

Sample = dict[str, str]  # by API path: the UID of that object, or of the first object in that list


def sample(client: Client, namespaces: Iterable[str]) -> Sample:
    """The UIDs that the credentials can read in these namespaces. A blank name means all."""
    paths = [NAMESPACES.path(name="kube-system")]
    for namespace in namespaces:
        if namespace:
            paths += [
                NAMESPACES.path(name=namespace),
                CONFIG_MAPS.path(namespace, "kube-root-ca.crt"),
            ]
        paths += [kind.resource.path(namespace) for kind in KINDS.values()]
    return read(client, paths)


def read(client: Client, paths: Iterable[str]) -> Sample:
    """Read UIDs. Stop as soon as the server is unreachable or is not a Kubernetes API server."""
    found = {}
    with suppress(errors.ClusterError, KeyError, TypeError, AttributeError):
        for path in paths:
            with suppress(errors.Denied, errors.Missing):
                answer = client.get(path, limit=1)
                for obj in (answer["items"] or []) if "items" in answer else [answer]:
                    found[path] = str(obj["metadata"]["uid"])
    return found


def same(one: Sample, other: Sample) -> bool | None:
    """Whether two samples come from one cluster. None if they have nothing to compare."""
    if set(one.values()) & set(other.values()):
        return True
    return False if one.keys() & other.keys() else None


def address(config: Json) -> tuple[object, ...]:
    """Where requests go, however the kubeconfig spells it."""
    cluster = config["clusters"][0]["cluster"]
    url = urlsplit(cluster["server"])
    port = url.port or (443 if url.scheme == "https" else 80)
    route = cluster.get("tls-server-name") or "", cluster.get("proxy-url") or ""
    return (url.hostname or "").rstrip("."), port, url.path.rstrip("/"), *route
