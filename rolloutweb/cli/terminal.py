"""Output and failures of the client commands. Text from the server is printed only through here."""

import json
import sys
from collections.abc import Iterable, Sequence

import click

_JOINERS = "\u200c\u200d"  # invisible, but part of emoji and of several scripts


def plain(text: object) -> str:
    """One line, with the characters escaped that a terminal or a CI log could interpret."""
    return "".join(
        c if c.isprintable() or c in _JOINERS else " " if c.isspace() else ascii(c)[1:-1]
        for c in str(text)
    )


def minute(time: str) -> str:
    """An ISO 8601 time as a table shows it."""
    return time[:16].replace("T", " ")


class Failed(click.ClickException):
    exit_code = 1

    def __init__(self, message: str) -> None:
        super().__init__(plain(message))


class BadInput(Failed):
    exit_code = 2


def say(text: str = "", *, err: bool = False) -> None:
    # An arrow that the locale lacks must not fail a command whose work is done.
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    click.echo(plain(text).encode(encoding, "backslashreplace").decode(encoding), err=err)


def warn(warnings: Iterable[dict[str, str]]) -> None:
    for warning in warnings:
        say(f"Warning: {warning['text']}", err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "") -> None:
    cells = [[plain(cell) or "-" for cell in row] for row in rows]
    if not cells:
        say(empty, err=True)
        return
    widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
    for row in [headings, *cells]:
        say("  ".join(c.ljust(width) for c, width in zip(row, widths, strict=True)).rstrip())
