"""Whether workers and a watcher are working. There is one row for each kind of process."""

from datetime import datetime, timedelta

from django.utils import timezone

from dashboard.models import Heartbeat

SILENT_AFTER = timedelta(seconds=45)


def beat(process: str) -> None:
    now = timezone.now()
    if not Heartbeat.objects.filter(process=process).update(at=now):
        Heartbeat.objects.bulk_create([Heartbeat(process=process, at=now)], ignore_conflicts=True)


def last_beats() -> dict[str, datetime | None]:
    seen = dict(Heartbeat.objects.values_list("process", "at"))
    return {process: seen.get(process) for process in Heartbeat.Process.values}


def silent() -> dict[str, datetime | None]:
    """The last beat of each kind of process that has had none recently."""
    limit = timezone.now() - SILENT_AFTER
    return {process: at for process, at in last_beats().items() if at is None or at < limit}
