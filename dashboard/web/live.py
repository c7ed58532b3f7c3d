"""Keep open pages current, over server-sent events.

A release's page and the list of releases may be open in hundreds of browsers, so each is rendered
once for them and sent down their streams. Other pages get hints, and fetch themselves through the
same checks as ever. A stream holds no database connection.
"""

import asyncio
import json
import logging
import random
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest

from dashboard.models.connections import drop_broken_connection
from dashboard.services.common import access
from dashboard.web.audience import Viewer, homes_for, pages_for
from dashboard.web.hub import Hub, Listener
from dashboard.web.requests import actor_of

RECHECK = 10.0  # seconds; also the heartbeat by which a page notices a dead connection
GAP = 0.1  # between events, so that a burst of pod changes costs one refresh

log = logging.getLogger(__name__)
# Any number of streams take these two connections. Every change renews the lists, which must not
# hold up the pages where people decide.
_thread, _lists_thread = ThreadPoolExecutor(1, "live"), ThreadPoolExecutor(1, "lists")
_hub = Hub()


def is_automatic(request: HttpRequest) -> bool:
    """Whether a live page asks, to listen or to refresh itself. These never reach a cluster."""
    refresh = "HX-Request" in request.headers and "HX-Current-URL" not in request.headers
    return request.method == "GET" and (refresh or request.path == "/live/")


async def hints(session_key: str, teams: frozenset[int], release: int | None) -> AsyncIterator[str]:
    """Ends when the session does or its teams change. The page then asks again."""
    listener, loop = Listener(teams, release), asyncio.get_running_loop()
    with _hub.joined(listener):
        # The page was rendered before this stream began, and may have missed something.
        yield _event("changed")
        checked = time.monotonic()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(checked + RECHECK - time.monotonic()):
                    await listener.changed.wait()
            if time.monotonic() >= checked + RECHECK:
                if await loop.run_in_executor(_thread, _teams_now, session_key) != teams:
                    return
                checked = time.monotonic()
                yield _event("alive")
            if listener.changed.is_set():
                listener.changed.clear()
                yield _event("changed")
                await asyncio.sleep(GAP)


@dataclass(eq=False)
class _Seat:
    """It holds only the latest page, so a slow reader skips some and delays nobody."""

    viewer: Viewer
    event: str | None = None  # None once the viewer may no longer see the page
    filled: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(frozen=True)
class _Subject:
    """A release's page, or without a release the list that `query` narrows."""

    teams: frozenset[int]
    release: int | None
    query: str = ""

    def render(self, viewers: list[Viewer]) -> dict[Viewer, str]:
        if self.release is None:
            return homes_for(self.teams, self.query, viewers)
        return pages_for(self.release, viewers)


class _Room:
    """Those who have one page open."""

    def __init__(self, subject: _Subject) -> None:
        self.seats: set[_Seat] = set()
        self.listener = Listener(subject.teams, subject.release)
        self.task = asyncio.create_task(self._run(subject))

    async def _run(self, subject: _Subject) -> None:
        changed, loop = self.listener.changed, asyncio.get_running_loop()
        thread = _thread if subject.release else _lists_thread
        with _hub.joined(self.listener):
            while True:
                with suppress(TimeoutError):
                    # Rooms opened together, as after a restart, must not queue together for ever.
                    async with asyncio.timeout(RECHECK * random.uniform(0.7, 1.4)):
                        await changed.wait()
                changed.clear()
                seats = list(self.seats)
                viewers = [seat.viewer for seat in seats]
                events = await loop.run_in_executor(thread, _page_events, subject, viewers)
                for seat in seats:
                    seat.event = events.get(seat.viewer)
                    seat.filled.set()
                await asyncio.sleep(GAP)


_rooms: dict[_Subject, _Room] = {}


def pages(viewer: Viewer, team: int, release: int) -> AsyncIterator[str]:
    """The release's page, now and at each change. Ends when the viewer may no longer see it."""
    return _seated(viewer, _Subject(frozenset([team]), release))


def homes(viewer: Viewer, teams: frozenset[int], query: str) -> AsyncIterator[str]:
    """The same for the list of releases. Ends when the viewer's teams change."""
    return _seated(viewer, _Subject(teams, None, query))


async def _seated(viewer: Viewer, subject: _Subject) -> AsyncIterator[str]:
    if subject not in _rooms:
        _rooms[subject] = _Room(subject)
    room, seat = _rooms[subject], _Seat(viewer)
    room.seats.add(seat)
    room.listener.changed.set()
    try:
        while await seat.filled.wait() and seat.event:
            seat.filled.clear()
            yield seat.event
    finally:
        room.seats.remove(seat)
        if not room.seats:
            _rooms.pop(subject).task.cancel()


def _page_events(subject: _Subject, viewers: list[Viewer]) -> dict[Viewer, str]:
    try:
        drop_broken_connection()
        texts = subject.render(viewers)
    except Exception:
        # Ending the streams makes each page say that it is out of date, and try again.
        log.exception("A live page could not be rendered: %s", subject)
        return {}
    events = {text: f"event: page\ndata: {json.dumps(text)}\n\n" for text in set(texts.values())}
    return {viewer: events[text] for viewer, text in texts.items()}


def _event(name: str) -> str:
    return f"data: {name}\n\n"


def _teams_now(session_key: str) -> frozenset[int] | None:
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
    drop_broken_connection()
    request.user = auth.get_user(request)
    return frozenset(access.roles(actor_of(request))) if request.user.is_active else None
