"""A claim's life: take a workload over, keep its record true, hand it back."""

from dataclasses import replace
from datetime import datetime, timedelta
from uuid import UUID

from dashboard.controller import versions
from dashboard.controller.passes import AT_REST, SOON, Pass
from dashboard.controller.protection import IN_FORCE
from dashboard.engine import decide
from dashboard.engine.surge import Cause
from dashboard.engine.values import Reason, State
from dashboard.kube import control, lifecycle, marks, ownership, running, templates
from dashboard.kube.marks import Health, Marks
from dashboard.kube.resources import Json, Write, dig
from dashboard.kube.workloads.base import Snapshot
from dashboard.models import Claim, Hold, Release
from dashboard.plans.parse import parse_plan
from dashboard.services.policy import rules
from dashboard.services.workloads import inventory

# This many bypasses in this long are a deploy tool at work, and holding again would only fight it.
BYPASS_LIMIT = 3
BYPASS_WINDOW = timedelta(minutes=10)


def our_marks(context: Pass, snapshot: Snapshot) -> Marks | None:
    found = marks.read(snapshot.obj)
    return found if found and context.claim and found.claim == str(context.claim.key) else None


def overrides(context: Pass, snapshot: Snapshot) -> Json:
    """The spec fields that are ours for now, with the values that we gave them."""
    if found := our_marks(context, snapshot):
        return found.wrote
    if context.claim is None or context.claim.phase != Claim.Phase.HELD:
        return {}
    # Someone removed the marks. What differs from the record must not become the original.
    own = context.claim.original  # one recorded by an earlier version may lack a setting
    live = {path: dig(snapshot.obj, f"spec.{path}") for path in context.kind.settings}
    return {path: value for path, value in live.items() if value != own.get(path, value)}


def spec_digest(context: Pass, snapshot: Snapshot) -> str:
    """The template that the workload's owner means it to have."""
    found = our_marks(context, snapshot)
    if not (found and context.claim and rewound(context, snapshot)):
        return snapshot.digest
    known = [
        context.template_release.digest if context.template_release else "",
        context.claim.rejected,
    ]
    return found.completed(known).behind


def rewound(context: Pass, snapshot: Snapshot) -> bool:
    found = our_marks(context, snapshot)
    stable = context.claim and templates.digest(context.claim.stable)
    return bool(found and found.behind) and snapshot.digest == stable


def copied_from(context: Pass, snapshot: Snapshot) -> Claim | None:
    """The claim of ours whose marks have reached this workload by way of a backup."""
    found = marks.read(snapshot.obj)
    if found is None or our_marks(context, snapshot):
        return None
    try:
        claims = Claim.objects.filter(key=UUID(found.claim), workload__kind=context.kind.name)
    except ValueError:
        return None
    return claims.exclude(workload_uid=context.workload.uid, ended_at=None).first()


def health(context: Pass, claim: Claim, snapshot: Snapshot, release: Release | None) -> Health:
    """What to tell a GitOps tool. `release` is the one that the cluster knows of, if any."""
    if context.release and context.release.halt_code:
        return Health("degraded", f"Release {context.release.pk} is halted: {context.release.halt}")
    if release and release.rolling_back and release.cause_code != "reverted":
        # Otherwise the sync that brought the change would pass once the stable version is back.
        return Health("degraded", f"Release {release.pk} is rolling back: {release.cause}")
    spec = spec_digest(context, snapshot)
    if not release and spec == claim.rejected:
        return Health("degraded", "This template was rolled back. Revert the change in Git")
    return Health("progressing" if release or spec != templates.digest(claim.stable) else "idle")


def overruled(context: Pass, snapshot: Snapshot) -> bool:
    """Whether someone has undone the stable template that we put in the spec to take pods back."""
    found = our_marks(context, snapshot)
    return bool(found and found.behind) and not rewound(context, snapshot)


def next_plan(context: Pass) -> Json:
    """The plan under which a change from outside opens a release; empty if it opens none."""
    return context.hold.plan if context.hold else context.claim.next_plan if context.claim else {}


def returning(context: Pass) -> bool:
    return context.claim is not None and context.claim.phase == Claim.Phase.RETURNING


