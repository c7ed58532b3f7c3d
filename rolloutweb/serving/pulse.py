"""How workers and watchers show that they work: to a probe, and through the database to pages.

A process is called dead only if restarting it could help, so not for an outage of the database,
Redis or a cluster.
"""

import logging
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from celery import shared_task
from celery.signals import task_postrun
from django.db import Error, connection

from dashboard.controller.watcher import Watcher
from dashboard.models import Heartbeat
from dashboard.models.connections import drop_broken_connection
from dashboard.services.common import bus
from dashboard.services.installation import heartbeats

BEAT_SECONDS = 5
SLOW_SECONDS = 10  # a watcher that is held up for longer skips its beat
STUCK_SECONDS = 120

log = logging.getLogger(__name__)


@shared_task(name=bus.BEAT)
def record_beat(process: str) -> None:
    try:
        drop_broken_connection()
        heartbeats.beat(process)
    except Error as error:
        log.warning("Could not record a heartbeat: %s", error)
    if process != Heartbeat.Process.WORKER:  # only its threads keep their connections
        connection.close()


@contextmanager
def of_worker(process: str) -> Iterator[Callable[[], bool]]:
    """The beat is a task, so it also shows a worker that runs but no longer takes messages."""
    worked_at = time.monotonic()

    def worked(**_: object) -> None:
        nonlocal worked_at
        worked_at = time.monotonic()

    def send() -> None:
        if not bus.send_beat(process):
            worked()

    task_postrun.connect(worked)
    with _beating(send):
        yield lambda: time.monotonic() - worked_at < STUCK_SECONDS


@contextmanager
def of_watcher(watcher: Watcher) -> Iterator[Callable[[], bool]]:
    def beat() -> None:
        if watcher.stalled_seconds() < SLOW_SECONDS:
            record_beat(Heartbeat.Process.WATCHER)

    with _beating(beat):
        yield lambda: watcher.stalled_seconds() < STUCK_SECONDS


@contextmanager
def _beating(beat: Callable[[], None]) -> Iterator[None]:
    stopped = Event()

    def repeat() -> None:
        while not stopped.is_set():
            try:
                beat()
            except Exception:
                log.exception("A heartbeat failed")
            # In step with Celery's polling, one worker of several could take every beat.
            stopped.wait(BEAT_SECONDS * random.uniform(0.8, 1.2))

    Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
