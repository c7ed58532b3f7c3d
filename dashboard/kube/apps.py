"""An app is the same workload in several environments."""

from collections.abc import Mapping

LABEL = "rolloutweb.io/app"


def app_of(kind: str, name: str, labels: Mapping[str, str]) -> str:
    """The label's value, or else Kind/name. A label cannot contain a slash, so they never clash."""
    return labels.get(LABEL) or f"{kind}/{name}"
