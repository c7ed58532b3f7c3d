"""A release's buttons, and why one is disabled. The services have the last word."""

from dataclasses import dataclass

from dashboard.engine.policy import Policy
from dashboard.engine.values import BatchState, State
from dashboard.models import Release, Role
from dashboard.services.common.access import Actor
from dashboard.services.policy import approvals, emergencies, freezes, rules
from dashboard.services.releases import decision_fingerprints, freshness
from dashboard.services.releases.progress import Offer
from dashboard.web.batches import Row, effect
from dashboard.web.requests import lacks


@dataclass(frozen=True)
class Button:
    action: str  # the name of its route
    label: str
    why_not: str = ""
    expect: str = ""  # what it decides on: see `decision_fingerprints`
    batch: int | None = None  # that it approves


@dataclass(frozen=True)
class Controls:
    primary: Button | None = None
    pause: Button | None = None
    rollback: Button | None = None
    force: Button | None = None
    promote: Button | None = None
    promoters: int = 1  # how many people it takes to promote


def controls_of(
    release: Release, offer: Offer | None, rows: list[Row], policy: Policy, actor: Actor, role: Role
) -> Controls:
    if not release.open:
        return Controls()
    releaser = lacks(role, Role.RELEASER, release.team)
    expects, frozen = decision_fingerprints.expects(release), release.reason_code in freezes.CODES
    stopped = release.paused or bool(release.halt_code)
    forward = not (release.rolling_back or release.outcome or release.promoted)
    gated = [
        row
        for row in rows
        if forward and row.batch.state == BatchState.PENDING and row.gate != "auto"
    ]
    primary, barred = None, _barred(release, policy, actor, role)
    if stopped:
        label = "Resume the rollback" if release.rolling_back else "Resume the release"
        primary = Button("resume", label, releaser, expects["resume"])
    elif gated and not frozen:
        primary = _approve(release, offer, rows, actor, barred)
    can_turn = not release.rolling_back and release.outcome in ("", State.SUCCEEDED)
    stuck = release.halt_code or release.problem_code
    can_force = release.rolling_back and stuck and release.change == Release.Change.TEMPLATE
    can_force = can_force and not (release.outcome or release.forced)
    force = Button("force-rollback", "Force the rollback", releaser, expects["rollback"])
    people = approvals.votes_to_promote(release, rules.plan_of(release), policy)
    why_not = _why_not_promote(release, policy, barred)
    promote = Button("promote", _promote_label(len(gated), people), why_not, expects["promote"])
    return Controls(
        force=force if can_force else None,
        primary=primary,
        pause=None if stopped else Button("pause", "Pause", releaser, expects["pause"]),
        rollback=Button("rollback", "Roll back", releaser, expects["rollback"])
        if can_turn
        else None,
        promote=promote if gated and not stopped else None,
        promoters=people,
    )


def _approve(
    release: Release, offer: Offer | None, rows: list[Row], actor: Actor, why_not: str
) -> Button | None:
    if offer and release.state == State.AWAITING_APPROVAL:
        given = [a for row in rows if row.batch.number == offer.batch for a in row.approvals]
        if any(approval.user_id == getattr(actor.user, "pk", None) for approval in given):
            why_not = "You have approved this batch; it needs someone else"
        label = f"Approve batch {offer.batch}: {effect(release, offer.adds)}"
        return Button("approve", label, why_not, offer.expect, offer.batch)
    for row in rows:
        batch = row.batch
        if batch.state != BatchState.PENDING or not batch.approvals_needed:
            continue
        if offer and offer.batch == batch.number:
            if offer.approvals >= offer.approvals_needed:
                continue
            first = "Its checks must pass first"
        else:
            earlier = [r.batch.number for r in rows[: batch.number - 1] if r.state != "skipped"]
            first = f"Batch {earlier[-1]} must be ready first" if earlier else "Not offered yet"
        return Button(
            "approve", f"Approve batch {batch.number}", why_not or first, "", batch.number
        )
    return None


def _why_not_promote(release: Release, policy: Policy, barred: str) -> str:
    if policy.every_batch:
        return f"In {release.environment} every batch needs its own approval"
    return barred or ("Not while the release is frozen" * (release.reason_code in freezes.CODES))


def _promote_label(gates: int, people: int) -> str:
    which = "the last gate" if gates == 1 else f"the remaining {gates} gates"
    return f"Skip {which}" if people == 1 else f"Ask to skip {which}: it takes {people} people"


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
    forward = release.open and not (release.rolling_back or release.outcome or release.emergency)
    admin = forward and role.includes(Role.ADMIN)
    frozen = release.reason_code in freezes.CODES
    rejectable = role.includes(Role.APPROVER) and release.state == State.AWAITING_APPROVAL
    revertible = role.includes(Role.RELEASER) and emergencies.revertible(release) is not None
    ruled = frozen or policy != Policy() or rules.began_held(release)
    bound = admin and (ruled or bool(rules.intent_of(release).required))
    offered = {
        Button("reject", "Reject with a reason…"): rejectable,
        Button("revert", "Emergency revert…"): revertible,
        Button("override-freeze", "Override the freeze…"): role == Role.ADMIN and frozen,
        Button("override", "Emergency: ship past the policy…"): bound,
    }
    return [button for button, shown in offered.items() if shown]
