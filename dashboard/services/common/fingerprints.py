"""Refuse a change that was made from an outdated page.

A form sends back a fingerprint of what it showed, as `expect`. If the fingerprint is different now,
the person has not seen the current state.
"""

import hashlib

from dashboard.services.common.errors import Conflict

STALE = "stale"


def fingerprint(*shown: object) -> str:
    return hashlib.sha256(repr(shown).encode()).hexdigest()[:16]


def require_same(expect: str | None, current: str, what_changed: str) -> None:
    """Call it under the lock that the change takes.

    A script may omit `expect` to skip the check.
    """
    if expect is not None and expect != current:
        raise Conflict(STALE, what_changed)
