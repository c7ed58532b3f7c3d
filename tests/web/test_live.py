"""The stream, over a real socket and a real Redis."""

import socket
import threading
from contextlib import ExitStack
from itertools import islice

import pytest
import redis
import urllib3
import uvicorn
from django.db import connections
from django.db.backends.signals import connection_created

from dashboard.models import Membership
from dashboard.services.common import bus
from dashboard.web.live import streams
from rolloutweb import handler
from rolloutweb.serving.private_redis import private_redis
from tests.support.apps import an_environment, releasing, running
from tests.support.pages import a_release, signed_in
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def running_redis(tmp_path, settings):
    with ExitStack() as stack:
        settings.REDIS_URL = stack.enter_context(private_redis(tmp_path))
        yield stack


@pytest.fixture
def opened():
    """The database connections of the server's threads, which would outlive the test."""
    found = set()

    def note(connection, **_):
        if threading.current_thread() is not threading.main_thread():
            found.add(connection)

    connection_created.connect(note)
    yield found
    for thread in (streams._thread, streams._lists_thread):
        thread.submit(connections.close_all).result()
    for each in found:
        each.inc_thread_sharing()
        each.close()


@pytest.fixture
def listen(shop, running_redis, opened, settings, monkeypatch):
    """Opens a stream, and gives an iterator over its events."""
    monkeypatch.setattr(streams, "RECHECK", 0.3)
    server = uvicorn.Server(uvicorn.Config(handler.Handler(), lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as responses:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/live/"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()

        def open_stream(client, query=""):
            name = settings.SESSION_COOKIE_NAME
            headers = {"Cookie": f"{name}={client.cookies[name].value}"}
            response = urllib3.request(
                "GET", url + query, headers=headers, preload_content=False, timeout=30
            )
            responses.callback(response.close)
            events = (line[5:].decode().strip() for line in response if line.startswith(b"data:"))
            assert query.startswith(("?page=", "?home=")) or next(events) == "changed"
            return events

        open_stream.close_all = responses.close
        yield open_stream
        responses.close()
        server.should_exit = True
        thread.join()


def subscriptions(settings):
    with redis.Redis.from_url(settings.REDIS_URL) as client:
        return client.pubsub_numsub(bus.LIVE)[0][1]


def until_quiet(events):
    """The events up to two heartbeats in a row."""
    seen = []
    while seen[-2:] != ["alive", "alive"]:
        seen.append(next(events))
    return seen


def test_a_hint_reaches_only_the_streams_it_concerns(shop, listen):
    release, other = a_release(shop), a_release(shop, "other")
    viewer = signed_in("viewer")
    subscribing = listen(viewer)
    assert "changed" in subscribing
    teams, same = listen(viewer), listen(viewer, f"?release={release.pk}")
    others, outsiders = listen(viewer, f"?release={other.pk}"), listen(signed_in("outsider"))

    bus.announce(shop.team_id, release.pk)

    assert "changed" in teams
    assert "changed" in same
    # Ending the streams makes all that they were sent readable.
    Membership.objects.all().delete()
    assert "changed" not in [*others, *outsiders]


def test_streams_share_one_subscription_and_a_few_database_connections(listen, opened, settings):
    client = signed_in("viewer")
    many = [listen(client) for _ in range(3 * handler.FOR_LIVE_PAGES)]

    assert all(until_quiet(events) for events in many)
    assert 0 < len(opened) <= handler.FOR_LIVE_PAGES + 1
    wait_for(lambda: subscriptions(settings) == 1)
    listen.close_all()
    wait_for(lambda: subscriptions(settings) == 0)


def test_a_release_page_comes_down_the_stream_until_its_reader_signs_out(shop, listen, settings):
    release, leaving = a_release(shop), signed_in("viewer")
    ending, lasting = (listen(c, f"?page={release.pk}") for c in (leaving, signed_in("admin")))
    assert all("Awaiting approval" in next(pages) for pages in (ending, lasting))

    leaving.post("/logout/")
    signed_in("releaser").post(f"/releases/{release.pk}/pause/")

    assert any("Paused" in page for page in lasting)
    assert not any("Paused" in page for page in ending)
    listen.close_all()
    wait_for(lambda: subscriptions(settings) == 0)


def test_the_list_comes_down_the_stream_as_narrowed_until_the_teams_change(shop, listen):
    release, _ = a_release(shop, "basket"), a_release(shop, "ledger")
    viewer = signed_in("viewer")
    whole, narrowed = listen(viewer, "?home="), listen(viewer, "?home=q%3Dledger")
    outsiders = listen(signed_in("outsider"), "?home=")
    first = [next(pages) for pages in (whole, narrowed, outsiders)]
    shown = [[name for name in ("basket", "ledger") if name in page] for page in first]
    assert shown == [["basket", "ledger"], ["ledger"], []]

    signed_in("releaser").post(f"/releases/{release.pk}/pause/")
    assert any("Needs attention <span" in page for page in islice(whole, 50))

    Membership.objects.filter(user__username="viewer").delete()
    assert len(list(islice(whole, 50))) < 50


def test_a_stream_ends_with_its_session(listen):
    leaving, staying = signed_in("viewer"), signed_in("viewer")
    ending, lasting = listen(leaving), listen(staying)
    leaving.post("/logout/")
    assert set(ending) <= {"alive", "changed"}
    assert until_quiet(lasting)


def test_streams_outlive_redis_and_look_again_when_it_returns(listen, running_redis, tmp_path):
    events = listen(signed_in("viewer"))
    assert "changed" in events
    running_redis.close()
    assert "changed" not in until_quiet(events)
    running_redis.enter_context(private_redis(tmp_path))
    assert "changed" in events


def test_a_releases_page_hears_at_once_how_its_version_fares_elsewhere(shop, listen, monkeypatch):
    monkeypatch.setattr(streams, "RECHECK", 600)  # so that only a hint can bring the change
    staging = an_environment("staging")
    tried = releasing(staging, running(staging, "app:v1"), "app:v2")
    release = releasing(shop, running(shop, "app:v1"), "app:v2")
    viewer = signed_in("viewer")
    assert "changed" in (subscribed := listen(viewer))
    pages = listen(viewer, f"?page={release.pk}")
    assert "Under way" in next(pages)

    signed_in("releaser").post(f"/releases/{tried.pk}/rollback/")

    assert "This version was rolled back in staging" in next(pages)
    assert "changed" in subscribed
