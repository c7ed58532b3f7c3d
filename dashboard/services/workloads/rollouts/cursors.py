"""What a wait has seen so far. The caller keeps it, so a wait outlives a restart of the server."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from django.core import signing

from dashboard.services.common.errors import BadInput
from dashboard.services.workloads.rollouts.search import Place
from dashboard.services.workloads.rollouts.verdicts import Result, Verdict


@dataclass
class Cursor:
    began: float
    arrived: float  # when a workload was last seen for the first time
    # By `key_of`: the ID of the awaited release, or else the digest of the awaited template.
    awaited: dict[str, int | str] = field(default_factory=dict)
    done: list[str] = field(default_factory=list)

    @property
    def began_at(self) -> datetime:
        return datetime.fromtimestamp(self.began, UTC)

    @property
    def is_empty(self) -> bool:
        return not (self.awaited or self.done)

    def knows(self, key: str) -> bool:
        return key in self.awaited or key in self.done

    def note(self, verdict: Verdict, now: float) -> None:
        key = key_of(verdict.place)
        if not self.knows(key):
            self.arrived = now
        if verdict.result is Result.DONE:
            self.awaited.pop(key, None)
            self.done.append(key)
        else:
            self.awaited[key] = verdict.release.pk if verdict.release else verdict.digest


def key_of(place: Place) -> str:
    return f"{place.environment.pk}/{place.namespace}/{place.kind}/{place.name}"


def encode(cursor: Cursor, question: str) -> str:
    return signing.dumps(vars(cursor), salt=f"rollouts {question}", compress=True)


def decode(text: str, question: str) -> Cursor:
    try:
        return Cursor(**signing.loads(text, salt=f"rollouts {question}"))
    except signing.BadSignature:
        message = "The cursor is not from an answer to this request. Send the same other fields"
        raise BadInput("cursor", message) from None
