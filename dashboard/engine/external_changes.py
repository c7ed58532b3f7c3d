"""What somebody else has done to a workload, judged from our record and what is there now."""

from dataclasses import dataclass
from enum import Enum, auto


class ExternalChange(Enum):
    BYPASSED = auto()  # they lifted our hold on the workload, and they win
    SUPERSEDED = auto()  # a newer template arrived during a release
    REVERTED = auto()  # the stable template came back during a release
    CHANGED = auto()  # a new template arrived on a held workload between releases


@dataclass(frozen=True)
class ReleaseDigests:
    """An open release's templates, by digest."""

    base: str  # what the spec said when it started
    template: str
    applied: bool  # the spec has said `template`
    rolling_back: bool


@dataclass(frozen=True)
class Situation:
    spec: str
    stable: str
    rejected: str  # rolled back, so its return opens no release
    claimed: bool  # we have taken the workload over, and not begun to hand it back
    holding: bool
    change: ReleaseDigests | None


def judge(seen: Situation) -> ExternalChange | None:
    if seen.claimed and not seen.holding:
        return ExternalChange.BYPASSED
    change = seen.change
    if change is None:
        fresh = seen.spec not in (seen.stable, seen.rejected)
        return ExternalChange.CHANGED if seen.claimed and fresh else None
    if change.applied and seen.spec == seen.stable and not change.rolling_back:
        return ExternalChange.REVERTED
    if change.applied:
        expected = {change.template, seen.stable}
    elif seen.claimed:
        # Held, the same change may arrive from outside too, and goes nowhere without its gates.
        expected = {change.base, change.template, seen.stable}
    else:
        expected = {change.base}
    return None if seen.spec in expected else ExternalChange.SUPERSEDED
