"""Verify the audit chains, and export their heads for a later verification."""

import hmac
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from django.conf import settings
from django.db.models import TextField
from django.db.models.functions import Cast
from django.utils import timezone

from dashboard.models import AuditEvent, AuditHead, Team
from dashboard.models.fields import VersionedJSONField
from dashboard.services.audit import audit_log
from dashboard.services.common.errors import BadInput


@dataclass(frozen=True)
class Verification:
    rows: int
    chains: int
    faults: list[str]


@dataclass(frozen=True)
class Head:
    chain: int
    team: str
    seq: int
    digest: str


def export_heads() -> str:
    heads = [asdict(head) for head in _heads()]
    return json.dumps({"version": 1, "at": timezone.now().isoformat(), "chains": heads}, indent=2)


def read_heads(text: bytes) -> list[Head]:
    try:
        exported = json.loads(text)
        heads = [Head(**head) for head in exported["chains"]]
        shapes = {tuple(type(value) for value in vars(head).values()) for head in heads}
        if exported["version"] == 1 and shapes <= {(int, str, int, str)}:
            return heads
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise BadInput("head", "The file is not one that `rolloutweb audit head` wrote")


def verify(exported: list[Head] | None = None) -> Verification:
    # Read the heads first. A row that is appended meanwhile then comes after them, which is valid.
    known = [(head, "recorded") for head in _heads()]
    known += [(head, "exported") for head in exported or ()]
    digests: dict[tuple[int, int], str | None] = {(h.chain, h.seq): None for h, _ in known}
    ends: dict[int, AuditEvent] = {}
    faults, rows = [], 0
    for event in _events():
        rows += 1
        if fault := _fault(event, ends.get(event.chain)):
            faults.append(f"{event.team or 'installation'} row {event.seq}: {fault}")
        if (event.chain, event.seq) in digests:
            digests[event.chain, event.seq] = event.digest
        ends[event.chain] = event
    for head, which in known:
        last = ends[head.chain].seq if head.chain in ends else 0
        if last < head.seq:
            faults.append(f"{head.team}: the rows after {last} are missing")
        elif digests[head.chain, head.seq] not in (None, head.digest):
            faults.append(f"{head.team} row {head.seq}: it does not match the {which} head")
    return Verification(rows, len(ends), list(dict.fromkeys(faults)))


def _heads() -> list[Head]:
    names = {
        AuditEvent.INSTALLATION: "installation",
        **dict(Team.objects.values_list("pk", "name")),
    }
    return [
        Head(head.chain, names.get(head.chain, f"team {head.chain}"), head.seq, head.digest)
        for head in AuditHead.objects.order_by("chain")
    ]


def _events() -> Iterator[AuditEvent]:
    """All rows. `data` is decoded here, so that damaged JSON is reported like any other edit."""
    rows = AuditEvent.objects.defer("data").annotate(stored=Cast("data", TextField()))
    for event in rows.order_by("chain", "seq").iterator():
        event.data = _decoded(event.stored)
        yield event


def _decoded(stored: str) -> Any:
    try:
        return VersionedJSONField().from_db_value(stored, None, None)
    except (ValueError, KeyError, TypeError):
        return None


def _fault(event: AuditEvent, previous: AuditEvent | None) -> str | None:
    expected = previous.seq + 1 if previous else 1
    if event.seq != expected:
        return f"the rows from {expected} up to it are missing"
    if event.key_id not in settings.AUDIT_KEYS:
        return f"its key {event.key_id} is not among the audit keys"
    # SQLite accepts any text as a time, and Django reads that as None.
    digest = audit_log.digest(event, previous.digest if previous else "") if event.at else "no time"
    if not hmac.compare_digest(event.digest.encode(), digest.encode()):
        return "it was edited or moved"
    if previous and event.pk < previous.pk:
        return f"it and row {previous.seq} are stored out of order"
    return None
