"""All releases, the most pressing first."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard.web.home_page import context_of
from dashboard.web.requests import actor_of


@require_safe
def home(request: HttpRequest) -> HttpResponse:
    return render(request, "releases/home.html", context_of(actor_of(request), request.GET))
