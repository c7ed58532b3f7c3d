"""Keep a team's open releases in step with a change to its rules or its members."""

from dashboard.models import Release, Team
from dashboard.services.releases import progress
from dashboard.services.scheduling import wakeups


def lock(team: Team) -> list[int]:
    """Before changing a rule: stop the passes that have read the old one."""
    rows = Release.objects.filter(team=team, ended_at=None).order_by("workload")
    pairs = list(rows.values_list("pk", "workload"))
    for _, workload_id in pairs:
        wakeups.intend(workload_id)
    return [pk for pk, _ in pairs]


def reconsider(release_ids: list[int]) -> None:
    """After changing a rule: derive the locked releases' states again."""
    for release in Release.objects.filter(pk__in=release_ids, ended_at=None):
        progress.store(release, progress.values_of(release))
