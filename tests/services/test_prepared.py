from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest
from django.db import connection
from django.db.models import F, Q
from django.utils import timezone

from dashboard.models import Cluster, Workload, prepared


@prepared.select
def named(name: str, moment: datetime):
    due = Q(due_at=None) | Q(due_at__lte=moment)
    return Workload.objects.filter(due, name=name).select_related("cluster")


@prepared.select
def numbered(pk: int):
    return Workload.objects.filter(pk=pk).values_list("name", flat=True)


@prepared.update
def schedule(name: str, moment: datetime | None, fence: list[str]):
    return Workload.objects.filter(name=name), {"due_at": moment, "fence": fence}


@pytest.fixture
def workloads(transactional_db):
    cluster = Cluster.objects.create(name="test")
    names = ["a", "b", "it's 100%s"]
    return [Workload.objects.create(cluster=cluster, uid=n, name=n, labels={n: n}) for n in names]


def test_each_call_reads_afresh_with_its_own_arguments(workloads, django_assert_num_queries):
    now = timezone.now()
    for workload in workloads:
        with django_assert_num_queries(1):
            [found] = named(workload.name, now)
            assert (found, found.labels, found.cluster.name) == (workload, workload.labels, "test")

    assert (schedule("a", now, ["x\0"]), schedule("c", now, [])) == (1, 0)
    assert named("a", now - timedelta(microseconds=1)) == []
    assert [(row.due_at, row.fence) for row in named("a", now)] == [(now, ["x\0"])]
    schedule("a", None, [])
    assert not Workload.objects.exclude(due_at=None).exists()


def test_threads_share_a_query_but_not_its_arguments_or_connection(workloads):
    def ask(workload):
        try:
            return {name for _ in range(200) for name in numbered(workload.pk)}
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(ask, workloads)) == [{workload.name} for workload in workloads]


def test_a_number_too_large_for_the_database_matches_nothing(workloads):
    assert numbered(2**63) == numbered(-(2**70)) == []


def test_a_percent_sign_in_the_sql_itself_survives(workloads):
    @prepared.select
    def even(pk: int):
        return Workload.objects.annotate(rest=F("pk") % 2).filter(rest=0, pk__gte=pk)

    assert set(even(0)) == {workload for workload in workloads if workload.pk % 2 == 0}


def test_saving_writes_the_named_fields_of_that_row_alone(workloads):
    row, other = workloads[0], Cluster.objects.create(name="other")
    row.labels, row.due_at, row.cluster, row.name = {"x": "\0%s"}, timezone.now(), other, "unsaved"

    prepared.save(row, ["labels", "due_at", "cluster_id"])

    stored = Workload.objects.get(cluster=other)
    assert (stored, stored.labels, stored.due_at) == (row, row.labels, row.due_at)
    assert stored.name == "a"
