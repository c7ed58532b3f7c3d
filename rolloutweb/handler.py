"""Answer requests on a few threads that keep their database connections.

Django's own ASGI handler gives each request a new thread and a new connection. When 200 live pages
refresh at once, it opens 200 connections, and a person's request waits for seconds behind them.

Django's connection pool limits the connections, but it does not put people first, and SQLite has
no pool. It also makes each request wait for its timeout while the database is down, and for some
seconds after the database is back.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import cast

from asgiref.sync import async_to_sync, sync_to_async
from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.http import HttpRequest, HttpResponseBase
from servestatic.middleware import ServeStaticMiddleware

from dashboard.models.connections import drop_broken_connection
from dashboard.web.live.streams import is_automatic

FOR_PEOPLE, FOR_LIVE_PAGES = 4, 2  # threads

Respond = Callable[[HttpRequest], HttpResponseBase]


def static_files(respond: Respond) -> Respond:
    """A middleware that calls ServeStatic's, which is asynchronous, only for static files."""

    @cache  # created at first use, because it scans all the files
    def serve() -> Respond:
        return cast(Respond, async_to_sync(ServeStaticMiddleware(sync_to_async(respond))))

    prefix = str(settings.STATIC_URL)
    return lambda request: (serve() if request.path.startswith(prefix) else respond)(request)


class Handler(ASGIHandler):
    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        self._people = ThreadPoolExecutor(FOR_PEOPLE, "web")
        self._live = ThreadPoolExecutor(FOR_LIVE_PAGES, "refresh")
        self._busy = 0

    async def run_get_response(self, request: HttpRequest) -> HttpResponseBase:
        if is_automatic(request):
            return await self._respond_on(self._live, request)
        if self._busy == FOR_PEOPLE:
            # A thread of its own, so that a rollback never waits for previews of a dead cluster.
            return await sync_to_async(self._respond)(request)
        self._busy += 1
        # A client that hangs up cancels this task, but the thread stays busy until it is done.
        work = asyncio.ensure_future(self._respond_on(self._people, request))
        work.add_done_callback(self._thread_freed)
        return await asyncio.shield(work)

    def _thread_freed(self, work: object) -> None:
        self._busy -= 1

    async def _respond_on(
        self, threads: ThreadPoolExecutor, request: HttpRequest
    ) -> HttpResponseBase:
        return await sync_to_async(self._respond, thread_sensitive=False, executor=threads)(request)

    def _respond(self, request: HttpRequest) -> HttpResponseBase:
        drop_broken_connection()
        response = self.get_response(request)
        response._handler_class = type(self)  # type: ignore[attr-defined]
        return response
