"""Deployments have no partition, so we pause the native controller and size the ReplicaSets.

While paused it still acts, and each of its rules shapes this module:

- A lone ReplicaSet above zero is forced to the replica count.
- Several are left alone under Recreate, so we move under Recreate. But resuming then kills every
  old pod at once, and scaling does nothing.
- Under RollingUpdate several are scaled in proportion, to the replica count plus maxSurge. So at
  rest we park under RollingUpdate with maxSurge equal to the surplus, where both are safe.
- It may see a ReplicaSet change before the strategy change that came first, or after the one that
  came next. So each side is written only when the other has been observed.
"""

from dataclasses import replace

from dashboard.engine.sizing import Group, Limits, next_sizes
from dashboard.engine.values import Reason
from dashboard.kube import failures, marks
from dashboard.kube.client import Client
from dashboard.kube.patches import Patch
from dashboard.kube.pods import Pod, condition, controller_of, failed, owned, terminating
from dashboard.kube.resources import PODS, REPLICA_SETS, Json, Resource, Write, delete, dig
from dashboard.kube.workloads import draining, replicasets
from dashboard.kube.workloads.base import (
    Goal,
    Kind,
    Move,
    Revision,
    Snapshot,
    children,
    is_observed,
    looser,
    matching,
    size_of,
)
from dashboard.kube.workloads.replicasets import Side
from dashboard.plans.plan import Plan, Size

MOVING = {"type": "Recreate"}


class Deployment(Kind):
    name = "Deployment"
    aliases = ("deploy", "deployment", "deployments")
    resource = Resource("apps", "v1", "deployments")
    revisions = REPLICA_SETS
    settings = ("paused", "strategy", "minReadySeconds", "progressDeadlineSeconds")
    hold_field = "paused"
    annotations_count = True
    permissions = (("create", REPLICA_SETS), ("patch", REPLICA_SETS), ("delete", REPLICA_SETS))

    def observe(self, client: Client, obj: Json) -> Snapshot:
        sets = {
            raw["metadata"]["uid"]: Revision.of(raw, raw["spec"]["template"])
            for raw in children(client, REPLICA_SETS, obj)
        }
        found = matching(client, PODS, obj)
        pods = [Pod(raw, sets[controller_of(raw)].digest) for raw in owned(found, sets)]
        leaving = [Pod(raw, sets[controller_of(raw)].digest) for raw in terminating(found, sets)]
        lost = [Pod(raw, sets[controller_of(raw)].digest) for raw in failed(found, sets)]
        return Snapshot(obj, self.replicas(obj), list(sets.values()), pods, leaving, failed=lost)

    def problem(self, snapshot: Snapshot) -> Reason | None:
        for revision in snapshot.revisions:
            if (failure := condition(revision.raw, "ReplicaFailure")).get("status") == "True":
                return failures.reason("FailedCreate", failure)
        return None

    def residue(self, snapshot: Snapshot) -> list[Write]:
        # Left there, `kubectl rollout undo` would copy them back onto the Deployment.
        unmarked = dict.fromkeys(marks.KEYS)
        patches = [Patch(REPLICA_SETS, r.raw).annotations(unmarked) for r in snapshot.revisions]
        return [write for patch in patches for write in patch.writes()]

    def refusal(self, snapshot: Snapshot, original: Json, plan: Plan, *, hold: bool) -> str | None:
        if dig(original, "strategy.type") == "Recreate" and not plan.allow_overlap:
            return (
                "Its strategy is Recreate, so two versions may not be safe side by side. "
                "If they are, set allowOverlap in the plan"
            )
        if hold and snapshot.obj["spec"].get("revisionHistoryLimit") == 0:
            return (
                "Its revisionHistoryLimit is 0: scaled to zero with a change pending, "
                "it would get no pod back. Raise the limit to hold it"
            )
        limits = _limits(snapshot.replicas, original, plan)
        if plan.max_surge and plan.max_surge.value == 0 and limits.surge:
            return "With maxSurge 0 and no unavailable pod allowed, no pod could be replaced"
        own = _limits(snapshot.replicas, original, None)
        return looser(plan, own.unavailable, snapshot.replicas)

    def holds(self, obj: Json, wrote: Json) -> bool:
        return bool(obj["spec"].get("paused"))

    def limit_damage(self, snapshot: Snapshot, goal: Goal) -> list[Write]:
        """Shift an excess to the stable set: under RollingUpdate the largest absorbs a change."""
        new, stable, *others = sides = replicasets.sides(snapshot, goal)
        excess = new.size - goal.aim.target
        floor = snapshot.replicas - _limits(snapshot.replicas, goal.original, goal.plan).unavailable
        spare = sum(map(goal.available, snapshot.pods)) - floor
        settled = all(is_observed(side.raw) for side in sides if side.raw)
        if excess <= 0 or others or not stable.size or not settled or spare < 1:
            return []
        step = min(excess, spare)
        if stable.size > new.size - step:
            return Patch(REPLICA_SETS, new.raw).field("spec.replicas", new.size - step).writes()
        if new.size > stable.size + step:
            patch = Patch(REPLICA_SETS, stable.raw)
            return patch.field("spec.replicas", stable.size + step).writes()
        return []

    def move(self, snapshot: Snapshot, goal: Goal) -> Move:
        sides = replicasets.sides(snapshot, goal)
        limits = _limits(snapshot.replicas, goal.original, goal.plan)
        groups = [_group(side, goal) for side in sides]
        returning = goal.digest == goal.stable_digest
        sizes = next_sizes(
            groups,
            snapshot.replicas,
            goal.aim.target,
            limits,
            leftover=sum(goal.leftovers.values()),
            frozen=goal.aim.frozen,
        )
        if returning:
            sizes[0:2] = [sizes[0] + sizes[1], 0]
        hook = goal.plan.lifecycle.pre_delete if goal.plan else None
        move = draining.wait_for_handlers(sides, sizes, hook, goal) if hook else Move({})
        guard = _saturated(snapshot, sides, sizes, goal, hooked=hook is not None)
        resizes = replicasets.resize(snapshot, sides, sizes, goal, unsaturate=guard)

        settled = snapshot.observed and all(is_observed(r.raw) for r in snapshot.revisions)
        if "strategy" in goal.wrote and not settled:
            strategy = goal.wrote["strategy"]
            # A set that was cut may still get the pods of its earlier size, so there is no room.
            grows = any(size > side.size for side, size in zip(sides, sizes, strict=True))
            resizes = resizes if strategy == MOVING and not grows else []
        elif resizes or guard:
            strategy = MOVING
        elif sum(size > 0 for size in sizes) < 2:
            strategy = None if goal.aim.rest or "strategy" not in goal.wrote else MOVING
        elif goal.aim.rest or goal.wrote.get("strategy", MOVING) != MOVING:
            strategy = _parked(sum(sizes) - snapshot.replicas, limits)
        else:
            strategy = MOVING
        if strategy not in (None, MOVING) and sum(sizes) < snapshot.replicas:
            # Parked now, the native controller would fill the gap with a share of new pods.
            strategy = MOVING if settled else strategy

        settings: Json = {"paused": True, **_ready_settings(goal)}
        if strategy:
            settings["strategy"] = strategy
        writes = resizes or [*move.writes, *_decoys(snapshot, sides, goal)]
        busy = not settled or any(len(side.pods) > side.size for side in sides)
        return replace(move, settings=settings, writes=writes, busy=busy or move.busy)


