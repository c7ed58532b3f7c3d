"""How threads and wake-ups are kept from a cluster that does not answer."""

import threading
from concurrent.futures import ThreadPoolExecutor

from django.utils import timezone

from dashboard.controller.work_queue import WorkQueue
from dashboard.models import Cluster, Workload
from dashboard.services.clusters import clusters
from dashboard.services.common import bus
from dashboard.services.scheduling import wakeups
from tests.support.waiting import wait_for


def test_two_hanging_clusters_leave_a_thread_for_a_third_and_lose_no_pass():
    begun, answer = [], threading.Event()

    def reconcile(workload):
        begun.append(workload)
        return workload == 300 or answer.wait()

    queue, hanging = WorkQueue(8, reconcile), [*range(100, 150), *range(200, 250)]
    with ThreadPoolExecutor(8) as threads:
        try:
            for workload in [*hanging, 300]:
                threads.submit(queue.run, workload // 100, workload)
            wait_for(lambda: 300 in begun)
        finally:
            answer.set()
    assert sorted(begun) == [*hanging, 300]


def test_a_pass_without_an_answer_drops_its_queue_and_one_that_raises_does_not():
    begun = []

    def reconcile(workload):
        begun.append(workload)
        if workload == 1:
            queue.run(0, 2)
            queue.run(0, 3)
            raise ValueError
        return False

    queue = WorkQueue(1, reconcile)
    queue.run(0, 1)
    queue.run(0, 4)
    assert begun == [1, 2, 4]


def test_a_workload_follows_itself_only_while_a_thread_is_left_for_messages():
    def passes_with(threads):
        followed = []

        def reconcile(workload):
            followed.append(len(followed) < 3 and queue.requeue(0, workload))
            return True

        queue = WorkQueue(threads, reconcile)
        queue.run(0, 1)
        return len(followed)

    assert (passes_with(2), passes_with(1)) == (4, 1)


def test_the_scheduler_skips_a_cluster_that_is_down_but_a_decision_does_not(
    transactional_db, monkeypatch
):
    sent = []
    monkeypatch.setattr(bus, "send_reconcile", lambda pk: not sent.append(pk))
    up, down = (Cluster.objects.create(name=name) for name in ("up", "down"))
    clusters.record_contact(down.pk, None, "No answer", down=True)
    well, waiting, decided, reached = (
        Workload.objects.create(cluster=cluster, uid=uid, due_at=timezone.now()).pk
        for uid, cluster in enumerate([up, down, down, down])
    )
    Workload.objects.filter(pk=reached).update(observed_at=timezone.now())
    wakeups.dispatch()
    wakeups.intend(decided)
    assert sent == [well, reached, decided]

    clusters.record_contact(down.pk, timezone.now(), "", down=False)
    wakeups.dispatch()
    assert waiting in sent
