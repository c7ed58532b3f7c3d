"""A process's one Redis subscription, which tells its streams what has changed."""

import asyncio
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import redis.asyncio
from django.conf import settings

from dashboard.services.common import bus

PING_SECONDS = 10

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Listener:
    teams: frozenset[int]
    release: int | None
    related: frozenset[int] = frozenset()  # other releases that the page of `release` shows
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def wants(self, team: int, release: int | None) -> bool:
        wanted = self.release is None or release in (None, self.release, *self.related)
        return wanted and team in self.teams


class Hub:
    """Subscribed for as long as anyone listens."""

    def __init__(self) -> None:
        self._listeners: set[Listener] = set()
        self._relay: asyncio.Task[None] | None = None

    @contextmanager
    def joined(self, listener: Listener) -> Iterator[None]:
        self._listeners.add(listener)
        if self._relay is None and settings.REDIS_URL:
            self._relay = asyncio.create_task(self._run())
        try:
            yield
        finally:
            self._listeners.discard(listener)
            if self._relay and not self._listeners:
                self._relay.cancel()
                self._relay = None

    async def _run(self) -> None:
        while True:
            try:
                await self._subscribe()
            except (redis.RedisError, OSError) as error:
                log.warning("Live updates wait for Redis: %s", error)
            await asyncio.sleep(2)

    async def _subscribe(self) -> None:
        client = redis.asyncio.Redis.from_url(
            settings.REDIS_URL, health_check_interval=PING_SECONDS
        )
        async with client, client.pubsub() as pubsub:
            await pubsub.subscribe(bus.LIVE)
            while True:
                message = await pubsub.get_message(timeout=PING_SECONDS)
                if message is None:
                    continue
                # On subscribing, all streams refresh, because they may have missed messages.
                hint = json.loads(message["data"]) if message["type"] == "message" else None
                for listener in self._listeners:
                    if hint is None or listener.wants(hint["team"], hint["release"]):
                        listener.changed.set()
