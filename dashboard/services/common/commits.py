"""Compare commits, which people and CI jobs abbreviate as they like."""

import re

from django.db.models import Q


def matches(wanted: str, annotated: str) -> bool:
    """Either may be the shorter SHA. Anything else, such as a build number, must be equal."""
    if not (_is_sha(wanted, digits=4) and _is_sha(annotated, digits=7)):
        return wanted == annotated
    return annotated.lower().startswith(wanted.lower()) or wanted.lower().startswith(
        annotated.lower()
    )


def releases_named(wanted: str) -> Q:
    """Matches the releases of this commit. The first seven digits of a SHA are enough."""
    return Q(commit__istartswith=wanted) if _is_sha(wanted, digits=7) else Q(commit=wanted)


def _is_sha(text: str, digits: int) -> bool:
    return len(text) >= digits and bool(re.fullmatch("[0-9A-Fa-f]+", text))
