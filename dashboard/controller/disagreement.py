"""How a workload differs from what a release out of a backup says of it."""

from dataclasses import replace
from enum import Enum

from dashboard.controller import claims
from dashboard.controller.passes import Pass
from dashboard.controller.scaling import REPLICAS
from dashboard.engine import decide
from dashboard.kube import marks, ownership, templates
from dashboard.kube.pods import BATCH_LABEL, RELEASE_LABEL, Pod
from dashboard.kube.workloads.base import Snapshot
from dashboard.models import Claim, Release
from dashboard.plans.schedule import size_after
from dashboard.services.policy import rules


class Course(Enum):
    """What has happened since the backup, and what a person's decision will do about it."""

    MOVED = (
        "The release has moved on since. Resume keeps the batches that are complete and asks "
        "again at the next gate; roll back returns every pod to the version before"
    )
    TURNED = "Its rollback has begun since. Resume or roll back to complete that"
    FINISHED = (
        "The change has been let through since. Resume ends the release and moves no pod; roll "
        "back returns every pod to the version before"
    )
    UNDONE = "It has been rolled back since. Resume or roll back to end it, which moves no pod"
    OVERTAKEN = (
        "A later change has taken its place. Resume or roll back to end it, which moves no pod"
    )


def course_of(context: Pass, release: Release, snapshot: Snapshot) -> Course | None:
    """None if they agree."""
    found = snapshot.read_marks()
    if found and found.release not in (None, release.pk):
        return Course.OVERTAKEN
    if release.change == Release.Change.SCALE:
        return _of_scaling(release, snapshot)
    previous, spec = templates.digest(release.previous), meant_digest(snapshot)
    if found and found.release:
        if spec not in (previous, release.digest):
            return Course.OVERTAKEN
        if (found.restored or spec == previous) and not release.rolling_back:
            return Course.TURNED
        return None if _in_step(context, release, snapshot) else Course.MOVED
    stable = found.stable if found else spec
    if _yet_to_begin(context, release, snapshot) and (found is None or stable == previous):
        return None
    if spec == stable == release.digest:
        return Course.FINISHED
    if stable == previous and spec in (previous, release.digest):
        return Course.UNDONE
    return Course.OVERTAKEN


def meant_digest(snapshot: Snapshot) -> str:
    """As `claims.spec_digest`, but by the marks alone."""
    found = snapshot.read_marks()
    rewound = found and found.behind and snapshot.digest == found.stable
    return found.behind if found and rewound else snapshot.digest


def labelled(snapshot: Snapshot, digest: str, release_id: int | None) -> list[Pod]:
    return [p for p in snapshot.pods_of(digest) if p.labels.get(RELEASE_LABEL) == str(release_id)]


def _in_step(context: Pass, release: Release, snapshot: Snapshot) -> bool:
    if not claims.our_marks(context, snapshot):
        return False
    if release.rolling_back:
        return True
    progress = replace(release.progress, total=snapshot.replicas)
    batches = {
        pod.labels.get(BATCH_LABEL) for pod in labelled(snapshot, release.digest, release.pk)
    }
    opened = {str(number) for number in range(1, release.opened + 1)}
    allowed = decide.target_of(rules.intent_of(release), progress)
    return batches <= opened and len(snapshot.pods_of(release.digest)) <= allowed


def _yet_to_begin(context: Pass, release: Release, snapshot: Snapshot) -> bool:
    held = context.claim is not None and context.claim.phase == Claim.Phase.HELD
    marked = marks.read(snapshot.obj) is not None
    if (held or marked) and not claims.our_marks(context, snapshot):
        return False
    if meant_digest(snapshot) != release.base_digest:
        return False
    if release.applied:
        return marked and not release.opened and not marks.says_rejected(snapshot.obj)
    # A rollback leaves the workload as it was, but for the revision that the release made.
    started = release.created_at.strftime("%Y-%m-%dT%H:%M:%SZ")
    return not any(
        revision.digest == release.digest != release.base_digest
        and revision.raw["metadata"]["creationTimestamp"] >= started
        for revision in snapshot.revisions
    )


def _of_scaling(release: Release, snapshot: Snapshot) -> Course | None:
    start, end, size = release.from_replicas or 0, release.to_replicas or 0, snapshot.replicas
    moved = decide.target_of(rules.intent_of(release), release.progress)
    heading = start if release.rolling_back else size_after(start, end, moved)
    low, high = sorted([release.scaling.get("asked", start), heading])
    if low <= size <= high:
        return None
    if size == start:
        return Course.UNDONE
    if size == end:
        return Course.FINISHED
    within = min(start, end) < size < max(start, end)
    return Course.MOVED if within and ownership.owns(snapshot.obj, REPLICAS) else Course.OVERTAKEN
