"""Scale releases: each open batch is one write of the replica count.

They need no claim. The count is ours for as long as we are its field manager, so a change by
anyone else shows at once.
"""

from dataclasses import replace
from datetime import datetime

from dashboard.controller import checking, claims, evidence, pod_history, unready
from dashboard.controller.passes import SOON, Pass
from dashboard.controller.subjects import Measured
from dashboard.engine import decide
from dashboard.engine.decide import Decision
from dashboard.engine.values import Aim, Intent, Motion, Reason, State, Tally
from dashboard.kube import control, ownership
from dashboard.kube.patches import Patch
from dashboard.kube.pods import Pod, first_problem
from dashboard.kube.workloads.base import Goal, Snapshot
from dashboard.models import Release
from dashboard.plans.schedule import size_after
from dashboard.services.policy import rules

REPLICAS = "spec.replicas"


def step(context: Pass, release: Release, snapshot: Snapshot) -> datetime:
    start, end, obj = release.from_replicas, release.to_replicas, snapshot.obj
    assert start is not None
    assert end is not None
    memo = {"asked": start, "owners": [], "unready": claims.unready(snapshot)} | release.scaling
    if ownership.owns(obj, REPLICAS):
        memo["asked"] = snapshot.replicas
    elif snapshot.replicas != memo["asked"]:
        who = next(iter(ownership.managers_of(obj, REPLICAS)), "someone else")
        cause = Reason("bypassed", f"The workload was scaled to {snapshot.replicas} by {who}")
        context.conclude(release, State.ABANDONED, cause)
    release.scaling = memo
    if release.outcome:
        return _finish(context, release, snapshot)

    intent, before = rules.intent_of(release), release.progress
    own = control.own_settings(context.kind, obj, {}, {})
    goal = Goal(snapshot.template, snapshot.template, Aim(0), intent.plan, own, {}, context.now)
    ranked = sorted(snapshot.pods, key=lambda pod: pod_history.batch_of(pod, release) is not None)
    added = ranked[start:] if end > start else []
    pods = added if end > start else snapshot.pods
    tally = _with_causes(
        context, release, snapshot, goal, pods, _tally(release, snapshot, goal, added)
    )
    aim = decide.aim(intent, before, tally, context.now)
    size = start if intent.rolling_back else size_after(start, end, aim.target)
    if aim.frozen:
        size = snapshot.replicas if memo.get("stopped") else _stop_at(release, snapshot)
    writes = Patch(context.kind.resource, obj).field(REPLICAS, size).writes()
    # Only once, or a pause would give up every pod that is briefly missing.
    release.scaling = memo = memo | {"stopped": aim.frozen and not writes}
    evidence.show_hooks(context, release, intent.plan.lifecycle, snapshot)
    labels = evidence.show_batches(context, release, intent, snapshot, added, goal)
    motion = Motion(quiet=snapshot.observed and not writes and not labels)

    measured = Measured(pods if before.opened else [], survivors=end < start)
    if checking.watch(context, release, intent, measured):
        return step(context, release, snapshot)
    decision = decide.advance(intent, before, tally, motion, context.now)
    context.accept(release, _in_replicas(decision, intent, start, end))
    context.report(tally.problem)
    after = release.progress
    turned = (after.opened, after.halt, after.outcome, release.rolling_back)
    if turned != (before.opened, before.halt, before.outcome, intent.rolling_back):
        context.commit()
        return step(context, release, snapshot)
    if checking.start(context, release, intent, measured):
        return step(context, release, snapshot)
    if writes:
        release.scaling = memo | {"owners": ownership.without_us(obj, memo["owners"])}
    elif motion.quiet:
        evidence.refresh_warnings(context, release, snapshot)
    context.commit()
    context.write(writes)
    context.write_pods(labels)
    return evidence.next_pass(
        context, release, intent, motion, evidence.next_available(snapshot, goal)
    )


def _in_replicas(decision: Decision, intent: Intent, start: int, end: int) -> Decision:
    """The engine counts the pods moved. People want to know the size."""
    size = size_after(start, end, decide.target_of(intent, decision.progress))
    replicas = f"{size} replica{'s' * (size != 1)}"
    events = [
        replace(event, text=f"Batch {event.batch} started: scaling to {replicas}")
        if event.action == "batch_opened"
        else event
        for event in decision.events
        if event.action != "excess"  # it is about a new version, and here there is none
    ]
    return replace(decision, events=tuple(events))


def _stop_at(release: Release, snapshot: Snapshot) -> int:
    """The size that ends the batch in flight where it is: a StatefulSet goes pod by pod."""
    if not release.paused or (release.progress.ready and not release.rolling_back):
        return snapshot.replicas
    origin = (release.to_replicas if release.rolling_back else release.from_replicas) or 0
    return sorted([origin, len(snapshot.pods), snapshot.replicas])[1]


def _tally(release: Release, snapshot: Snapshot, goal: Goal, added: list[Pod]) -> Tally:
    start, total, pods = release.from_replicas or 0, release.total, len(snapshot.pods)
    failing = pods - sum(map(goal.available, snapshot.pods))
    tolerated = release.scaling["unready"]
    if release.rolling_back:
        arrived = total - max(abs(pods - start), abs(snapshot.replicas - start))
    elif added:
        arrived = min(pods, snapshot.replicas) - start
        failing = len(added) - sum(map(goal.available, added))
    else:
        arrived = start - max(pods, snapshot.replicas)
        # Going down, the pods that stay must bear the load; those already failing are not news.
        failing = max(0, failing - tolerated)
    arrived = min(max(arrived, 0), total)
    remaining = total - arrived
    if release.rolling_back:
        # Pods that cannot be created must not keep a rollback open for ever.
        remaining = max(pods - start, abs(snapshot.replicas - start))
    ready, soak = max(0, arrived - failing), goal.min_ready_seconds
    return Tally(total, arrived, ready, remaining, tolerated=tolerated, soak=soak)


def _with_causes(
    context: Pass, release: Release, snapshot: Snapshot, goal: Goal, pods: list[Pod], tally: Tally
) -> Tally:
    history = pod_history.update(context, release, snapshot, pods)
    waits = (context.kind.hook_in_play(snapshot, pod) for pod in snapshot.pods)
    problem = (
        first_problem(pods or snapshot.pods)
        or context.kind.problem(snapshot)
        or next((wait.reason for wait in waits if wait), None)
        or unready.explain(context, release, snapshot, goal, pods)
    )
    lost = len(history.lost(pods)) + history.just_failed(context.now)
    return replace(tally, problem=problem, lost=lost)


def _finish(context: Pass, release: Release, snapshot: Snapshot) -> datetime:
    # Whatever else is ours belongs to a hold on the same workload.
    kept = ["metadata", "spec.template", *(f"spec.{path}" for path in context.kind.settings)]
    writes = control.return_fields(context.kind, snapshot.obj, release.scaling["owners"], {}, kept)
    if not writes:
        context.end(release)
    context.commit()
    context.write(writes)
    return context.after(SOON / 10)
