"""A release's version before and after, in the words of a chat message."""

import re

from dashboard.services.notifications.contents import Message

_ARROW = "\N{RIGHTWARDS ARROW}"
_LONG_HASH = re.compile(r"([0-9a-f]{12})[0-9a-f]{20,}")
_VERSION = re.compile(r"(:[^/@]*)?(@.*)?$")


def in_full(release: Message) -> str:
    return _change(release, short=False)


def in_short(release: Message) -> str:
    """Without the registry and the path, and without the name of a single container."""
    return _change(release, short=True)


def _change(release: Message, *, short: bool) -> str:
    if "before" not in release:  # an earlier version stored it
        images = ", ".join(f"{name}={image}" for name, image in release["images"].items())
        return images if release["replicas"] is None else f"{release['replicas']} replicas"
    before, after = release["before"], release["after"]
    if after["replicas"] is not None:
        return f"{before['replicas']} {_ARROW} {after['replicas']} replicas"
    old, new = before["images"], after["images"]
    changed = [name for name in new | old if old.get(name) != new.get(name)]
    names = changed or list(new)
    steps = {name: _step(old.get(name, "none"), new.get(name, "none"), short) for name in names}
    named = [step if short and len(names) == 1 else f"{n}={step}" for n, step in steps.items()]
    return ("" if changed else "no new image, still ") + ", ".join(named)


def _step(old: str, new: str, short: bool) -> str:
    old_name, new_name = (_VERSION.sub("", image, count=1) for image in (old, new))
    if old_name != new_name:
        return _LONG_HASH.sub(r"\1", f"{old} {_ARROW} {new}")
    shown = old.rpartition("/")[2] if short else old
    version = new.removeprefix(new_name)[1:] or "latest"
    return _LONG_HASH.sub(r"\1", shown if old == new else f"{shown} {_ARROW} {version}")
