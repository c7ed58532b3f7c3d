"""Text that every database can store."""

import re

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(text: str) -> str:
    """PostgreSQL stores neither a NUL nor half of a surrogate pair, and a cluster may send both."""
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text)
