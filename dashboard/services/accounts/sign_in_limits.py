"""Limits on failed sign-ins, kept in the database so that every web process shares them.

An attempt is counted before its password is checked, so that parallel attempts cannot exceed a
limit. A throttled attempt is not counted, so the throttling ends by itself.
"""

import ipaddress
import math
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from dashboard.models import Attempt
from dashboard.services.common import access
from dashboard.services.common.errors import Throttled

WINDOW = timedelta(minutes=15)
Limits = dict[str, int]  # how many failures each key may have in the window


@dataclass(frozen=True)
class Counted:
    rows: list[int]
    last: bool  # if this attempt fails, the next one is throttled


def for_unknown_browser(name: str, address: str) -> Limits:
    """The limits of one address are lower, so that it cannot lock an account by itself."""
    name, network = name.casefold(), _network(address)
    return {f"pair {network} {name}": 5, f"account {name}": 20, f"address {network}": 50}


def for_browser(browser: str) -> Limits:
    """A browser that has signed in before has a limit of its own, which nobody else can use up."""
    return {f"browser {browser}": 10}


def for_sso(address: str) -> Limits:
    return {f"sso {_network(address)}": 50}


@transaction.atomic
def count(limits: Limits) -> Counted:
    access.lock_accounts()
    now = timezone.now()
    Attempt.objects.filter(at__lte=now - WINDOW).delete()
    rows, last = [], False
    for text, limit in limits.items():
        # Hashed, because people type passwords into the name field.
        key = salted_hmac("rolloutweb.throttle", text, algorithm="sha256").hexdigest()
        times = list(Attempt.objects.filter(key=key).order_by("at").values_list("at", flat=True))
        if len(times) >= limit:
            minutes = math.ceil((times[-limit] + WINDOW - now).total_seconds() / 60)
            wait = f"{minutes} minute{'s' * (minutes != 1)}"
            raise Throttled("throttled", f"Too many failed sign-ins. Try again in {wait}")
        last |= len(times) + 1 == limit
        rows.append(Attempt.objects.create(key=key).pk)
    return Counted(rows, last)


def discard(counted: Counted) -> None:
    Attempt.objects.filter(pk__in=counted.rows).delete()


def _network(address: str) -> str:
    """The address, or for IPv6 its /64 network, because one subscriber can use all of that."""
    try:
        ip = ipaddress.ip_address(address)
    except ValueError:
        return address
    if isinstance(ip, ipaddress.IPv6Address):
        return str(ip.ipv4_mapped or ipaddress.IPv6Network((int(ip), 64), strict=False))
    return str(ip)
