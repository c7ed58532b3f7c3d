from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.controller.lease import Interrupted, Lease
from dashboard.controller.passes import AT_REST
from dashboard.models import Cluster, Workload
from dashboard.services.common import bus
from dashboard.services.scheduling import wakeups


@pytest.fixture
def workload(transactional_db):
    cluster = Cluster.objects.create(name="test")
    return Workload.objects.create(cluster=cluster, uid="1", kind="Deployment", watched=True)


def test_a_lease_is_one_workers_until_it_runs_out_and_then_fences_that_worker(workload):
    first = Lease.take(workload.pk)
    assert Lease.take(workload.pk) is None
    Workload.objects.update(leased_until=timezone.now())
    second = Lease.take(workload.pk)
    with pytest.raises(Interrupted):
        first.check()
    first.give_up(None)
    assert Workload.objects.get().lease == second.workload.lease


def test_a_wake_up_during_a_pass_causes_one_more(workload):
    lease = Lease.take(workload.pk)
    wakeups.wake([workload.pk])
    lease.give_up(timezone.now() + AT_REST)
    assert Workload.objects.get().due_at <= timezone.now()


def test_a_decision_interrupts_the_pass_and_keeps_the_workload_watched(workload):
    lease = Lease.take(workload.pk)
    wakeups.intend(workload.pk)
    with pytest.raises(Interrupted):
        lease.check()
    lease.give_up(None)
    assert Workload.objects.get().watched


def test_a_message_is_sent_again_later_the_longer_the_queue_is(workload):
    def resent(seconds_ago):
        sent, then = [], timezone.now() - timedelta(seconds=seconds_ago)
        Workload.objects.update(due_at=then, queued_at=then)
        wakeups.dispatch(send=lambda pk: not sent.append(pk))
        return len(sent)

    assert (resent(0), resent(6)) == (0, 1)
    Workload.objects.bulk_create(Workload(cluster=workload.cluster, uid=-n) for n in range(399))
    assert (resent(6), resent(26)) == (0, 400)


def test_a_wake_up_sends_a_message_unless_a_pass_is_on_its_way(workload, monkeypatch):
    sent = []
    monkeypatch.setattr(bus, "send_reconcile", lambda pk: not sent.append(pk))
    Workload.objects.update(due_at=timezone.now())  # by a timer, and not yet swept

    wakeups.wake([workload.pk])
    wakeups.wake([workload.pk])
    assert sent == [workload.pk]

    Lease.take(workload.pk).give_up(timezone.now() + AT_REST)
    wakeups.wake([workload.pk])
    assert sent == [workload.pk] * 2

    long_ago = timezone.now() - timedelta(minutes=4)
    for lost in ({"queued_at": long_ago}, {"queued_at": None, "leased_until": long_ago}):
        Workload.objects.update(**lost)
        wakeups.wake([workload.pk])
    assert sent == [workload.pk] * 4


def test_further_wake_ups_during_a_pass_write_nothing(workload, django_assert_num_queries):
    Lease.take(workload.pk)
    wakeups.wake([workload.pk])
    with django_assert_num_queries(1):
        wakeups.wake([workload.pk])


def test_workloads_that_need_no_new_task_are_woken_in_one_query(
    workload, monkeypatch, django_assert_num_queries
):
    monkeypatch.setattr(bus, "send_reconcile", lambda pk: True)
    ids = [Workload.objects.create(cluster=workload.cluster, uid=-n).pk for n in range(20)]
    wakeups.wake(ids)
    with django_assert_num_queries(1):
        wakeups.wake(ids)


def test_a_task_that_could_not_be_sent_is_sent_at_the_next_try(workload):
    sent = []
    Workload.objects.update(due_at=timezone.now())
    wakeups.dispatch(send=lambda pk: False)
    wakeups.dispatch(send=lambda pk: not sent.append(pk))
    assert sent == [workload.pk]
