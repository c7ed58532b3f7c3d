"""The watcher: it mirrors each cluster's workloads and wakes those that an event concerns.

Each list-and-watch is a thread of its own, so a dead cluster delays no other. Those threads never
use the database themselves: a fixed few do, however many clusters there are. Nothing is kept about
pods. Several watchers may run at once, since mirroring and waking twice is harmless.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread

import redis
from django.conf import settings
from django.db import connection

from dashboard.controller.watcher.cluster import ClusterWatch
from dashboard.controller.watcher.database import Database
from dashboard.controller.watcher.watchlist import Watchlist
from dashboard.models import Cluster, Namespace
from dashboard.models.connections import drop_broken_connection
from dashboard.services.checks import check_runs
from dashboard.services.common import bus
from dashboard.services.notifications import outbox
from dashboard.services.scheduling import wakeups

SWEEP_SECONDS = 0.1
OUTBOX_SECONDS = 0.5
PRUNE_SECONDS = 3600
TEND_SECONDS = 0.5
POLL_SECONDS = 3  # in case the message on bus.WATCHLIST was lost
BURST_SECONDS = 0.003  # between two rounds of wake-ups; the first of a burst does not wait

log = logging.getLogger(__name__)


class Watcher:
    """Runs in the background for the length of a `with` block."""

    def __init__(self) -> None:
        self._stopped = Event()
        self._changed = Event()
        self._read_at = float("-inf")
        self._watchlist = Watchlist()
        self._clusters: dict[int, ClusterWatch] = {}
        self._database = Database()
        jobs = [(self._tend, 0.01), (self._watchlist.flush, BURST_SECONDS)]
        jobs += [(wakeups.dispatch, SWEEP_SECONDS)]
        self._turned_at = {job: time.monotonic() for job, _ in jobs}  # of those releases need
        jobs += [(outbox.dispatch, OUTBOX_SECONDS), (outbox.prune, PRUNE_SECONDS)]
        jobs += [(check_runs.dispatch, OUTBOX_SECONDS)]
        if settings.REDIS_URL:
            jobs += [(self._listen, 0.5)]
        self._threads = [Thread(target=self._repeat, args=job, daemon=True) for job in jobs]

    def __enter__(self) -> None:
        self._changed.set()
        for thread in self._threads:
            thread.start()

    def __exit__(self, *exc_info: object) -> None:
        self._stopped.set()
        for thread in self._threads:
            thread.join()
        for watch in self._clusters.values():
            watch.stop()
        self._database.close()

    def stalled_seconds(self) -> float:
        return time.monotonic() - min(self._turned_at.values())

    def _repeat(self, job: Callable[[], None], pause: float) -> None:
        while not self._stopped.is_set():
            if job in self._turned_at:
                self._turned_at[job] = time.monotonic()
            try:
                job()
                self._stopped.wait(pause)
            except Exception:
                log.exception("The watcher failed at a step, and will try it again")
                drop_broken_connection()
                self._stopped.wait(1)
        connection.close()

    def _tend(self) -> None:
        if self._changed.wait(TEND_SECONDS) or time.monotonic() - self._read_at > POLL_SECONDS:
            self._changed.clear()
            self._read()
            self._read_at = time.monotonic()
        for watch in self._clusters.values():
            watch.tend()

    def _read(self) -> None:
        with_news = self._watchlist.read()
        namespaces = defaultdict(set)
        for cluster_id, name in Namespace.objects.values_list("cluster", "name"):
            namespaces[cluster_id].add(name)
        clusters = {cluster.pk: cluster for cluster in Cluster.objects.all()}
        for pk, watch in list(self._clusters.items()):
            if pk not in clusters or clusters[pk].credentials != watch.cluster.credentials:
                self._clusters.pop(pk).stop()
        for pk, cluster in clusters.items():
            if pk not in self._clusters:
                self._clusters[pk] = ClusterWatch(cluster, self._watchlist, self._database)
            self._clusters[pk].namespaces = namespaces[pk]
            if pk in with_news:
                self._clusters[pk].retry()

    def _listen(self) -> None:
        client = redis.Redis.from_url(
            settings.REDIS_URL, socket_timeout=1, socket_connect_timeout=1, health_check_interval=30
        )
        # While Redis is away the poll stands in, and `bus` is the one to log it.
        with suppress(redis.RedisError), client, client.pubsub() as messages:
            messages.subscribe(bus.WATCHLIST)
            while not self._stopped.is_set():
                # The confirmation of the subscription counts too: a message may have been missed.
                if messages.get_message(timeout=TEND_SECONDS):
                    self._changed.set()
