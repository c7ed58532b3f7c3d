"""A form names what it showed, so that an old page cannot undo or decide something newer."""

import hashlib

from dashboard.services.common.errors import Conflict

STALE = "stale"


def fingerprint(*shown: object) -> str:
    return hashlib.sha256(repr(shown).encode()).hexdigest()[:16]


def require_same(expect: str | None, current: str, what_changed: str) -> None:
    """Call it under the lock that the change takes. With no `expect`, as from a script, go on."""
    if expect is not None and expect != current:
        raise Conflict(STALE, what_changed)
