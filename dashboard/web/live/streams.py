"""The two kinds of stream. Neither holds a database connection.

A release's page and the home page may be open in hundreds of browsers, so their streams carry
shared `renderings`. Other pages get only `hints`, and then fetch themselves with a normal request.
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
from typing import Any

from django.contrib.auth.models import User
from django.http import HttpRequest

from dashboard.models.connections import drop_broken_connection
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.web.live import sessions
from dashboard.web.live.audience import SharedPage, render_for
from dashboard.web.live.hub import Hub, Listener
from dashboard.web.live.pages import HomePage, ReleasePage

RECHECK = 10.0  # seconds; also the heartbeat by which a page notices a dead connection
GAP = 0.1  # between events, so that a burst of pod changes costs one refresh

log = logging.getLogger(__name__)
# All streams share these two threads and their database connections. Every change updates the home
# pages, so they have their own thread and cannot delay the pages where people decide.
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
class _Reader:
    """Holds only the latest event, so a slow browser skips some events and delays nobody."""

    session_key: str
    user: User
    event: str | None = None  # None once the reader may no longer see the page
    updated: asyncio.Event = field(default_factory=asyncio.Event)


class _Room:
    """The readers who have the same page open, and the task that renders it for them."""

    def __init__(self, page: ReleasePage | HomePage) -> None:
        self.readers: set[_Reader] = set()
        self.listener = page.listener()
        self.task = asyncio.create_task(self._run(page))

    async def _run(self, page: ReleasePage | HomePage) -> None:
        changed, loop = self.listener.changed, asyncio.get_running_loop()
        thread = _lists_thread if isinstance(page, HomePage) else _thread
        with _hub.joined(self.listener):
            while True:
                with suppress(TimeoutError):
                    # Random, or rooms that open together after a restart would always queue up.
                    async with asyncio.timeout(RECHECK * random.uniform(0.7, 1.4)):
                        await changed.wait()
                changed.clear()
                readers = list(self.readers)
                users = {reader.session_key: reader.user for reader in readers}
                events = await loop.run_in_executor(
                    thread, _page_events, page, users, self.listener
                )
                for reader in readers:
                    reader.event = events.get(reader.session_key)
                    reader.updated.set()
                await asyncio.sleep(GAP)


_rooms: dict[ReleasePage | HomePage, _Room] = {}


async def renderings(
    session_key: str, user: User, page: ReleasePage | HomePage
) -> AsyncIterator[str]:
    """The page, now and after each change. Ends when the session may no longer see it."""
    if page not in _rooms:
        _rooms[page] = _Room(page)
    room, reader = _rooms[page], _Reader(session_key, user)
    room.readers.add(reader)
    room.listener.changed.set()
    try:
        while await reader.updated.wait() and reader.event:
            reader.updated.clear()
            yield reader.event
    finally:
        room.readers.remove(reader)
        if not room.readers:
            _rooms.pop(page).task.cancel()


def _page_events(
    page: SharedPage[Any], users: dict[str, User], listener: Listener
) -> dict[str, str]:
    try:
        drop_broken_connection()
        if isinstance(page, ReleasePage):
            listener.related = page.related()
        texts = render_for(page, users)
    except Exception:
        # Ending the streams makes each page say that it is out of date, and try again.
        log.exception("A live page could not be rendered: %s", page)
        return {}
    events = {text: f"event: page\ndata: {json.dumps(text)}\n\n" for text in set(texts.values())}
    return {key: events[text] for key, text in texts.items()}


def _event(name: str) -> str:
    return f"data: {name}\n\n"


def _teams_now(session_key: str) -> frozenset[int] | None:
    drop_broken_connection()
    user = sessions.user_of(session_key)
    return frozenset(access.roles(Actor.of(user, "live page"))) if user else None
