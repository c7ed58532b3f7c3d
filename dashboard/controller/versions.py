"""Tell versions apart although admission changes their templates.

A mutating policy can add to a template on any write: ours, and Kubernetes' own resizing of a
ReplicaSet. That is no new version. A claim's aliases say which version such a template stands
for, by its digest or by its ReplicaSet's name. Each is committed before the write that needs it.
"""

from dashboard.kube import templates
from dashboard.kube.workloads.base import Snapshot, name_of
from dashboard.models import Claim, Release


def resolved(claim: Claim | None, release: Release | None, snapshot: Snapshot) -> Snapshot:
    """The snapshot in terms of versions. Also brings the claim's aliases up to date."""
    if claim is None:
        return snapshot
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
