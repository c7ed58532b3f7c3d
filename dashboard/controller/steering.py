"""Drive a claimed workload towards what its release allows, or keep a held one as it is."""

import math
from dataclasses import dataclass, field, replace
from datetime import datetime

from dashboard.controller import checking, claims, evidence, rollbacks, spares
from dashboard.controller.passes import AT_REST, SOON, Pass
from dashboard.controller.subjects import Measured
from dashboard.engine import decide
from dashboard.engine.values import Aim, Intent, Motion, Reason, State
from dashboard.kube import control, lifecycle, ownership, protection, templates
from dashboard.kube.marks import Marks
from dashboard.kube.resources import Json, Write
from dashboard.kube.workloads.base import Goal, Move, Snapshot
from dashboard.models import AuditEvent, Claim, Release
from dashboard.services.policy import rules
from dashboard.services.workloads import inspection


@dataclass(frozen=True)
class Steps:
    writes: list[Write] = field(default_factory=list)  # in order; the first failure stops the rest
    pod_writes: list[Write] = field(default_factory=list)
    busy: bool = False
    blocker: Reason | None = None

    @property
    def motion(self) -> Motion:
        return Motion(not (self.writes or self.pod_writes or self.busy), self.blocker)


def step(context: Pass, snapshot: Snapshot) -> datetime:
    release, claim = context.template_release, context.claim
    active = release is not None and not release.outcome
    kept = bool(claims.next_plan(context)) and not claims.returning(context)
    if claim and not active and not kept:
        return claims.hand_back(context, claim, snapshot)
    if release and not active and (claim is None or claim.phase == Claim.Phase.TAKING):
        context.end(release)
        context.commit()
        return context.now

    unclaimed = claim is None or claim.phase == Claim.Phase.TAKING
    if release and release.opened and unclaimed and not release.applied:
        if not (release.halt_code or release.paused or release.rolling_back):
            if not claims.take_for_release(context, release, snapshot):
                context.commit()
                return context.now
        elif claim:
            context.end_claim(claim)  # never written, so there is nothing to hand back
            context.commit()
            return context.now
    elif context.hold and unclaimed and not (release and release.applied):
        if other := inspection.foreign_claim(snapshot.obj, claim):
            context.notify(
                Reason("claimed", f"This workload is not held: it is claimed by {other}")
            )
            later: datetime | None = context.after(AT_REST)
        else:
            later = claims.take_for_hold(context, context.hold, snapshot)
        if later and claim:
            context.end_claim(claim)
        if later and (claim or not release):
            context.commit()
            return context.now if claim else later
    if release and active:
        return _drive(context, release, snapshot)
    assert context.claim
    return _keep(context, context.claim, snapshot)


def _drive(context: Pass, release: Release, snapshot: Snapshot) -> datetime:
    intent, before, claim = rules.intent_of(release), release.progress, context.claim
    if claim and intent.rolling_back:
        rollbacks.halt_if_stable_cannot_start(context, release, snapshot)
    elif claim:
        claim.unready = claim.unready if before.opened else claims.unready(snapshot)
        if not before.halt:
            claims.halt_if_unsupported(context, release, snapshot, claim.original)
    before = release.progress
    goal = _goal(context, release, intent, snapshot)
    tally = evidence.tally(context, snapshot, goal, rolling_back=intent.rolling_back)
    if goal.forced:
        tally = replace(tally, tolerated=tally.total)
    goal = replace(goal, aim=decide.aim(intent, before, tally, context.now))
    if claim is None:
        steps = Steps()
    elif before.opened or release.applied or intent.rolling_back:
        goal = spares.limited(context, release, snapshot, goal)
        _record_other_versions(context, claim, release, snapshot, goal)
        steps = _steps(context, claim, snapshot, goal, release)
    else:
        # Claimed, and started here: until the first gate opens the cluster hears nothing of it.
        _record_other_versions(context, claim, release, snapshot, goal)
        steps = _steps(context, claim, snapshot, _idle_goal(context, claim, snapshot), None)
    labels = evidence.show_pods(context, release, intent, snapshot, goal)
    steps = replace(steps, pod_writes=[*steps.pod_writes, *(labels if claim else ())])

    measured = Measured(snapshot.pods_of(release.digest) if before.opened else [])
    if checking.watch(context, release, intent, measured):
        return step(context, snapshot)
    if claim is None and intent.rolling_back:
        context.conclude(
            release, State.ROLLED_BACK, before.cause or Reason("requested", "Rolled back")
        )
    else:
        context.accept(release, decide.advance(intent, before, tally, steps.motion, context.now))
    context.report(steps.blocker or tally.problem)
    after = release.progress
    turned = (after.opened, after.halt, after.outcome, release.rolling_back)
    if turned != (before.opened, before.halt, before.outcome, intent.rolling_back):
        if claim:
            claims.settle_stable(claim, release)
        context.commit()
        return step(context, snapshot)
    if checking.start(context, release, intent, measured):
        return step(context, snapshot)

    if steps.motion.quiet:
        evidence.refresh_warnings(context, release, snapshot)
    _act(context, steps)
    soonest = evidence.next_available(snapshot, goal)
    return evidence.next_pass(context, release, intent, steps.motion, soonest)


