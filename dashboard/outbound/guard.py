"""Block connections to forbidden networks, when a user has supplied the address.

It checks each socket as it connects, through Python's audit hook. That is after DNS resolution and
for every redirect, whichever library made the socket, and leaves no gap between check and use.
Only the connection to the operator's proxy is not checked: see `proxy`.
"""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from ipaddress import ip_address
from threading import Timer
from typing import Any

from dashboard.outbound import proxy
from dashboard.services.common import addresses


class Unreachable(Exception):
    """The exchange failed. The message holds no part of the URL, so it can be stored and shown."""


class Refused(Unreachable):
    """The address is not allowed, so a retry will not help."""


class Connections:
    """The connections of one `guarded` block."""

    def __init__(self) -> None:
        self._refusal: str | None = None
        self._expired = False
        self.proxied = False
        self._sockets: list[socket.socket] = []

    def route(self, url: str) -> str | None:
        """The proxy for a request that is about to be made. The caller must use it, if any."""
        address = proxy.for_url(url)
        self.proxied = address is not None
        return address

    def failure(self, otherwise: str) -> Unreachable:
        """What to raise once the exchange has failed: libraries wrap or swallow our own errors."""
        if self._expired:
            return Unreachable("The receiver took too long")
        if self._refusal and not self._sockets:
            return Refused(self._refusal)
        # Another address of the same name was allowed, and may answer next time.
        return Unreachable(f"{otherwise}. {self._refusal}" if self._refusal else otherwise)

    @property
    def expired(self) -> bool:
        return self._expired

    def admit(self, sock: socket.socket, address: Any) -> None:
        try:
            self._refusal = None if self.proxied else addresses.refusal(ip_address(address[0]))
        except ValueError:
            self._refusal = "Only a resolved IP address can be checked"
        if self._refusal:
            raise PermissionError(self._refusal)
        # A copy, because TLS takes the descriptor away from the original.
        self._sockets.append(sock.dup())
        if self._expired:
            raise TimeoutError

    def expire(self) -> None:
        self._expired = True
        for sock in self._sockets:
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        for sock in self._sockets:
            sock.close()


_current: ContextVar[Connections | None] = ContextVar("connections", default=None)


def current() -> Connections | None:
    return _current.get()


@contextmanager
def guarded(seconds: float) -> Iterator[Connections]:
    """Inside, this thread connects only where it may, and for this long in all.

    A timeout per read would let a receiver that sends very slowly keep the thread for ever.
    """
    _install()
    # Only `route` may choose a proxy, and .netrc would send the server's passwords.
    for name, value in (("no_proxy", "*"), ("NETRC", os.devnull)):
        if os.environ.get(name) != value:
            os.environ[name] = value
    connections = Connections()
    timer = Timer(seconds, connections.expire)
    timer.start()
    token = _current.set(connections)
    try:
        yield connections
    finally:
        _current.reset(token)
        timer.cancel()
        timer.join()
        connections.close()


@cache
def _install() -> None:
    sys.addaudithook(_hook)


def _hook(event: str, args: tuple[Any, ...]) -> None:
    if event == "socket.connect" and (connections := _current.get()):
        connections.admit(*args)
