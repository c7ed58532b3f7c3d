"""What each decision on a release is about, as a fingerprint.

A page or a script sends it back as `expect`. If the release has moved on, the decision is refused.
Each fingerprint covers only what changes the meaning of its decision, so that stopping stays easy.
"""

from datetime import timedelta

from django.utils import timezone

from dashboard.models import AuditEvent, Release
from dashboard.services.common.access import Actor
from dashboard.services.common.fingerprints import fingerprint, require_same
from dashboard.services.policy import freezes
from dashboard.services.releases import progress

DOUBLE_CLICK = timedelta(seconds=10)


def expects(release: Release) -> dict[str, str]:
    """By decision. An approval and a rejection have the `expect` of the gate on offer."""
    stopped = release.paused or release.halt_code
    stop = progress.last_stop(release, "pause", "halted", "resume") if stopped else None
    direction = (release.pk, release.digest, release.rolling_back)
    standstill = (*direction, release.paused, release.halt_code, stop and stop.pk)
    # Rolling back again resumes a rollback, so it must not undo a pause that it has not seen.
    pause = (
        progress.last_stop(release, "pause") if release.rolling_back and release.paused else None
    )
    # The next gate's coming on offer is no news. Its withdrawal is.
    withdrawals = release.opening - bool(release.offered_at)
    # A pause or a halt hides a freeze from the release's reason.
    held = stopped or release.reason_code in freezes.CODES
    emergency = fingerprint(*standstill, freezes.in_force(release, timezone.now()) if held else [])
    return {
        "pause": fingerprint(*direction),
        "resume": fingerprint(*standstill),
        "rollback": fingerprint(*direction, pause and pause.pk),
        "promote": fingerprint(*standstill, release.opened, withdrawals),
        "override": emergency,
        "override_freeze": emergency,
    }


def require_seen(release: Release, decision: str, expect: str | None) -> None:
    if expect is not None:
        require_same(expect, expects(release)[decision], _what_changed(release))


def _what_changed(release: Release) -> str:
    now = "It is rolling back: " if release.rolling_back and not release.paused else ""
    return f"The release has changed since you saw it, so nothing was done. {now}{release.reason}"


def just_decided(actor: Actor, release: Release, action: str, expect: str) -> bool:
    """Whether this very decision was the last that anyone made, a moment ago."""
    recent = AuditEvent.objects.filter(
        release=release.pk, chain=release.team_id, at__gte=timezone.now() - DOUBLE_CLICK
    )
    decisions = recent.exclude(source="controller").exclude(action__in=("refused", "comment"))
    last = decisions.order_by("at", "id").last()
    made = last and (last.actor, last.action, last.data.get("expect"))
    return made == (actor.name, action, expect)
