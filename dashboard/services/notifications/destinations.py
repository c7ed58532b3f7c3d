"""Validate a channel's address. The address holds credentials, so no message quotes it."""

import logging
import re
from ipaddress import ip_address
from typing import TYPE_CHECKING

from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from dashboard.services.common import addresses
from dashboard.services.common.errors import BadInput

if TYPE_CHECKING:
    from apprise import NotifyBase

MAX_LENGTH = 2000
# Each of these speaks HTTP or SMTP from the calling thread, where the guard sees it, and uses no
# local file, command or desktop. Read a plugin before adding it.
SCHEMES = (
    *("discord", "gchat", "gotify", "gotifys", "json", "jsons", "mailgun", "mailto", "mailtos"),
    *("mmost", "mmosts", "ntfy", "ntfys", "opsgenie", "pagerduty", "pover", "rocket", "rockets"),
    *("sendgrid", "slack", "telegram", "tgram", "twilio", "webex", "workflow", "workflows"),
    *("wxteams", "zulip"),
)
# Other options name local files (template, attach, pgppub) or change how text is rendered.
OPTIONS = (
    *("api-version", "auth", "bcc", "botname", "cc", "channel", "channels", "from", "key", "mode"),
    *("name", "pa", "pass", "password", "port", "powerautomate", "priority", "region", "reply"),
    *("route", "routeid", "severity", "sig", "smtp", "sp", "sv", "tags", "team", "thread"),
    *("threadkey", "to", "token", "topic", "user", "verify"),
)

# Apprise logs addresses, and the tokens in them.
apprise_log = logging.getLogger("apprise")
apprise_log.propagate = False
apprise_log.addHandler(logging.NullHandler())


def check_webhook(address: str) -> str:
    """Validate a webhook's address. Returns the part of it that is safe to show."""
    _check_text(address)
    try:
        url = parse_url(address)
    except LocationParseError:
        url = None
    if url is None or url.scheme not in ("http", "https") or not url.host:
        raise BadInput("address", "A webhook's address must be an http:// or https:// URL")
    # Some receivers put the secret in the first label of their name.
    name = url.host if _check_host(url.host) else "…" + ".".join(url.host.split(".")[1:][-2:])
    return f"{url.scheme}://{name[-80:]}/…"


def check_apprise(address: str) -> str:
    """Validate an Apprise address. Returns the name of its service."""
    service = plugin(address)
    _check_host(str(getattr(service, "smtp_host", "") or service.host))
    return str(service.service_name)[:100]


def plugin(address: str) -> "NotifyBase":
    # Apprise loads all its plugins, which most of our processes never need.
    from apprise import Apprise
    from apprise.plugins import url_to_dict

    _check_text(address)
    scheme = address.partition("://")[0].lower()
    unknown = BadInput(
        "address",
        "The address must be a webhook URL that Slack, Teams or the like gave you, or an Apprise "
        f"URL with one of these schemes: {', '.join(SCHEMES)}",
    )
    if scheme not in (*SCHEMES, "https"):
        raise unknown
    malformed = BadInput(
        "address", f"Apprise cannot read this {scheme}:// address; check its parts"
    )
    try:
        parts = url_to_dict(address)  # type: ignore[no-untyped-call]
    except Exception:
        raise malformed from None
    if not parts or parts["schema"] not in SCHEMES:
        raise unknown if scheme == "https" else malformed
    if not set(parts.get("qsd", ())) <= set(OPTIONS):
        raise BadInput("address", f"The address may have only these options: {', '.join(OPTIONS)}")
    if (service := Apprise.instantiate(parts)) is None:
        raise malformed
    return service


def _check_text(address: str) -> None:
    if len(address) > MAX_LENGTH:
        raise BadInput("address", f"The address is longer than {MAX_LENGTH} characters")
    if re.search(r"\s", address) or not address.isprintable():
        raise BadInput("address", "Give one address, with no spaces or control characters")


def _check_host(host: str) -> bool:
    """Whether the host is an IP address. A forbidden address is refused.

    A host name is checked later, each time it is resolved for sending.
    """
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return False
    if reason := addresses.refusal(address):
        raise BadInput("address", reason)
    return True