def _keep(context: Pass, claim: Claim, snapshot: Snapshot) -> datetime:
    """Hold the workload at its stable template. A finished release ends once that is seen."""
    release, spec = context.template_release, claims.spec_digest(context, snapshot)
    stable = templates.digest(claim.stable)
    claim.leftovers = {}
    if release:
        claim.contested, claim.drifts, claim.yielded = False, [], []
        reverted = release.cause_code == "reverted"
        rejected = release.outcome == State.ROLLED_BACK and release.applied and not reverted
        claim.rejected = release.digest if rejected else ""
    unwanted = snapshot.pods_of(spec) or claims.rewound(context, snapshot)
    if spec == claim.rejected and unwanted and not release:
        # Under another code, so that our own rewinding is not taken for a withdrawal below.
        text = "Pods were started from the template that was rolled back, and are being replaced"
        context.notify(Reason("excess", text))
    elif spec == claim.rejected:
        text = (
            "The template that was rolled back has been applied again. No pod will run it. "
            "Revert the change in Git, or wherever it is deployed from. "
            "To try it again, start a release of it here"
        )
        context.notify(Reason("rejected", text))
    else:
        if spec == stable and context.workload.notice_code == "rejected":
            # Its owner has withdrawn it, so if it comes yet again, they mean it.
            claim.rejected = ""
        if spec == stable and claim.contested and not claims.overruled(context, snapshot):
            claim.contested, claim.drifts = False, []
        unprotected = Reason(protection.UNPROTECTED, claim.unprotected)
        context.notify(unprotected if claim.unprotected else None, audited=False)

    steps = _steps(context, claim, snapshot, _idle_goal(context, claim, snapshot), None)
    if release and steps.motion.quiet:
        context.end(release)
        context.commit()
        return context.now
    _act(context, steps)
    return context.after(AT_REST if steps.motion.quiet else SOON)


def _record_other_versions(
    context: Pass, claim: Claim, release: Release, snapshot: Snapshot, goal: Goal
) -> None:
    """Scaling can start pods of a version that has been superseded, or is being rolled back."""
    # The release's own pods are left to the engine, unless its rollback has stopped.
    stopped = goal.leftovers if release.rolling_back else {}
    allowed = {**claim.leftovers, release.digest: math.inf, **stopped}
    for digest, count in snapshot.versions_besides(claim.stable).items():
        if count > allowed.get(digest, 0):
            images = ", ".join(templates.images(snapshot.template_of(digest) or {}).values())
            which = "the new version" if digest == release.digest else "another version"
            text = (
                f"More pods run {which} ({images or 'unknown'}) than were approved; "
                "they are being returned to the stable one"
            )
            if not AuditEvent.objects.filter(release=release.pk, summary=text).exists():
                context.note("excess", text)


def _act(context: Pass, steps: Steps) -> None:
    if not context.committed:
        context.commit()
    context.write(steps.writes)
    context.write_pods(steps.pod_writes)


def _goal(context: Pass, release: Release, intent: Intent, snapshot: Snapshot) -> Goal:
    claim = context.claim
    return Goal(
        template=release.previous if intent.rolling_back else release.template,
        stable=release.previous,
        aim=Aim(0),
        plan=intent.plan.without_waits() if intent.rolling_back else intent.plan,
        original=claim.original if claim else {},
        wrote=claims.overrides(context, snapshot),
        now=context.now,
        leftovers=_leftovers(claim, release, intent, snapshot) if claim else {},
        began=release.created_at,
        forced=intent.rolling_back and release.forced,
        yielded=claim.yielded if claim else (),
        rewound=claims.rewound(context, snapshot),
    )


def _leftovers(
    claim: Claim, release: Release, intent: Intent, snapshot: Snapshot
) -> dict[str, int]:
    """How many pods of versions that are on their way out may stay for now."""
    if not intent.rolling_back:
        return dict(claim.leftovers)
    if not (intent.paused or intent.freeze or release.halt_code):
        return {}
    progress = replace(release.progress, total=snapshot.replicas)
    approved = decide.target_of(replace(intent, rolling_back=False), progress)
    return {**claim.leftovers, release.digest: approved}


