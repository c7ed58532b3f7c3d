"""Whether a release's stored data is recent enough for someone to approve more pods."""

from django.utils import timezone

from dashboard.models import Cluster, Release
from dashboard.services.common.errors import Conflict


def why_stale(release: Release) -> str:
    """Why the release's data may be out of date, or "" if it is current.

    It is current if a pass has just read the cluster, or if nothing has changed there since a pass
    did. That needs both the watcher, which sees changes, and a worker, which stores them.
    """
    if not release.open:
        return ""
    workload, cluster = release.workload, release.workload.cluster
    limit = timezone.now() - Cluster.STALE_AFTER
    read_at = max(release.created_at, workload.observed_at or release.created_at)
    if cluster.down_since and read_at < cluster.down_since:
        return f"Cluster {cluster} is unreachable, so the pods shown may be out of date"
    if read_at > limit:
        return ""
    if cluster.stale:
        return f"The watcher has no contact with {cluster}, so the pods shown may be out of date"
    if any(since and since < limit for since in (workload.due_at, workload.behind_since)):
        return f"No worker has been able to read {workload}, so the pods shown may be out of date"
    return ""


def require_fresh(release: Release) -> None:
    if cause := why_stale(release):
        raise Conflict("stale_data", f"{cause}. Pause and rollback still work")
