"""What the sections of the configuration file share: reading values, and reporting changes."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from dashboard.engine.values import Reason
from dashboard.plans import scalars
from dashboard.plans.field import Field
from dashboard.services.common import names
from dashboard.services.common.errors import Refusal


@dataclass
class Report:
    changes: list[str] = field(default_factory=list)
    warnings: list[Reason] = field(default_factory=list)


@contextmanager
def about(at: Field) -> Iterator[None]:
    """Add the field's position in the file to any refusal."""
    try:
        yield
    except Refusal as error:
        raise type(error)(error.code, at.say(error.message)) from error


def required(at: Field) -> str:
    return scalars.text(at) or at.refuse("a value is needed")


def slug(at: Field, what: str) -> str:
    with about(at):
        names.check_slug(name := required(at), what)
    return name


def named(entry: Field, what: str) -> tuple[Field, str]:
    """A list item's name, and the item with that name in place of its number."""
    name = slug(entry["name"], what)
    return entry.named(*entry.path[:-1], f"{what} {name}"), name


def once(what: str, entries: list[tuple[Field, Hashable]]) -> None:
    first: dict[Hashable, Field] = {}
    for at, key in entries:
        if key in first:
            at.refuse(f"{what} is on line {first[key].line} already")
        first[key] = at