def catch_up(context: Pass, snapshot: Snapshot) -> None:
    """Record what runs, and what the marks show an earlier pass to have written."""
    inventory.record_running(context.workload, running.from_pods(snapshot))
    claim, release, found = context.claim, context.template_release, our_marks(context, snapshot)
    if claim is None:
        return
    if release and not release.outcome and claim.phase == Claim.Phase.RETURNING:
        # Rolled back at the last moment.
        claim.phase = Claim.Phase.TAKING
    if found and claim.phase == Claim.Phase.TAKING:
        claim.phase = Claim.Phase.HELD
        if context.hold and release is None and not claim.unprotected:
            context.note("held", IN_FORCE)
    if found and release and found.release == release.pk:
        release.applied = True
    _follow_settings(context, claim, snapshot)
    settle_stable(claim, release)
    claim.hold = context.hold or claim.hold
    pending = spec_digest(context, snapshot) not in (templates.digest(claim.stable), claim.rejected)
    if pending and claim.phase == Claim.Phase.HELD:
        # A change that is behind a hold's gates stays there, even if the hold has since been
        # lifted or its selector no longer matches.
        context.hold = claim.hold


def _follow_settings(context: Pass, claim: Claim, snapshot: Snapshot) -> None:
    """What the owner applies over a value of ours is the workload's own, and we leave it be."""
    wrote = overrides(context, snapshot)
    claim.original = control.own_settings(context.kind, snapshot.obj, claim.original, wrote)
    # With the owner's surge back, the autoscaler would climb to its maximum.
    insisting = (
        context.template_release and context.template_release.surge.get("cause") == Cause.AUTOSCALER
    )
    for path in control.drifted(snapshot.obj, wrote):
        who = ownership.writer_of(snapshot.obj, f"spec.{path}")
        if path in context.kind.holding(wrote) and path != context.kind.hold_field:
            context.note("drift", f"{who} reverted spec.{path}; it is being put right")
        elif path in claim.yielded or (path == "strategy" and insisting):
            continue
        elif context.kind.gives_way(snapshot.obj, path, wrote[path]):
            claim.yielded = [*claim.yielded, path]
            context.note(
                "drift", f"{who} applied its own spec.{path}, which the release now keeps to"
            )


def settle_stable(claim: Claim, release: Release | None) -> None:
    if release:
        claim.stable = release.template if release.outcome == State.SUCCEEDED else release.previous


def take_for_release(context: Pass, release: Release, snapshot: Snapshot) -> bool:
    """Claim the workload as it is now, or stop the release if that cannot be."""
    original = control.own_settings(context.kind, snapshot.obj, {}, {})
    stable = context.kind.serving(snapshot) or release.previous
    if templates.digest(stable) == release.digest:
        cause = Reason("superseded", "The cluster has rolled this version out by itself")
        context.conclude(release, State.SUPERSEDED, cause)
        return False
    if halt_if_unsupported(context, release, snapshot, original):
        return False
    release.previous = stable
    take(context, snapshot, original, stable)
    return True


def halt_if_unsupported(
    context: Pass, release: Release, snapshot: Snapshot, original: Json
) -> bool:
    """The workload may have changed since its plan was accepted."""
    # Limits that no longer fit its size are clamped as it moves, so they are no reason to stop.
    plan = replace(rules.plan_of(release), max_surge=None, max_unavailable=None)
    if refusal := context.kind.refusal(snapshot, original, plan, hold=False):
        context.accept(release, decide.halted(release.progress, Reason("unsupported", refusal)))
    return bool(refusal)


