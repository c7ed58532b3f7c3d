"""Update a team's open releases when its rules or its members change."""

from dashboard.models import Release, Team
from dashboard.services.releases import progress
from dashboard.services.scheduling import wakeups


def lock(team: Team) -> list[int]:
    """Call before changing a rule. It interrupts the passes that have read the old rule."""
    rows = Release.objects.filter(team=team, ended_at=None).order_by("workload")
    pairs = list(rows.values_list("pk", "workload"))
    for _, workload_id in pairs:
        wakeups.intend(workload_id)
    return [pk for pk, _ in pairs]


def reconsider(release_ids: list[int]) -> None:
    """After changing a rule: derive the locked releases' states again."""
    for release in Release.objects.filter(pk__in=release_ids, ended_at=None):
        progress.store(release, progress.values_of(release))