def _saturated(
    snapshot: Snapshot, sides: list[Side], sizes: list[int], goal: Goal, *, hooked: bool
) -> Side | None:
    """The set of the spec's template, if it has every replica while others must have pods too.

    The native controller would empty those others, even between two writes of one step.
    """
    for index, side in enumerate(sides):
        full = max(side.size, sizes[index]) >= snapshot.replicas > 0
        if side.digest == snapshot.digest and full and sum(sizes) > sizes[index]:
            unfinished = hooked or goal.aim.target < snapshot.replicas
            return side if index > 1 or (index == 0 and unfinished) else None
    return None


def _limits(replicas: int, original: Json, plan: Plan | None) -> Limits:
    rolling = dig(original, "strategy.rollingUpdate")
    if rolling is None:
        surge, unavailable = Size(0), Size(1)  # Recreate: one pod at a time
    else:
        surge = size_of(rolling.get("maxSurge"), Size(25, percent=True))
        unavailable = size_of(rolling.get("maxUnavailable"), Size(25, percent=True))
    options = (plan.max_surge, plan.max_unavailable) if plan else ()
    return Limits.of(replicas, surge, unavailable, *options)


def _group(side: Side, goal: Goal) -> Group:
    ready = sum(pod.ready for pod in side.pods)
    return Group(
        size=side.size,
        pods=len(side.pods),
        ready=ready,
        available=sum(map(goal.available, side.pods)),
        sure=dig(side.raw, "status.readyReplicas", 0) == ready,
    )


def _parked(surplus: int, limits: Limits) -> Json:
    surplus = max(surplus, 0)
    unavailable = limits.unavailable if surplus else max(limits.unavailable, 1)
    return {
        "type": "RollingUpdate",
        "rollingUpdate": {"maxSurge": surplus, "maxUnavailable": unavailable},
    }


def _ready_settings(goal: Goal) -> Json:
    if goal.plan is None or goal.plan.min_ready_seconds is None:
        return {}
    seconds, deadline = goal.plan.min_ready_seconds, goal.original["progressDeadlineSeconds"]
    longer = {"progressDeadlineSeconds": seconds + deadline} if deadline <= seconds else {}
    return {"minReadySeconds": seconds or None, **longer}


def _decoys(snapshot: Snapshot, sides: list[Side], goal: Goal) -> list[Write]:
    """While no new pod may run, delete the empty sets that would stand in for the stable one.

    Scaled to zero and back, a paused Deployment takes its template's set, or else the newest.
    """
    stable = next((side.raw for side in sides if side.digest == goal.stable_digest), None)
    if goal.aim.target or not goal.aim.rest or not stable or snapshot.digest == goal.stable_digest:
        return []
    created = stable["metadata"]["creationTimestamp"]
    return [
        delete(REPLICA_SETS, revision.raw)
        for revision in snapshot.revisions
        if revision.raw is not stable
        and not revision.raw["spec"]["replicas"]
        and (
            revision.digest == snapshot.digest
            or revision.raw["metadata"]["creationTimestamp"] >= created
        )
    ]
