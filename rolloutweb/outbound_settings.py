"""Read the settings for what Rolloutweb sends out, refusing a mistake at start-up."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network

from django.core.exceptions import ImproperlyConfigured


def public_url(text: str) -> str:
    url = text.strip().rstrip("/")
    if url and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~%-]*)?", url):
        raise ImproperlyConfigured(
            "ROLLOUTWEB_PUBLIC_URL must be like https://rolloutweb.example.com, "
            "with no user name or query."
        )
    return url


def proxy_url(text: str) -> str:
    url = text.strip().rstrip("/")
    host = r"([\w.-]+|\[[0-9A-Fa-f:]+\])(:\d{1,5})?"
    if url and not re.fullmatch(rf"https?://([\w.~%!$&'()*+,;=:-]+@)?{host}", url, re.ASCII):
        # The value is not repeated, as it may hold a password.
        raise ImproperlyConfigured(
            "ROLLOUTWEB_OUTBOUND_PROXY must be like http://proxy.example.com:3128. "
            "Percent-encode a USER:PASSWORD@ before the host."
        )
    return url


def networks(text: str) -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(item) for item in text.replace(",", " ").split()]
    except ValueError as error:
        raise ImproperlyConfigured(
            f"ROLLOUTWEB_OUTBOUND_ALLOW must list ranges like 10.20.0.0/16: {error}."
        ) from None
