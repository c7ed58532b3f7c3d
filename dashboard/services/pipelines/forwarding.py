"""Send a release or a group to the next stage. Every release there starts, or none does."""

from dataclasses import dataclass, replace

from django.db import IntegrityError, transaction
from django.utils import timezone

from dashboard.engine.values import Reason, State
from dashboard.models import Forwarding, Group, Release, Role, Workload
from dashboard.services.audit import audit_log
from dashboard.services.common import access, bus
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import Conflict
from dashboard.services.common.fingerprints import require_same
from dashboard.services.groups import starting
from dashboard.services.pipelines import elsewhere, sources, waves
from dashboard.services.pipelines.stages import Order
from dashboard.services.pipelines.waves import Leg, Wave
from dashboard.services.policy import freezes
from dashboard.services.releases import releases
from dashboard.services.scheduling import wakeups

DOING = "send a version to the next stage"


@dataclass(frozen=True)
class Sent:
    releases: list[Release]
    group: Group | None
    wave: Wave


def next_environments(release: Release) -> list[str]:
    """Where the release, or its group, can be sent. The preview finds any other obstacle."""
    if release.state != State.SUCCEEDED or not sources.has_version(release):
        return []
    later = Order(release.team_id).later(release.environment_id)
    return sorted({each.environment.name for each in later})


def preview(actor: Actor, sent: Release | Group, plan: object = None) -> Wave:
    return _as_shown(actor, sent, _wave(actor, sent, plan))


def send(
    actor: Actor,
    sent: Release | Group,
    plan: object = None,
    comment: str = "",
    expect: str | None = None,
) -> Sent:
    about = sent if isinstance(sent, Release) else None
    with audit_log.refusals_recorded(actor, DOING, team=sent.team, release=about):
        wave = _wave(actor, sent, plan)
        changed = "This differs from the preview you saw. Read the new preview"
        require_same(expect, _as_shown(actor, sent, wave).expect, changed)
        return create(actor, sent, wave, comment, automatic=False)


def create(
    actor: Actor, sent: Release | Group, wave: Wave, comment: str, *, automatic: bool
) -> Sent:
    """Record the wave's releases. It checks no permission."""
    try:
        with transaction.atomic():
            rows = Workload.objects.filter(uid__in=[leg.proposal.subject.uid for leg in wave.legs])
            wakeups.lock(rows)
            # While the clusters were read, the version may have been reverted or replaced.
            routes = waves.routes_of(sent, automatic=automatic)
            done = _start(actor, sent, wave, comment)
            for release in dict.fromkeys(route.source.release for route in routes):
                _record(actor, release, done, comment)
    except IntegrityError as error:
        raise Conflict("release_open", "A workload has just got another release") from error
    return done


def _wave(actor: Actor, sent: Release | Group, plan: object) -> Wave:
    access.require(actor, sent.team, Role.RELEASER, DOING)
    return waves.plan(waves.routes_of(sent, automatic=False), plan, automatic=False)


def _start(actor: Actor, sent: Release | Group, wave: Wave, comment: str) -> Sent:
    if isinstance(sent, Group):
        wanted = [starting.Wanted(leg.request, leg.route.source.release.order) for leg in wave.legs]
        found = [leg.proposal for leg in wave.legs]
        sender = _sender(actor, sent, wave, wave.legs[0])
        group = starting.create(sender, sent.name, wanted, found, comment)
        return Sent(list(group.releases.order_by("pk")), group, wave)
    started = []
    for leg in wave.legs:
        with waves.naming(leg.route):
            sender = _sender(actor, sent, wave, leg)
            started.append(releases.create(sender, leg.proposal, leg.request, comment))
    return Sent(started, None, wave)


def _sender(actor: Actor, sent: Release | Group, wave: Wave, leg: Leg) -> Actor:
    """One approval opens a batch for a whole group, so its members share their authors."""
    legs = wave.legs if isinstance(sent, Group) else [leg]
    return sources.sender(actor, {pk for each in legs for pk in each.made_by})


def _as_shown(actor: Actor, sent: Release | Group, wave: Wave) -> Wave:
    """With the approvals that its authors make necessary, failures elsewhere, and freezes."""
    legs, now = [], timezone.now()
    for leg in wave.legs:
        warnings = [*leg.proposal.warnings, *elsewhere.warnings_for(leg.proposal)]
        if freeze := freezes.of_environment(leg.route.environment, now):
            warnings.append(Reason(freeze.code, f"No batch can begin yet. {freeze.text}"))
        known = _sender(actor, sent, wave, leg).is_known_author
        shown = replace(leg.proposal, author_known=known, warnings=warnings)
        legs.append(replace(leg, proposal=shown))
    return replace(wave, legs=legs)


def _record(actor: Actor, source: Release, done: Sent, comment: str) -> None:
    ids = [release.pk for release in done.releases]
    started = f"release{'s' * (len(ids) > 1)} {', '.join(map(str, ids))}"
    if done.group:
        started = f"group {done.group.pk} ({done.group})"
    summary = f"Sent to {', '.join(done.wave.environments)} as {started}"
    data = {"releases": ids, "group": done.group and done.group.pk, "skipped": done.wave.skipped}
    audit_log.record(actor, "forward", summary, release=source, comment=comment, data=data)
    Forwarding.objects.filter(release=source, due_at=None).update(error="")  # no longer given up
    bus.announce(source.team_id, source.pk)
