"""Merging while releases, other schedulers and senders work at the same time."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Event

import pytest
from django.db import connection, transaction

from dashboard.models import Delivery
from dashboard.services.notifications import merging
from tests.support.deliveries import send_after, send_due
from tests.support.pages import a_release, ended
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def in_background():
    def run(work):
        try:
            return work()
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        yield lambda work: pool.submit(run, work)


def finish(shop, count):
    return [a_release(shop, commit="abc123", **ended()).pk for _ in range(count)]


def told(receiver):
    return [[each["id"] for each in message["releases"]] for message in receiver.messages]


def test_a_release_that_arrives_during_the_sending_gets_the_next_message(
    shop, hook, receiver, in_background
):
    early = finish(shop, 2)
    receiver.may_answer.clear()
    sending = in_background(lambda: send_after(10))
    wait_for(lambda: receiver.received)
    late = finish(shop, 1)
    receiver.may_answer.set()
    sending.result()
    send_after(10)
    assert told(receiver) == [early, late]


def test_several_schedulers_report_each_release_once(
    shop, hook, receiver, in_background, monkeypatch
):
    monkeypatch.setattr(merging, "USUAL", merging.Patience(timedelta(), timedelta()))
    done = Event()

    def work():
        while not done.wait(0.01):
            send_due()

    workers = [in_background(work) for _ in range(3)]
    try:
        writers = [in_background(lambda: finish(shop, 15)) for _ in range(3)]
        releases = [pk for writer in writers for pk in writer.result()]
        wait_for(lambda: not Delivery.objects.filter(state="pending").exists())
    finally:
        done.set()
    for worker in workers:
        worker.result()
    assert sorted(pk for message in told(receiver) for pk in message) == sorted(releases)


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has no row locks")
def test_a_locked_row_neither_blocks_the_scheduler_nor_splits_the_message(
    shop, hook, receiver, in_background, monkeypatch
):
    monkeypatch.setattr(merging, "USUAL", merging.Patience(timedelta(), timedelta()))
    releases = finish(shop, 3)
    with transaction.atomic():
        Delivery.objects.select_for_update().get(release=releases[1])
        in_background(merging.merge_ready).result(timeout=30)
    send_due()
    assert told(receiver) == [releases]
