"""All releases, the most urgent first."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard.web.home_page.context import home_context
from dashboard.web.home_page.viewer import home_viewers
from dashboard.web.requests import user_of


@require_safe
def home(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    context = home_context(home_viewers([user])[user], request.GET)
    return render(request, "releases/home.html", context)
