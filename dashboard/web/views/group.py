"""One group, and the decisions on it."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard.services.common import access
from dashboard.services.releases import overview
from dashboard.templatetags.rows import for_rows
from dashboard.web.requests import actor_of


@require_safe
def show(request: HttpRequest, pk: int) -> HttpResponse:
    group = access.group(actor_of(request), pk)
    members = list(for_rows(group.releases.order_by("order", "pk")))
    context = {"group": group, "members": members, "steps": overview.steps_of(members)}
    return render(request, "groups/show.html", context)
