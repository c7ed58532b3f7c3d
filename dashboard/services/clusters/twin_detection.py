"""Find out which stored connections lead to the same cluster as a kubeconfig. See `twins`."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from dashboard.kube import errors, identity
from dashboard.kube.client import Client
from dashboard.kube.resources import Json
from dashboard.models import Cluster, Namespace
from dashboard.services.common import vault
from dashboard.services.common.names import check_namespace

MOST_NAMESPACES = 8

Matches = dict[int, bool]  # by connection, whether it is the same cluster; absent if unknown


def compare(name: str, config: Json, namespaces: Sequence[str] = ()) -> Matches:
    """Compare new credentials with the stored connections. Call it outside any transaction.

    `namespaces` are those that will be given out through the connection called `name`.
    """
    if not Cluster.objects.exclude(name=name).exists():
        return {}
    given = Namespace.objects.filter(cluster__name=name).values_list("name", flat=True)
    return _compare(config, Cluster.objects.all(), [*namespaces, *given])


def compare_stored(cluster: Cluster, namespaces: Sequence[str]) -> Matches:
    """Compare a connection with the others through which any of these namespaces is given out."""
    rows = Namespace.objects.exclude(cluster=cluster)
    if Namespace.ALL not in namespaces:
        rows = rows.filter(name__in=[*namespaces, Namespace.ALL])
    config, others = _config(cluster), Cluster.objects.filter(pk__in=rows.values("cluster"))
    return _compare(config, others, namespaces) if config else {}


def presumed_twin(cluster: Cluster, other: Cluster, namespace: str) -> bool:
    """Connections to one address count as one cluster, unless their objects show otherwise."""
    config, theirs = _config(cluster), _config(other)
    if not (config and theirs and identity.address(config) == identity.address(theirs)):
        return False
    return _compare(config, [other], [namespace]).get(other.pk, True)


def _compare(config: Json, others: Iterable[Cluster], wanted: Sequence[str]) -> Matches:
    def ask(theirs: Json | None, places: list[str]) -> tuple[identity.Sample, bool | None]:
        ours: identity.Sample = {}
        with suppress(errors.BadKubeconfig):
            ours = identity.sample(Client(config), places)
            if ours and theirs:
                return ours, identity.same(ours, identity.read(Client(theirs), ours))
        return ours, None

    with ThreadPoolExecutor(16) as pool:
        asked = {each: pool.submit(ask, _config(each), _places(each, wanted)) for each in others}
    matches = {}
    for other, answer in asked.items():
        ours, same = answer.result()
        if same is not None:
            matches[other.pk] = same
        # If a connection does not answer, compare with the workloads that were mirrored through it.
        elif other.workloads.filter(uid__in=ours.values(), gone_at=None).exists():
            matches[other.pk] = True
    return matches


def _places(other: Cluster, wanted: Sequence[str]) -> list[str]:
    """The namespaces to sample. Shared ones come first, as credentials may be limited to a few."""
    theirs = {row.name for row in other.namespaces.all()}
    names = (theirs | set(wanted)) - {Namespace.ALL}
    for name in names:
        check_namespace(name)
    likely = sorted(names, key=lambda name: (name not in wanted, name not in theirs, name))
    return ["", *likely[:MOST_NAMESPACES]]


def _config(cluster: Cluster) -> Json | None:
    try:
        config: Json = vault.unseal(cluster.credentials)
    except vault.SealBroken:
        return None
    return config