def _idle_goal(context: Pass, claim: Claim, snapshot: Snapshot) -> Goal:
    pending = snapshot.digest != templates.digest(claim.stable)
    # What a halted rollback has left stays, until the release in its place has begun.
    frozen = bool(claim.leftovers)
    pending &= not frozen
    return Goal(
        template=snapshot.template if pending else claim.stable,
        stable=claim.stable,
        aim=Aim(0 if pending else snapshot.replicas, frozen=frozen, rest=True),
        plan=None,
        original=claim.original,
        wrote=claims.overrides(context, snapshot),
        now=context.now,
        leftovers=claim.leftovers,
        rewound=claims.rewound(context, snapshot),
    )


def _steps(
    context: Pass, claim: Claim, snapshot: Snapshot, goal: Goal, release: Release | None
) -> Steps:
    move = context.kind.move(snapshot, goal)
    given_up = set(goal.yielded) - {"strategy"}  # which the move has allowed for
    move = replace(move, settings={p: v for p, v in move.settings.items() if p not in given_up})
    context.unfinished = move.brief
    health = claims.health(context, claim, snapshot, release)
    if claim.contested and claims.overruled(context, snapshot):
        return Steps(control.report(context.kind, snapshot.obj, health))
    wanted, template = _wanted(context, claim, snapshot, move, release)
    patch = control.control(
        context.kind, snapshot.obj, wanted, goal.wrote, claim.original, template, health
    )
    if patch:
        claim.owners = ownership.without_us(snapshot.obj, claim.owners)
    if patch or not snapshot.observed:
        # Until it has seen the patch, the native controller would answer our writes by old rules.
        return Steps(patch, busy=True, blocker=move.blocker)
    writes = [*move.writes, *_return_fields(context, claim, snapshot)]
    return Steps(writes, _hook_writes(context, snapshot, goal, move), move.busy, move.blocker)


def _return_fields(context: Pass, claim: Claim, snapshot: Snapshot) -> list[Write]:
    """Give up all that we wrote but the hold, so that the owner's apply meets no conflict."""
    # These stay ours, so that a server-side apply cannot lift the hold unasked.
    holding = context.kind.holding(claims.overrides(context, snapshot))
    kept = [*(f"spec.{path}" for path in holding), "metadata.annotations"]
    if context.release and not context.template_release:
        kept.append("spec.replicas")
    return control.return_fields(context.kind, snapshot.obj, claim.owners, claim.original, kept)


def _wanted(
    context: Pass, claim: Claim, snapshot: Snapshot, move: Move, release: Release | None
) -> tuple[Marks, Json | None]:
    """The marks to write, and the template if that must change with them."""
    stable, spec = templates.digest(claim.stable), claims.spec_digest(context, snapshot)
    restored = bool(release and rollbacks.has_begun(context, release, snapshot))
    # With the stable template in the spec, Kubernetes itself may remove new pods.
    returning = bool(release and release.rolling_back and not (release.paused or release.halt_code))
    template = None
    if move.rewind:
        template = claim.stable
    elif release and not release.rolling_back:
        template = release.template
    elif returning and not (restored and context.hold):
        # Under a hold only once: a GitOps tool would put the rejected template back for ever.
        template = claim.stable
    wanted = Marks(
        claim=str(claim.key),
        release=release.pk if release else None,
        restored=restored or returning,
        behind=spec if move.rewind and spec != stable else "",
        wrote=move.settings,
        stable=stable,
    )
    differs = template is not None and templates.digest(template) != snapshot.digest
    return wanted, template if differs else None


def _hook_writes(context: Pass, snapshot: Snapshot, goal: Goal, move: Move) -> list[Write]:
    if not context.kind.drives_hooks:
        return []
    writes = []
    if not goal.aim.frozen or goal.digest == goal.stable_digest:
        writes += lifecycle.cancel_pre_delete(snapshot.pods, move.victims, context.now)
    if goal.plan:
        hooks = goal.plan.lifecycle
        writes += lifecycle.admit(snapshot.pods_of(goal.digest), hooks.pre_normal, context.now)
    if context.template_release and (
        hook := rules.plan_of(context.template_release).lifecycle.pre_delete
    ):
        writes += lifecycle.open_gates(snapshot.pods, context.now) if hook.mark_not_ready else []
        writes += (
            lifecycle.unpin(snapshot.leaving, hook) if context.template_release.rolling_back else []
        )
    return writes
