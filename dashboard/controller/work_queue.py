"""Share a worker's threads between clusters, so that a cluster that hangs cannot take them all."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from threading import Lock

log = logging.getLogger(__name__)


class WorkQueue:
    """A quarter of the threads is reserved for clusters that have no running pass.

    A waiting workload holds no thread. The next thread to end a pass in its cluster takes it.
    """

    def __init__(self, threads: int, reconcile: Callable[[int], bool]) -> None:
        """`reconcile` makes a pass over a workload, and says whether its cluster answered."""
        self._threads = threads
        self._unreserved = threads - max(1, threads // 4)
        self._reconcile = reconcile
        self._running = Counter[int]()  # threads, by cluster
        self._waiting: dict[int, dict[int, None]] = defaultdict(dict)  # ordered sets, by cluster
        self._lock = Lock()

    def run(self, cluster: int, workload: int) -> None:
        """Make the pass on this thread, then those that wait. Or leave it to another thread."""
        with self._lock:
            if self._running[cluster] and self._running.total() >= self._unreserved:
                self._waiting[cluster][workload] = None
                return
            self._running[cluster] += 1
        current: int | None = workload
        while current is not None:
            current = self._take_next(cluster, answered=self._try_pass(current))

    def requeue(self, cluster: int, workload: int) -> bool:
        """Let a running pass ask for another. Returns False if all threads are busy.

        Celery's tasks then wait for a thread, and a workload that kept requeuing would starve them.
        """
        with self._lock:
            if has_free_thread := self._running.total() < self._threads:
                self._waiting[cluster][workload] = None
            return has_free_thread

    def _try_pass(self, workload: int) -> bool:
        try:
            return self._reconcile(workload)
        except Exception:
            log.exception("The pass over workload %s failed, and will be repeated", workload)
            return True

    def _take_next(self, cluster: int, *, answered: bool) -> int | None:
        with self._lock:
            waiting = self._waiting[cluster]
            if not answered:
                waiting.clear()  # they stay due, and the scheduler queues them again
            # A cluster's last thread stays, or nobody would take its waiting workloads.
            over_limit = self._running[cluster] > 1 and self._running.total() > self._unreserved
            if over_limit or not waiting:
                self._running[cluster] -= 1
                return None
            workload = next(iter(waiting))
            del waiting[workload]
            return workload
