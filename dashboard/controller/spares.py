"""Decide whether a release can afford its workload's spare pods, and record what it runs with."""

from dataclasses import asdict, replace

from dashboard.controller.passes import Pass
from dashboard.engine.surge import Cause, Surge
from dashboard.kube import autoscalers
from dashboard.kube.workloads.base import Goal, Snapshot
from dashboard.models import Release


def limited(this: Pass, release: Release, snapshot: Snapshot, goal: Goal) -> Goal:
    """The goal with any cause for fewer spare pods. A cause lasts until the release ends."""
    before, kind = Surge.stored(release.surge), this.kind
    goal = replace(goal, cause=before.cause if before else None)
    if kind.surge(snapshot, goal) is None:
        return goal
    if kind.lacks_room(snapshot, goal):
        goal = _make_room(this, snapshot, replace(goal, cause=Cause.NO_ROOM))
    elif not goal.cause and (not before or release.total != snapshot.replicas):
        driven = autoscalers.driven_by_spares(this.client, snapshot.obj, kind.name)
        goal = replace(goal, cause=Cause.AUTOSCALER if driven else None)
    if surge := kind.surge(snapshot, goal):
        if before and surge.cause and surge.cause != before.cause:
            this.note("surge_changed", surge.text)
        release.surge = asdict(surge)
    return goal


def _make_room(this: Pass, snapshot: Snapshot, goal: Goal) -> Goal:
    """The surge that the owner has applied stands, until its spares keep a batch's pods out."""
    owed = not goal.aim.frozen and len(snapshot.pods_of(goal.digest)) < goal.aim.target
    pending = not all(pod.node for pod in snapshot.pods_of(goal.digest))
    if this.claim and (owed or pending) and "strategy" not in goal.wrote:
        this.claim.yielded = [path for path in this.claim.yielded if path != "strategy"]
        return replace(goal, yielded=this.claim.yielded)
    return goal
