"""Which freezes block a release, and until when."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from django.db.models import Q

from dashboard.engine.values import Reason
from dashboard.engine.windows import Span
from dashboard.models import Environment, Freeze, FreezeKind, Release

CODES = ("freeze", "stopped")  # the reason codes of a release that a freeze blocks
_FOREVER = timedelta(days=366)  # weekly freezes with no gap for this long count as endless


@dataclass(frozen=True)
class Frozen:
    reason: Reason | None  # None while no freeze is in force
    changes_at: datetime | None


def of_release(release: Release, now: datetime) -> Frozen:
    return among(current_and_coming(release.team_id, release.environment_id, now), release, now)


def among(freezes: Sequence[Freeze], release: Release, now: datetime) -> Frozen:
    """As `of_release`, from the freezes of its environment that the caller has already read."""
    return _frozen(_applying(freezes, release), release.freezes_waived, now)


def of_environment(environment: Environment, now: datetime) -> Reason | None:
    """The reason why freezes would block a release that started now, or None."""
    return _frozen(current_and_coming(environment.team_id, environment.pk, now), [], now).reason


def in_force(release: Release, now: datetime) -> list[list[int]]:
    """The freeze occurrences that block the release now, as `Release.freezes_waived` lists them."""
    covering = _in_force(release, now)
    return [_occurrence(freeze, span) for freeze, span in covering]


def waivable(release: Release, now: datetime) -> Reason | None:
    """The freezes that an override would skip: those in force now, but no later ones."""
    covering = _in_force(release, now)
    return _reason([freeze for freeze, _ in covering], release.freezes_waived, now)


def _applying(freezes: Sequence[Freeze], release: Release) -> list[Freeze]:
    """No freeze stops a rollback, and only "stop everything" stops an emergency."""
    if release.rolling_back:
        return []
    return [each for each in freezes if each.kind == FreezeKind.STOP or not release.emergency]


def _in_force(release: Release, now: datetime) -> list[tuple[Freeze, Span]]:
    freezes = _applying(current_and_coming(release.team_id, release.environment_id, now), release)
    return _covering(freezes, release.freezes_waived, now)


def current_and_coming(team_id: int, environment_id: int, now: datetime) -> list[Freeze]:
    """The environment's freezes that are in force or yet to come."""
    return list(
        Freeze.objects.filter(
            Q(environment=None) | Q(environment=environment_id),
            Q(ends_at=None) | Q(ends_at__gt=now),
            team=team_id,
            lifted_at=None,
        )
    )


def _occurrence(freeze: Freeze, span: Span) -> list[int]:
    return [freeze.pk, int(span.start.timestamp())]


def _spans(
    freezes: Sequence[Freeze], waived: Sequence[list[int]], moment: datetime
) -> list[tuple[Freeze, Span]]:
    spans = [(freeze, freeze.span(moment)) for freeze in freezes]
    return [each for each in spans if _occurrence(*each) not in waived]


def _covering(
    freezes: Sequence[Freeze], waived: Sequence[list[int]], moment: datetime
) -> list[tuple[Freeze, Span]]:
    return [each for each in _spans(freezes, waived, moment) if each[1].covers(moment)]


def _frozen(freezes: Sequence[Freeze], waived: Sequence[list[int]], now: datetime) -> Frozen:
    spans = _spans(freezes, waived, now)
    changes = [span.end if span.covers(now) else span.start for _, span in spans]
    return Frozen(_reason(freezes, waived, now), min(filter(None, changes), default=None))


def _reason(freezes: Sequence[Freeze], waived: Sequence[list[int]], now: datetime) -> Reason | None:
    """Freezes that overlap or follow each other without a gap count as one, until the last ends."""
    reasons, end, zone, last_dated = dict[str, None](), now, "", now
    while covering := _covering(freezes, waived, end):
        for freeze, span in covering:
            if span.end is None:
                text = f"{freeze.created_by} stopped all releases: {freeze.reason}"
                return Reason("stopped", text)
            reasons[freeze.reason] = None
            last_dated = max(last_dated, freeze.ends_at or now)
            if span.end > end:
                end, zone = span.end, freeze.zone
        if end - last_dated > _FOREVER:
            return Reason("freeze", f"Frozen until an admin lifts a freeze: {'; '.join(reasons)}")
    if not reasons:
        return None
    year = " %Y" if end - now > _FOREVER / 2 else ""
    until = end.astimezone(ZoneInfo(zone)).strftime(f"%a %d %b{year} %H:%M")
    return Reason("freeze", f"Frozen until {until} {zone}: {'; '.join(reasons)}")
