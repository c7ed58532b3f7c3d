"""Which requests go through the egress proxy.

The guard cannot see what the proxy resolves a name to. So a request that the guard would refuse is
sent directly, and is refused. The proxy gets only names that are public or do not resolve here.
"""

import re
import socket
from ipaddress import ip_address

from django.conf import settings
from urllib3.util import parse_url

from dashboard.services.common import addresses

# A proxy might read anything else as an IP address, or complete it with a domain of its own.
_DOMAIN = re.compile(r"([a-z0-9_-]+\.)+[a-z][a-z0-9-]+")
_INTERNAL = (".internal", ".local", ".localdomain", ".localhost", ".svc")


def for_url(url: str) -> str | None:
    """The proxy's address, or None to connect directly."""
    if not (proxy := settings.OUTBOUND_PROXY):
        return None
    host = (parse_url(url).host or "").strip("[]").lower()
    try:
        found = [ip_address(each[4][0]) for each in socket.getaddrinfo(host, None)]
    except (OSError, ValueError):
        # Behind a proxy, public names often do not resolve.
        name = host.removesuffix(".")
        return proxy if _DOMAIN.fullmatch(name) and not name.endswith(_INTERNAL) else None
    direct = any(addresses.refusal(each) or addresses.is_listed(each) for each in found)
    return None if direct else proxy
