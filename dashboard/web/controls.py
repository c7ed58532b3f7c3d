"""A release's buttons, and why one is disabled. The services have the last word."""

from dataclasses import dataclass

from dashboard.engine.policy import Policy
from dashboard.engine.values import BatchState, State
from dashboard.models import Release, Role
from dashboard.services import emergencies, freshness, rules
from dashboard.services.access import Actor
from dashboard.services.progress import Offer
from dashboard.web.batches import Row, effect
from dashboard.web.requests import lacks


@dataclass(frozen=True)
class Button:
    action: str  # the name of its route
    label: str
    why_not: str = ""


@dataclass(frozen=True)
class Controls:
    primary: Button | None = None
    pause: Button | None = None
    rollback: Button | None = None
    force: Button | None = None
    promote: Button | None = None


def controls_of(
    release: Release, offer: Offer | None, rows: list[Row], policy: Policy, actor: Actor, role: Role
) -> Controls:
    if not release.open:
        return Controls()
    releaser = lacks(role, Role.RELEASER, release.team)
    stopped = release.paused or bool(release.halt_code)
    forward = not (release.back or release.outcome or release.promoted)
    gated = [
        row
        for row in rows
        if forward and row.batch.state == BatchState.PENDING and row.gate != "auto"
    ]
    primary, barred = None, _barred(release, policy, actor, role)
    if stopped:
        label = "Resume the rollback" if release.back else "Resume the release"
        primary = Button("resume", label, releaser)
    elif gated and release.reason_code not in ("freeze", "stopped"):
        primary = _approve(release, offer, rows, actor, barred)
    can_turn = not release.back and release.outcome in ("", State.SUCCEEDED)
    stuck = release.halt_code or release.problem_code
    can_force = release.back and stuck and release.change == Release.Change.TEMPLATE
    can_force = can_force and not (release.outcome or release.forced)
    return Controls(
        force=Button("force-rollback", "Force the rollback", releaser) if can_force else None,
        primary=primary,
        pause=None if stopped else Button("pause", "Pause", releaser),
        rollback=Button("rollback", "Roll back", releaser) if can_turn else None,
        promote=_promote(release, gated, policy, barred) if gated and not stopped else None,
    )


def _approve(
    release: Release, offer: Offer | None, rows: list[Row], actor: Actor, why_not: str
) -> Button | None:
    if offer and release.state == State.AWAITING_APPROVAL:
        given = [a for row in rows if row.batch.number == offer.batch for a in row.approvals]
        if any(approval.user_id == getattr(actor.user, "pk", None) for approval in given):
            why_not = "You have approved this batch; it needs someone else"
        label = f"Approve batch {offer.batch}: {effect(release, offer.adds)}"
        return Button("approve", label, why_not)
    for row in rows:
        batch = row.batch
        passed = offer and offer.batch == batch.number
        if batch.state == BatchState.PENDING and batch.approvals_needed and not passed:
            earlier = [r.batch.number for r in rows[: batch.number - 1] if r.state != "skipped"]
            first = f"Batch {earlier[-1]} must be ready first" if earlier else "Not offered yet"
            return Button("approve", f"Approve batch {batch.number}", why_not or first)
    return None


def _promote(release: Release, gated: list[Row], policy: Policy, why_not: str) -> Button:
    if policy.every_batch:
        why_not = f"In {release.environment} every batch needs its own approval"
    gates = "the last gate" if len(gated) == 1 else f"the remaining {len(gated)} gates"
    people = rules.votes_to_promote(release, rules.plan_of(release), policy)
    label = f"Skip {gates}" if people == 1 else f"Ask to skip {gates}: it takes {people} people"
    return Button("promote", label, why_not)


def _barred(release: Release, policy: Policy, actor: Actor, role: Role) -> str:
    """Why this person cannot approve this release at all."""
    own = actor.name in release.authors and policy.no_self_approval
    return (
        lacks(role, Role.APPROVER, release.team)
        or "This is your own release" * own
        or freshness.why_stale(release)
    )


def exceptions_of(release: Release, policy: Policy, role: Role) -> list[Button]:
    """The ways out that need a reason, for those who may take them."""
    forward = release.open and not (release.back or release.outcome or release.emergency)
    admin = forward and role.includes(Role.ADMIN)
    frozen = release.reason_code in ("freeze", "stopped")
    rejectable = role.includes(Role.APPROVER) and release.state == State.AWAITING_APPROVAL
    revertible = role.includes(Role.RELEASER) and emergencies.revertible(release) is not None
    bound = admin and (frozen or policy != Policy() or bool(rules.intent_of(release).required))
    offered = {
        Button("reject", "Reject with a reason…"): rejectable,
        Button("revert", "Emergency revert…"): revertible,
        Button("override-freeze", "Override the freeze…"): role == Role.ADMIN and frozen,
        Button("override", "Emergency: ship past the policy…"): bound,
    }
    return [button for button, shown in offered.items() if shown]
