"""Prepare a database that was restored from a backup. The controller then checks each workload."""

from datetime import datetime

from django.db.models import Q
from django.utils import timezone

from dashboard.models import Claim, Cluster, Release, Team, TemplateWrite, Workload
from dashboard.services.audit import audit_log
from dashboard.services.common.access import Actor


def record(actor: Actor, taken_at: datetime) -> int:
    """In the restore's transaction. Returns how many workloads are to be checked."""
    # These belong to passes and writes that ended long ago.
    Workload.objects.update(lease=None, leased_until=None, queued_at=None, fence=[])
    TemplateWrite.objects.all().delete()
    Cluster.objects.update(contacted_at=None)
    summary = f"The database was restored from a backup of {taken_at:%Y-%m-%d %H:%M:%S} UTC"
    for team in [None, *Team.objects.all()]:
        audit_log.record(
            actor, "restored", summary, team=team, data={"taken_at": taken_at.isoformat()}
        )
    return Workload.objects.filter(
        Q(watched=True)
        | Q(pk__in=Claim.objects.filter(ended_at=None).values("workload"))
        | Q(pk__in=Release.objects.filter(ended_at=None).values("workload"))
    ).update(restored=Workload.Restored.UNCHECKED, watched=True, due_at=timezone.now())