def take_for_hold(context: Pass, hold: Hold, snapshot: Snapshot) -> datetime | None:
    """Claim the workload, or say why not yet and when to look again."""
    plan, kind = parse_plan(hold.plan), context.kind
    original = control.own_settings(kind, snapshot.obj, {}, {})
    if refusal := kind.refusal(snapshot, original, plan, hold=True):
        context.notify(Reason("unsupported", f"This workload is not held. {refusal}"))
        return context.after(AT_REST)

    bypasses = context.workload.claims.filter(bypassed=True, ended_at__isnull=False)
    times = [c.ended_at for c in bypasses.order_by("-ended_at")[:BYPASS_LIMIT] if c.ended_at]
    times = [moment for moment in times if moment > hold.created_at]
    if len(times) == BYPASS_LIMIT and context.now < times[-1] + BYPASS_WINDOW:
        text = (
            f"The hold keeps being lifted, so it is off for now. If a manifest sets "
            f"spec.{kind.hold_field}, remove that field from it, or install the admission "
            "policy that `rolloutweb gitops keep-holds` prints"
        )
        context.notify(Reason("contested", text))
        return times[-1] + BYPASS_WINDOW

    # Freezing a rollout that is under way would undo what its owner has just decided.
    with_pods = {pod.revision for pod in snapshot.pods}
    still = with_pods <= {snapshot.digest} or (len(with_pods) == 1 and kind.holds(snapshot.obj, {}))
    # Between two pods of a rollout, those that remain can all be new already.
    whole = len(snapshot.pods) >= snapshot.replicas or len(snapshot.revisions) == 1
    started = snapshot.observed and whole and (snapshot.pods or not snapshot.replicas)
    # A deploy tool that waits for the rollout would fail on a pause, and might uninstall it.
    started = started and context.kind.rolled_out(snapshot)
    progress = [pod.created for pod in snapshot.pods_of(snapshot.digest)]
    overdue = max([hold.created_at, *times, *progress]) + timedelta(seconds=plan.deadline)
    stable = kind.serving(snapshot)
    if stable is None or not ((still and started) or context.now >= overdue):
        text = "The hold begins when the rollout that is under way has finished"
        context.notify(Reason("waiting", text), audited=False)
        return overdue if overdue > context.now else context.after(AT_REST)
    take(context, snapshot, original, stable)
    return None


def unready(snapshot: Snapshot) -> int:
    return max(0, snapshot.replicas - sum(pod.ready for pod in snapshot.pods))


def reprieve(context: Pass, snapshot: Snapshot) -> list[Write]:
    """Return the pods that wait for a handler on our account. Done once it writes nothing."""
    writes = (
        lifecycle.cancel_pre_delete(snapshot.pods, (), context.now)
        if context.kind.drives_hooks
        else []
    )
    context.write_pods(writes)
    return writes


def hand_back(context: Pass, claim: Claim, snapshot: Snapshot) -> datetime:
    """Restore the settings, then remove every trace, and end only once that is seen."""
    claim.phase = Claim.Phase.RETURNING
    if our_marks(context, snapshot):
        # Restoring the holding field takes it from an applier that we share it with.
        claim.owners = ownership.without_us(snapshot.obj, claim.owners)
    context.notify(None)
    context.commit()
    obj, found = snapshot.obj, our_marks(context, snapshot)
    pod_writes = reprieve(context, snapshot)
    if found:
        overridden = set(found.wrote) - ({context.kind.hold_field} if claim.bypassed else set())
        # Let go with a rejected template in the spec, the workload would roll it to every pod.
        rejected = (
            context.template_release.digest
            if context.template_release and context.template_release.rolling_back
            else claim.rejected
        )
        restore = claim.detached or (snapshot.digest == rejected and not claim.bypassed)
        differs = snapshot.digest != templates.digest(claim.stable)
        template = claim.stable if restore and differs else None
        for write in control.hand_back(context.kind, obj, overridden, claim.original, template):
            version, admitted = write.version or snapshot.digest, context.as_admitted(write)
            context.write([*context.kind.before_hand_back(snapshot, version, admitted), write])
        return context.now
    context.unfinished = False
    # Until the native controller has seen the marks go, it may copy them again.
    residue = context.kind.residue(snapshot) if snapshot.observed else []
    if (
        context.template_release
        and snapshot.observed
        and context.template_release.digest != snapshot.digest
    ):
        residue += context.kind.unblock(snapshot, context.template_release.digest)
    # Whoever removed the claim's own annotation may have left the others.
    leftovers = [] if marks.read(obj) else control.hand_back(context.kind, obj, (), {}, None)
    writes = leftovers or [
        *control.return_fields(context.kind, obj, claim.owners, claim.original, ()),
        *residue,
    ]
    context.write(writes)
    if writes or pod_writes or not snapshot.observed:
        return context.now if writes else context.after(SOON)
    context.end_claim(claim)
    if context.template_release:
        context.end(context.template_release)
    else:
        context.note("handed_back", "The workload has its own settings back")
    context.commit()
    return context.now


def take(context: Pass, snapshot: Snapshot, original: Json, stable: Json) -> Claim:
    claim = context.claim or Claim(workload=context.workload, workload_uid=context.workload.uid)
    claim.original, claim.stable, claim.unready = original, stable, unready(snapshot)
    claim.leftovers = snapshot.versions_besides(stable)
    versions.remember_sets(claim, snapshot)
    context.claim = claim
    return claim
