"""Export rows as CSV or JSON Lines, one chunk at a time."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import TypeVar

from django.db.models import Model, Q, QuerySet

Row = TypeVar("Row", bound=Model)
Values = Mapping[str, object]

CHUNK = 1000
FORMATS = {"csv": "text/csv; charset=utf-8", "jsonl": "application/jsonl; charset=utf-8"}
# Where a spreadsheet could find a formula: at the start of a cell, or after anything that it may
# take for a separator, as it does a semicolon in much of Europe.
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[ "\xa0\u3000]*[-=+@\uff0d\uff1d\uff0b\uff20])|^(?=[\t\r])')


def past(rows: QuerySet[Row], at: datetime, pk: int, *, backwards: bool = False) -> QuerySet[Row]:
    """The rows after this position in the order of `at` and id, or with `backwards` before it."""
    if backwards:
        return rows.filter(Q(at__lt=at) | Q(pk__lt=pk), at__lte=at)
    return rows.filter(Q(at__gt=at) | Q(pk__gt=pk), at__gte=at)


def in_order(rows: QuerySet[Row]) -> Iterator[list[Row]]:
    """Each chunk is a query of its own, so a slow download holds no cursor or snapshot open."""
    rest = rows = rows.order_by("at", "id")
    while chunk := list(rest[:CHUNK]):
        yield chunk
        rest = past(rows, chunk[-1].serializable_value("at"), chunk[-1].pk)


def encode(form: str, columns: Sequence[str], rows: Iterable[Values]) -> Iterator[bytes]:
    if form == "csv":
        # Without the byte order mark, Excel does not read it as UTF-8.
        yield "\ufeff".encode() + _csv([columns])
    remaining = iter(rows)
    while chunk := list(islice(remaining, CHUNK)):
        if form == "csv":
            yield _csv([_cell(row[name]) for name in columns] for row in chunk)
        else:
            yield "".join(json.dumps(row, default=_time) + "\n" for row in chunk).encode()


def _csv(lines: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(lines)
    return text.getvalue().encode()


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return _time(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _FORMULA.sub(lambda found: f"{found[0]}'", text)


def _time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
