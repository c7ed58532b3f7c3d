"""Validate names and image references, and split a search into words."""

import re

from dashboard.kube.workloads import KINDS, kind_named
from dashboard.kube.workloads.base import Kind
from dashboard.services.common.errors import BadInput

LONGER_THAN_ANY = 500  # longer than any name, even with its kind and namespace

# An image reference, as container runtimes parse it.
_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_REGISTRY = rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[0-9A-Fa-f:]+\])(?::[0-9]+)?"
_PATH_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_IMAGE = re.compile(
    rf"(?:{_REGISTRY}/)?{_PATH_PART}(?:/{_PATH_PART})*(?::\w[\w.-]{{0,127}})?"
    r"(?:@(?:sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}))?",
    re.ASCII,
)


def check_image(image: str, container: str) -> None:
    if len(image) <= 1000 and _IMAGE.fullmatch(image):
        return
    if "://" in image:
        cause = f"leave out {image.partition('://')[0]}://"
    elif image.endswith((":", "@")):
        cause = "its tag or digest is missing"
    else:
        cause = "write REGISTRY/name:TAG, with the name in lower case and any digest complete"
    raise BadInput(
        "image", f"'{image}' is not an image reference, for container {container}: {cause}"
    )


def check_slug(name: str, what: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", name):
        raise BadInput(
            what, f"'{name}' is not a valid {what} name: use up to 63 letters, digits, - and _"
        )


def check_group_name(name: str) -> None:
    check_slug(name, "group")
    if name.isdigit():
        text = f"'{name}' is not a valid group name: commands would take it for an ID. Add a letter"
        raise BadInput("group", text)


def check_namespace(name: str) -> None:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", name):
        raise BadInput("namespace", f"'{name}' is not a valid namespace name")


def check_workload_name(name: str) -> None:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", name):
        raise BadInput("name", f"'{name}' is not a valid workload name")


def known_kind(spelling: str) -> Kind:
    if kind := kind_named(spelling):
        return kind
    raise BadInput("kind", f"'{spelling}' is not a kind Rolloutweb releases: {', '.join(KINDS)}")


def words_of(search: str) -> list[str]:
    """The first words of a search. Long words are cut, since SQLite refuses a very long pattern."""
    return [word[:LONGER_THAN_ANY] for word in search.replace("\0", " ").split()[:8]]
