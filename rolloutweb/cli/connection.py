"""One HTTP exchange with the server, directly or through the environment's proxy.

It is built on `http.client`, which starts faster than any HTTP library, follows no redirect, and
distinguishes a request that was never sent from one that was never answered.
"""

import base64
import os
import ssl
from contextlib import closing
from functools import cache
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from urllib.parse import SplitResult, unquote, urlsplit

from rolloutweb.cli.terminal import BadInput

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class NotSent(Exception):
    """No connection was made, so the server cannot have acted."""


def exchange(
    method: str, url: str, headers: dict[str, str], body: bytes | None, timeout: float
) -> tuple[HTTPResponse, bytes]:
    address = urlsplit(url)
    proxy, secure = _proxy_for(address), address.scheme == "https"
    peer = (proxy or address).netloc.rpartition("@")[2]
    target = address._replace(scheme="", netloc="").geturl()
    connection = (
        HTTPSConnection(peer, timeout=timeout, context=_trusted())
        if secure
        else HTTPConnection(peer, timeout=timeout)
    )
    if proxy and secure:
        connection.set_tunnel(address.netloc, headers=_login(proxy))
    elif proxy:
        target, headers = url, headers | _login(proxy)
    with closing(connection):
        try:
            connection.connect()
        except OSError as error:
            raise NotSent(f"{error} (through the proxy {peer})" if proxy else error) from error
        connection.request(method, target, body, headers)
        response = connection.getresponse()
        return response, response.read()


@cache
def _trusted() -> ssl.SSLContext:
    """Reading the system's certificates takes longer than a request."""
    return ssl.create_default_context()


def _proxy_for(address: SplitResult) -> SplitResult | None:
    name = f"{address.scheme}_proxy"
    if address.hostname in _LOOPBACK or not {name, name.upper()} & os.environ.keys():
        return None
    from urllib.request import getproxies, proxy_bypass

    given = getproxies().get(address.scheme)
    if not given or proxy_bypass(address.netloc):
        return None
    try:
        proxy = urlsplit(given if "://" in given else f"http://{given}")
        if proxy.hostname and proxy.port != 0 and proxy.scheme == "http" and " " not in given:
            return proxy
    except ValueError:
        pass
    raise BadInput(f"{name.upper()} must look like http://HOST:PORT")


def _login(proxy: SplitResult) -> dict[str, str]:
    if not proxy.username:
        return {}
    pair = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return {"Proxy-Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
