"""Whether an earlier stage of a pipeline lets a version go on. All of it is pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from dashboard.engine import versions
from dashboard.engine.values import Reason, Upstream
from dashboard.engine.versions import Attempt, Fate, Version

WAITS, FAILED = "upstream", "upstream_failed"  # reason codes
# A change that is applied everywhere at once may be seen in a later stage first.
HEAD_START = timedelta(seconds=10)
# Most changes upstream wake the release. This covers those that do not, such as a cluster's return.
LOOK_AGAIN = timedelta(seconds=30)


@dataclass(frozen=True)
class Place:
    """The app's workload in one environment of an earlier stage."""

    name: str
    attempts: Sequence[Attempt]
    soak: int = 0  # seconds
    replicas: int = 1
    ready: int = 1
    stale: bool = False  # the watcher has no contact with its cluster
    contacted_at: datetime | None = None


def failure(version: Version, place: Place) -> Upstream | None:
    """Why the version must get no further pod. This holds at any point of its release."""
    if (attempt := versions.attempt_of(version, place.attempts)) is None:
        return None
    if attempt.fate is Fate.HALTED:
        return _failed(f"has halted in {_where(place, attempt)}: {attempt.reason}")
    if attempt.fate is Fate.ROLLED_BACK:
        return _failed(f"was rolled back in {_where(place, attempt)}: {attempt.reason}")
    if revert := versions.revert_of(attempt, place.attempts):
        return _failed(f"was reverted in {_where(place, revert)}")
    return None


def obstacle(version: Version, place: Place, now: datetime, *, outside: bool) -> Upstream | None:
    """Why the version's first batch must not open yet, or ever. `failure` comes before this."""
    attempt, attempts = versions.attempt_of(version, place.attempts), place.attempts
    by_commit = versions.attempt_by_commit(version, attempts) is not None
    if outside and not by_commit and version.arrived_at and now < version.arrived_at + HEAD_START:
        text = f"Waiting a moment to see whether {place.name} gets this change too"
        return waits(text, now, version.arrived_at + HEAD_START)
    if attempt and attempt.open:
        return waits(f"Waiting for this version to succeed in {_where(place, attempt)}", now)
    if (
        not by_commit
        and attempts
        and attempts[-1].open
        and versions.has(attempts[-1].images, version)
    ):
        return waits(f"Waiting for a pending change in {_where(place, attempts[-1])}", now)
    if attempt and attempt.fate is Fate.SUCCEEDED and (by_commit or version.new_images):
        return _soak(version, attempt, place, now)
    if not by_commit and (running := _running(version, attempts)):
        if attempts[-1].open:
            return waits(f"Waiting for a pending change in {_where(place, attempts[-1])}", now)
        # The soak so far was another version's. The earlier stage may be about to get this one.
        since = max(running.ended_at or now, version.arrived_at or now)
        return _soak(version, running, place, now, since)
    if attempt and attempt.fate is Fate.REPLACED:
        return _failed(f"can no longer succeed in {_where(place, attempt)}: it was replaced there")
    return waits(f"Waiting for this version to be released in {place.name}", now)


def waits(text: str, now: datetime, until: datetime | None = None) -> Upstream:
    return Upstream(Reason(WAITS, text), min(until or now + LOOK_AGAIN, now + LOOK_AGAIN))


def _running(version: Version, attempts: Sequence[Attempt]) -> Attempt | None:
    """The last success, if it has the version's images."""
    last = next((each for each in reversed(attempts) if each.fate is Fate.SUCCEEDED), None)
    return last if last and versions.has(last.images, version) else None


def _soak(
    version: Version, attempt: Attempt, place: Place, now: datetime, since: datetime | None = None
) -> Upstream | None:
    until = (since or attempt.ended_at or now) + timedelta(seconds=place.soak)
    successor = next(
        (
            later
            for later in place.attempts[place.attempts.index(attempt) + 1 :]
            if later.fate is Fate.SUCCEEDED
            and not versions.same_images(later.images, attempt.images)
        ),
        None,
    )
    trouble = _trouble(attempt, until)
    if successor and (trouble or (successor.ended_at or now) < until):
        when = f"after it {trouble}" if trouble else "before its soak time was over"
        return _failed(f"was replaced in {_where(place, successor)} {when}")
    if not successor and 2 * place.ready < place.replicas:
        pods = f"{place.ready} of {place.replicas} pods are ready"
        return waits(f"Waiting for this version to recover in {place.name}, where {pods}", now)
    if trouble:
        return waits(f"Waiting for this version to run in {place.name}. It {trouble}", now)
    if now < until:
        moment = f"{until.astimezone(UTC):%d %b %H:%M:%S} UTC"
        return waits(f"This version soaks in {place.name} until {moment}", now, until)
    needed = max(until, version.arrived_at or until)
    if place.stale and not (place.contacted_at and place.contacted_at >= needed):
        return waits(f"Waiting for contact with {place.name}, to see how this version fares", now)
    return None


def _trouble(attempt: Attempt, soaked_at: datetime) -> str:
    if not attempt.had_pods:
        return "had no pod there"
    if attempt.unready:
        return "had lost most of its ready pods there"
    if attempt.idle_since and attempt.idle_since < soaked_at:
        return "had stopped running there during its soak time"
    return ""


def _failed(what_happened: str) -> Upstream:
    return Upstream(Reason(FAILED, f"This version {what_happened}"), failed=True)


def _where(place: Place, attempt: Attempt) -> str:
    return f"{place.name} (release {attempt.release})" if attempt.release else place.name
