"""The monitoring port: a process's liveness and the metrics, separate from the public pages."""

import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread

from django.db import connection
from prometheus_client import generate_latest

from dashboard.services.installation.metrics import Installation

_TEXT = "text/plain; version=0.0.4; charset=utf-8"
# One scrape at a time, so that scrapes use only one database connection.
_scraping = Lock()

log = logging.getLogger(__name__)


@contextmanager
def monitored(listener: socket.socket | None, alive: Callable[[], bool]) -> Iterator[None]:
    if listener is None:
        yield
        return
    with _Server(listener, alive) as server:
        Thread(target=server.serve_forever, args=[0.25], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    def __init__(self, listener: socket.socket, alive: Callable[[], bool]) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.alive = listener, alive

    def handle_error(self, request: object, client_address: object) -> None:
        log.exception("A request to the monitoring port failed")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):  # a probe that gave up
            super().handle()

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/healthz":
                status, body = (200, b"ok\n") if self.server.alive() else (503, b"stuck\n")
            case "/metrics":
                status, body = _metrics()
            case _:
                status, body = 404, b"There are /healthz and /metrics.\n"
        self.send_response(status)
        self.send_header("Content-Type", _TEXT)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """Log nothing, because probes would fill the log."""


def _metrics() -> tuple[int, bytes]:
    if not _scraping.acquire(timeout=10):
        return 503, b"An earlier scrape is still waiting for the database.\n"
    try:
        return 200, generate_latest(Installation())
    finally:
        _scraping.release()
        connection.close()
