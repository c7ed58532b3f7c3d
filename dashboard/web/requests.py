"""What every view reads from a request."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.contrib.auth.models import User
from django.db.models import Model, QuerySet
from django.forms import Form
from django.http import HttpRequest

from dashboard.models import Role, Team
from dashboard.services.common.access import Actor, in_browser
from dashboard.services.common.errors import BadInput
from dashboard.services.common.names import words_of

Row = TypeVar("Row", bound=Model)
PAGE = 50


@dataclass(frozen=True)
class Page(Generic[Row]):
    rows: list[Row]
    next: int | None  # the `before` of the page after this one


def user_of(request: HttpRequest) -> User:
    assert isinstance(request.user, User)
    return request.user


def actor_of(request: HttpRequest) -> Actor:
    return in_browser(user_of(request), address_of(request))


def address_of(request: HttpRequest) -> str:
    return request.META.get("REMOTE_ADDR") or "an unknown address"


def is_background(request: HttpRequest) -> bool:
    return "HX-Request" in request.headers or request.headers.get("Accept") == "text/event-stream"


def frame_of(request: HttpRequest) -> str:
    """The template that a live page extends. A refresh needs only the live part."""
    return "parts/refresh.html" if is_background(request) else "base.html"


def search_words(request: HttpRequest) -> list[str]:
    return words_of(request.GET.get("q", ""))


def number(request: HttpRequest, name: str) -> int | None:
    return number_in(request.GET.get(name, ""))


def number_in(text: str) -> int | None:
    text = text.strip().removeprefix("#")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None


def newest(rows: QuerySet[Row], before: int | None, size: int = PAGE) -> Page[Row]:
    rows = rows if before is None else rows.filter(pk__lt=before)
    found = list(rows.order_by("-pk")[: size + 1])
    return Page(found[:size], found[size - 1].pk if len(found) > size else None)


def cleaned(form: Form) -> dict[str, Any]:
    """The form's values, or a refusal like any service's."""
    if form.is_valid():
        return form.cleaned_data
    name, errors = next(iter(form.errors.items()))
    raise BadInput(name, f"{form[name].label}: {errors[0]}")


def missing_role(held: Role | None, needed: Role, team: Team) -> str:
    """Why a button is disabled for this role, or nothing."""
    if held and held.includes(needed):
        return ""
    return f"Needs the {needed} role in team {team}. Your role is {held}"
