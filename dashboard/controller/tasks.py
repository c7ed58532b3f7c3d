"""The Celery task. It carries only an id; the database says whether there is anything to do."""

from threading import Event
from typing import Any

from celery import shared_task
from celery.signals import celeryd_after_setup, worker_shutting_down

from dashboard.controller.reconcile import reconcile
from dashboard.controller.work_queue import Lanes
from dashboard.models import Workload
from dashboard.models.connections import drop_broken_connection
from dashboard.services.common import bus

_lanes: Lanes
_stopping = Event()


@celeryd_after_setup.connect
def _share_threads(instance: Any, **_: object) -> None:
    global _lanes
    _lanes = Lanes(instance.concurrency, lambda workload_id: reconcile(workload_id, _again))


@worker_shutting_down.connect
def _stop(**_: object) -> None:
    _stopping.set()


@shared_task(name=bus.RECONCILE)
def reconcile_workload(workload_id: int) -> None:
    drop_broken_connection()
    for cluster_id in _cluster_of(workload_id):
        _lanes.run(cluster_id, workload_id)


def _again(workload_id: int) -> bool:
    """Most passes are followed at once by another, which need not go by way of Redis."""
    [cluster_id] = _cluster_of(workload_id)
    follows = not _stopping.is_set() and _lanes.follow_with(cluster_id, workload_id)
    return follows or bus.send_reconcile(workload_id)


def _cluster_of(workload_id: int) -> list[int]:
    return list(Workload.objects.filter(pk=workload_id).values_list("cluster", flat=True))
