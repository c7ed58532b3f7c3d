"""The worker's Celery tasks. Each carries only an id, and the database says what there is to do."""

from functools import lru_cache
from threading import Event
from typing import Any

from celery import shared_task
from celery.signals import celeryd_after_setup, worker_shutting_down

from dashboard.controller.reconcile import reconcile
from dashboard.controller.work_queue import WorkQueue
from dashboard.models import Workload
from dashboard.models.connections import drop_broken_connection
from dashboard.services.common import bus
from dashboard.services.pipelines import auto_forwarding

_queue: WorkQueue
_stopping = Event()


@celeryd_after_setup.connect
def _create_queue(instance: Any, **_: object) -> None:
    global _queue
    _queue = WorkQueue(instance.concurrency, lambda workload_id: reconcile(workload_id, _requeue))


@worker_shutting_down.connect
def _stop(**_: object) -> None:
    _stopping.set()


@shared_task(name=bus.RECONCILE)
def reconcile_workload(workload_id: int) -> None:
    drop_broken_connection()
    try:
        cluster_id = _cluster_of(workload_id)
    except Workload.DoesNotExist:
        return
    _queue.run(cluster_id, workload_id)


@shared_task(name=bus.FORWARD)
def forward_release(forwarding_id: int) -> None:
    drop_broken_connection()
    auto_forwarding.run(forwarding_id)
    auto_forwarding.dispatch()  # the team's next one need not wait for the scheduler


def _requeue(workload_id: int) -> bool:
    """Most passes are followed at once by another, which need not go through Redis."""
    requeued = not _stopping.is_set() and _queue.requeue(_cluster_of(workload_id), workload_id)
    return requeued or bus.send_reconcile(workload_id)


@lru_cache(maxsize=10_000)  # a workload never moves to another cluster
def _cluster_of(workload_id: int) -> int:
    return Workload.objects.values_list("cluster", flat=True).get(pk=workload_id)
