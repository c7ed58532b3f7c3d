"""Claim a workload, for a hold or for a release. This is also how a hold returns after a bypass.

The claim is committed first. Its marks reach the workload with the first step, in the same pass.
"""

from datetime import datetime, timedelta

from dashboard.controller import claims
from dashboard.controller.handlers import holding, releasing
from dashboard.controller.passes import AT_REST, Next, Pass
from dashboard.engine.values import Reason, State
from dashboard.kube import control, templates
from dashboard.kube.workloads.base import Snapshot
from dashboard.models import Hold
from dashboard.plans.parse import parse_plan
from dashboard.services.workloads import inspection

# This many bypasses in this long come from a deploy tool. Holding again would only fight it.
BYPASS_LIMIT = 3
BYPASS_WINDOW = timedelta(minutes=10)


def claim_for_release(context: Pass, snapshot: Snapshot) -> Next:
    """Claim the workload as it is now, or stop the release if that is not possible."""
    release = context.template_release
    assert release
    original = control.own_settings(context.kind, snapshot.obj, {}, {})
    stable = context.kind.serving(snapshot) or release.previous
    if templates.digest(stable) == release.digest:
        cause = Reason("superseded", "Kubernetes has already rolled this version out")
        context.conclude(release, State.SUPERSEDED, cause)
        return context.commit_and_requeue()
    if claims.halt_if_unsupported(context, release, snapshot, original):
        return context.commit_and_requeue()
    release.previous = stable
    claims.take(context, snapshot, original, stable)
    return releasing.advance(context, snapshot)


def claim_for_hold(context: Pass, snapshot: Snapshot) -> Next:
    assert context.hold
    never_written = context.claim is not None
    retry_at = _try_to_claim(context, context.hold, snapshot)
    if retry_at and never_written:
        return drop_claim(context, snapshot)
    if context.template_release:
        return releasing.advance(context, snapshot)  # it can reach its first gate without a claim
    if retry_at:
        context.commit()
        return retry_at
    return holding.keep_stable(context, snapshot)


def drop_claim(context: Pass, snapshot: Snapshot) -> Next:
    """The claim was never written to the workload, so there is nothing to hand back."""
    assert context.claim
    context.claim.end(context.now)
    return context.commit_and_requeue()


def _try_to_claim(context: Pass, hold: Hold, snapshot: Snapshot) -> datetime | None:
    """Take the claim and return None, or tell people why not and return when to try again."""
    if other := inspection.foreign_claim(snapshot.obj, context.claim):
        context.notify(Reason("claimed", f"This workload is not held: it is claimed by {other}"))
        return context.after(AT_REST)
    plan, kind = parse_plan(hold.plan), context.kind
    original = control.own_settings(kind, snapshot.obj, {}, {})
    if refusal := kind.refusal(snapshot, original, plan, hold=True):
        context.notify(Reason("unsupported", f"This workload is not held. {refusal}"))
        return context.after(AT_REST)

    bypasses = _latest_bypasses(context, hold)
    if len(bypasses) == BYPASS_LIMIT and context.now < bypasses[-1] + BYPASS_WINDOW:
        text = (
            f"The hold keeps being lifted, so it is off for now. If a manifest sets "
            f"spec.{kind.hold_field}, remove that field from it, or install the admission "
            "policy that `rolloutweb gitops keep-holds` prints"
        )
        context.notify(Reason("contested", text))
        return bypasses[-1] + BYPASS_WINDOW

    # Stopping a running rollout would undo what its owner has just decided. So wait for the
    # rollout, unless it has made no progress for as long as the plan's deadline.
    new_pods = [pod.created for pod in snapshot.pods_of(snapshot.digest)]
    overdue = max([hold.created_at, *bypasses, *new_pods]) + timedelta(seconds=plan.deadline)
    stable = kind.serving(snapshot)
    if stable is None or not (_is_at_rest(context, snapshot) or context.now >= overdue):
        text = "The hold begins when the rollout that is under way has finished"
        context.notify(Reason("waiting", text), audited=False)
        return overdue if overdue > context.now else context.after(AT_REST)
    claims.take(context, snapshot, original, stable)
    return None


def _latest_bypasses(context: Pass, hold: Hold) -> list[datetime]:
    """When this hold's last few bypassed claims ended, newest first."""
    bypassed = context.workload.claims.filter(bypassed=True, ended_at__gt=hold.created_at)
    latest = bypassed.order_by("-ended_at")[:BYPASS_LIMIT]
    return [claim.ended_at for claim in latest if claim.ended_at]


def _is_at_rest(context: Pass, snapshot: Snapshot) -> bool:
    """Whether no rollout is under way."""
    versions, kind = {pod.revision for pod in snapshot.pods}, context.kind
    paused = len(versions) == 1 and kind.holds(snapshot.obj, {})
    if not (snapshot.observed and (versions <= {snapshot.digest} or paused)):
        return False
    # In the middle of a rollout, every existing pod can be new while others are still missing.
    complete = len(snapshot.pods) >= snapshot.replicas or len(snapshot.revisions) == 1
    started = bool(snapshot.pods) or not snapshot.replicas
    # A deploy tool that waits for the rollout would fail on a pause, and might uninstall it.
    return complete and started and kind.rolled_out(snapshot)
