"""The workloads whose events wake the controller, and the wake-ups that are yet to be written."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from threading import Condition

from dashboard.kube import selectors
from dashboard.kube.resources import Json
from dashboard.models import Workload
from dashboard.services.scheduling import wakeups

_CHUNK = 500  # ids in one statement
Label = tuple[str, str] | None


@dataclass(frozen=True)
class _Entry:
    pk: int
    cluster: int
    namespace: str
    uid: str
    selector: Json


class _Index:
    """Never changed once built, so that any thread can read it."""

    def __init__(self, entries: Iterable[_Entry]) -> None:
        self.entries = {entry.pk: entry for entry in entries}
        self.uids = {(entry.cluster, entry.uid): entry.pk for entry in self.entries.values()}
        # Each entry is stored under the least used of the labels that it requires, or under None.
        self.by_label: dict[tuple[int, str, Label], list[_Entry]] = defaultdict(list)
        for entry in self.entries.values():
            labels = (entry.selector.get("matchLabels") or {}).items() or [None]
            keys = [(entry.cluster, entry.namespace, label) for label in labels]
            min((self.by_label[key] for key in keys), key=len).append(entry)


class Watchlist:
    def __init__(self) -> None:
        self._index = _Index(())
        self._pending: set[int] = set()
        self._arrived = Condition()

    def read(self) -> set[int]:
        """Catch up with the database. Returns the clusters that have a newly watched workload."""
        known = self._index.entries
        watched = set(Workload.objects.filter(watched=True).order_by().values_list("pk", flat=True))
        if watched == known.keys():
            return set()
        # A selector cannot change, so only new rows are loaded.
        ids, new = list(watched - known.keys()), []
        for start in range(0, len(ids), _CHUNK):
            rows = Workload.objects.filter(pk__in=ids[start : start + _CHUNK])
            fields = rows.values_list("pk", "cluster", "namespace", "uid", "selector")
            new += [_Entry(*row) for row in fields]
        self._index = _Index([*(known[pk] for pk in watched & known.keys()), *new])
        # Their events were dropped until this moment.
        self._wake(entry.pk for entry in new)
        return {entry.cluster for entry in new}

    def wake_workload(self, cluster: int, uid: str) -> None:
        if pk := self._index.uids.get((cluster, uid)):
            self._wake([pk])

    def wake_selecting(self, cluster: int, namespace: str, labels: Mapping[str, str]) -> None:
        by_label = self._index.by_label
        self._wake(
            entry.pk
            for label in (None, *labels.items())
            for entry in by_label.get((cluster, namespace, label), ())
            if selectors.matches(entry.selector, labels)
        )

    def wake_all(self, cluster: int, namespace: str) -> None:
        """Wake the workloads of a namespace, or of the whole cluster if `namespace` is blank."""
        self._wake(
            entry.pk
            for entry in self._index.entries.values()
            if entry.cluster == cluster and namespace in ("", entry.namespace)
        )

    def flush(self) -> None:
        """Wait a while for wake-ups, and write them. A burst of events causes one wake-up."""
        with self._arrived:
            self._arrived.wait_for(lambda: self._pending, timeout=0.5)
            ids = [self._pending.pop() for _ in range(min(len(self._pending), _CHUNK))]
        try:
            if ids:
                wakeups.wake(ids)
        except Exception:
            self._wake(ids)
            raise

    def _wake(self, ids: Iterable[int]) -> None:
        if found := set(ids):
            with self._arrived:
                self._pending |= found
                self._arrived.notify()
