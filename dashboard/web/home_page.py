"""What the list of releases shows, for a request or for a stream."""

from typing import Any

from django.http import QueryDict
from django.template.loader import render_to_string
from django.utils import timezone

from dashboard.models import Role
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.releases import overview
from dashboard.web.requests import PAGE, number_in

TITLES = {
    "waiting": "Waiting for you",
    "attention": "Needs attention",
    "moving": "In progress",
    "ended": "Recently ended",
}
GLANCE = 10  # rows per section while all are shown


def update_for(actor: Actor, query: QueryDict) -> str:
    """The page's live part. It is made without a request, so it holds nothing of a session."""
    context = context_of(actor, query) | {"frame": "parts/refresh.html", "user": actor.user}
    return render_to_string("releases/home.html", context)


def context_of(actor: Actor, query: QueryDict) -> dict[str, Any]:
    roles = access.roles(actor).values()
    given = (query.get(name, "").replace("\0", " ") for name in ("q", "cluster", "team"))
    filters = overview.Filters(*given)
    only = query.get("show", "") if query.get("show") in TITLES else ""
    if only:
        before = number_in(query.get("before", ""))
        found = overview.sections(actor, filters, [only], PAGE, before)
    else:
        found = overview.sections(actor, filters, overview.SECTIONS, GLANCE)
    filtered = bool(only) or filters != overview.Filters()
    approves = any(role.includes(Role.APPROVER) for role in roles)
    return {
        "sections": [(TITLES[section.name], section) for section in found if section.rows],
        "steps": overview.steps_of(row for section in found for row in section.rows),
        "all_clear": approves and not filtered and not found[0].rows,
        "titles": TITLES,
        "only": only,
        "query": query,
        "encoded_query": query.urlencode(),
        "filters": filters,
        "filtered": filtered,
        "emergencies": access.emergencies(actor).filter(reviewed_at=None)[:GLANCE],
        "freezes": [f for f in access.freezes(actor) if f.in_force(timezone.now())],
        "teams": list(access.teams(actor)),
        "clusters": sorted({e.cluster for e in access.environments(actor)}, key=str),
        "can_start": any(role.includes(Role.RELEASER) for role in roles),
    }
