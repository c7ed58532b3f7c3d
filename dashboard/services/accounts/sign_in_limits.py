"""Limits on failed sign-ins, kept in the database so that every web process shares them.

An attempt is counted before it is judged, so that many at once cannot all slip under a limit. One
that is turned away is not counted, so a pause ends by itself.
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
    last: bool  # if it fails, the next is turned away


def for_stranger(name: str, address: str) -> Limits:
    """One address reaches its own limits well before it can use up an account's."""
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


def forgive(counted: Counted) -> None:
    Attempt.objects.filter(pk__in=counted.rows).delete()


def _network(address: str) -> str:
    """One subscriber has a whole IPv6 /64 to choose from."""
    try:
        ip = ipaddress.ip_address(address)
    except ValueError:
        return address
    if isinstance(ip, ipaddress.IPv6Address):
        return str(ip.ipv4_mapped or ipaddress.IPv6Network((int(ip), 64), strict=False))
    return str(ip)
