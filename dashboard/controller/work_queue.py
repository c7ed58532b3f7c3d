"""Share a worker's threads between clusters, so that one which hangs cannot take them all."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from threading import Lock

log = logging.getLogger(__name__)


class Lanes:
    """A quarter of the threads is kept for clusters that have no pass under way.

    A workload that must wait does so without a thread: one of its cluster's takes it next.
    """

    def __init__(self, threads: int, reconcile: Callable[[int], bool]) -> None:
        self._threads = threads
        self._shared = threads - max(1, threads // 4)
        self._reconcile = reconcile
        self._running = Counter[int]()
        self._waiting: dict[int, dict[int, None]] = defaultdict(dict)  # ordered, without repeats
        self._lock = Lock()

    def run(self, cluster: int, workload: int) -> None:
        with self._lock:
            if self._running[cluster] and self._running.total() >= self._shared:
                self._waiting[cluster][workload] = None
                return
            self._running[cluster] += 1
        following: int | None = workload
        while following is not None:
            following = self._next(cluster, answered=self._attempt(following))

    def follow_with(self, cluster: int, workload: int) -> bool:
        """For a pass under way in this cluster: join its queue, unless no thread is left over.

        With none left over, messages wait outside, and must not wait for as long as this goes on.
        """
        with self._lock:
            if spare := self._running.total() < self._threads:
                self._waiting[cluster][workload] = None
            return spare

    def _attempt(self, workload: int) -> bool:
        try:
            return self._reconcile(workload)
        except Exception:
            log.exception("The pass over workload %s failed, and will be repeated", workload)
            return True

    def _next(self, cluster: int, *, answered: bool) -> int | None:
        with self._lock:
            waiting = self._waiting[cluster]
            if not answered:
                waiting.clear()  # they stay due, and the sweep sends them again
            # Over the limit, give the thread back, unless it is the last to look after the queue.
            surplus = self._running[cluster] > 1 and self._running.total() > self._shared
            if surplus or not waiting:
                self._running[cluster] -= 1
                return None
            workload = next(iter(waiting))
            del waiting[workload]
            return workload
