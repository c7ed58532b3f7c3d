"""Tell versions apart although admission changes their templates.

A mutating policy can add to a template on any write: ours, and Kubernetes' own resizing of a
ReplicaSet. That is no new version. A claim's aliases say which version such a template stands
for, by its digest or by its ReplicaSet's name. Each is committed before the write that needs it.
"""

from dashboard.kube import marks, templates
from dashboard.kube.workloads.base import Snapshot, name_of
from dashboard.models import Claim, Release


def resolved(claim: Claim | None, release: Release | None, snapshot: Snapshot) -> Snapshot:
    """The snapshot in terms of versions. Also brings the claim's aliases up to date."""
    if claim is None:
        return snapshot
    found = marks.read(snapshot.obj)
    if found and not found.exact and found.claim == str(claim.key):
        _follow_pods(claim, release, snapshot)
    in_play = {templates.digest(claim.stable), claim.rejected, *claim.leftovers}
    if release:
        in_play |= {release.digest, release.base_digest, templates.digest(release.previous)}
    claim.aliases = {key: version for key, version in claim.aliases.items() if version in in_play}
    snapshot = snapshot.with_aliases(claim.aliases)
    remember_sets(claim, snapshot)
    return snapshot


def remember_sets(claim: Claim, snapshot: Snapshot) -> None:
    """A ReplicaSet that has pods stays the version that it is now."""
    active = [each for each in snapshot.revisions if each.raw.get("spec", {}).get("replicas")]
    claim.aliases = {name_of(each): each.digest for each in active} | claim.aliases


def _follow_pods(claim: Claim, release: Release | None, snapshot: Snapshot) -> None:
    """Correct records of format 1, to which templates that differ only in `{}` were one version.

    It recorded the oldest such revision as the stable one, which may be one that no pod runs.
    """
    recorded = templates.digest(claim.stable)
    stable = templates.completed(recorded, snapshot.running)
    if not snapshot.pods_of(recorded) and (template := snapshot.template_of(stable)):
        claim.stable = template
        if release and templates.digest(release.previous) == recorded:
            release.previous = template
        if release and release.base_digest == recorded:
            release.base_digest = stable
    # Pods that ran one version then still do, or they would be replaced with nobody's approval.
    known = [templates.digest(claim.stable), release.digest if release else ""]
    others = []
    for digest in (each for each in snapshot.running if each not in known):
        if (version := templates.completed(digest, known)) != digest:
            claim.aliases = claim.aliases | {digest: version}
        else:
            others.append(digest)
    if "unknown" in claim.leftovers:
        claim.leftovers = dict.fromkeys(others, claim.leftovers["unknown"])
