"""Tell live pages that workloads have changed, once for a whole burst of events.

No pass runs for a workload without a hold or a release, so nothing else would tell them.
"""

import time
from threading import Lock

from dashboard.models import Namespace
from dashboard.services.common import bus

PAUSE_SECONDS = 1  # between two announcements; the first of a burst does not wait
NO_RELEASE = 0  # no release has this id, so the pages of single releases are not rendered again


class Announcer:
    """Collects the namespaces of one cluster in which a workload has changed."""

    def __init__(self, cluster: int) -> None:
        self._cluster = cluster
        self._namespaces: set[str] = set()
        self._lock = Lock()
        self._sent_at = float("-inf")

    def changed(self, namespace: str) -> None:
        """A blank namespace means the whole cluster."""
        with self._lock:
            self._namespaces.add(namespace)

    def flush(self) -> None:
        if not self._namespaces or time.monotonic() - self._sent_at < PAUSE_SECONDS:
            return
        with self._lock:
            namespaces, self._namespaces = self._namespaces, set()
        self._sent_at = time.monotonic()
        rows = Namespace.objects.filter(cluster=self._cluster)
        owners = dict(rows.values_list("name", "environment__team"))
        concerned = owners if "" in namespaces else namespaces
        for team in {owners.get(name, owners.get(Namespace.ALL)) for name in concerned}:
            if team is not None:
                bus.announce(team, NO_RELEASE)
