"""The template context of the home page, for a request or for a stream."""

from typing import Any

from django.http import QueryDict
from django.utils import timezone

from dashboard.models import Release, Team
from dashboard.services.common import access
from dashboard.services.releases import overview
from dashboard.web.home_page.sections import TITLES, Filters, sections_of
from dashboard.web.home_page.viewer import HomeViewer
from dashboard.web.requests import PAGE, number_in

ROWS_PER_SECTION = 10  # while all sections are shown


def home_context(viewer: HomeViewer, query: QueryDict) -> dict[str, Any]:
    names = ("q", "cluster", "team", "commit")
    filters = Filters(*(query.get(name, "").replace("\0", " ") for name in names))
    only = query.get("show", "") if query.get("show") in TITLES else ""
    if only:
        found = sections_of(viewer, filters, [only], PAGE, number_in(query.get("before", "")))
    else:
        found = sections_of(viewer, filters, list(TITLES), ROWS_PER_SECTION)
    singles = [row for section in found for row in section.rows if isinstance(row, Release)]
    filtered = bool(only) or filters != Filters()
    return _about_teams(viewer.teams) | {
        "viewer": viewer,
        "sections": [(TITLES[section.name], section) for section in found if section.rows],
        "steps": overview.steps_of(singles),
        "all_clear": bool(viewer.approves_in) and not filtered and not found[0].rows,
        "titles": TITLES,
        "only": only,
        "query": query,
        "encoded_query": query.urlencode(),
        "filters": filters,
        "filtered": filtered,
    }


def _about_teams(teams: frozenset[int]) -> dict[str, Any]:
    now = timezone.now()
    environments = access.environments_in(teams)
    return {
        "emergencies": access.emergencies_in(teams).filter(reviewed_at=None)[:ROWS_PER_SECTION],
        "freezes": [freeze for freeze in access.freezes_in(teams) if freeze.in_force(now)],
        "teams": list(Team.objects.filter(pk__in=teams)),
        "clusters": sorted({environment.cluster for environment in environments}, key=str),
    }
