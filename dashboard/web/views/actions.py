"""A settings page has several forms, each posted to a route of its own."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from dashboard.services.common.errors import Refusal

View = Callable[..., HttpResponse]


def action(page: View, route: str) -> Callable[[Callable[..., HttpResponse | str]], View]:
    """The view returns a message for `page`. A refusal is shown there, with what was typed."""

    def decorate(view: Callable[..., HttpResponse | str]) -> View:
        @wraps(view)
        def act(request: HttpRequest, **ids: int) -> HttpResponse:
            where = {"pk": ids["pk"]} if "pk" in ids else {}
            if request.method == "POST":
                try:
                    done = view(request, **ids)
                except Refusal as refusal:
                    return page(request, refusal=refusal, **where)
                if not isinstance(done, str):
                    return done
                messages.success(request, done)
            return redirect(route, *where.values())

        return act

    return decorate


def render_page(
    request: HttpRequest, name: str, refusal: Refusal | None, **context: Any
) -> HttpResponse:
    status = refusal.status if refusal else 200
    return render(request, f"settings/{name}.html", context | {"refusal": refusal}, status=status)


def expected(request: HttpRequest) -> str | None:
    """What the form says that it showed."""
    return request.POST.get("expect")


def posted_to(request: HttpRequest, route: str) -> Any:
    """What was posted, if it was to this route: the page's other forms stay blank."""
    here = request.resolver_match and request.resolver_match.url_name == route
    return request.POST if here and request.method == "POST" else None
