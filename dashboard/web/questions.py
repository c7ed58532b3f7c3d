"""A page that asks one question: it says what an action does, and has a form and one button."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from dashboard.models import Release
from dashboard.services.common.errors import Conflict, NotFound, Refusal
from dashboard.services.common.fingerprints import STALE
from dashboard.services.holds.hold_effects import CHANGED, Effects
from dashboard.web.forms.common import CommentForm
from dashboard.web.requests import cleaned


@dataclass(frozen=True)
class Question:
    title: str
    text: str
    button: str
    back: str  # where Cancel leads
    why_not: str = ""  # why the button is disabled
    danger: bool = False
    # A fingerprint of what the page shows. If there is one, the answer passes it on as `expect`.
    expect: str = ""


def ask(
    request: HttpRequest,
    question: Question,
    make_form: Callable[..., forms.Form],
    act: Callable[..., object],
    initial: dict[str, Any] | None = None,
) -> HttpResponse:
    """`act` takes the form's fields. If it returns a release, that is the page to go to."""
    form = make_form(request.POST if request.method == "POST" else None, initial=initial)
    if not form.is_bound:
        return _page(request, question, form)
    seen = {"expect": request.POST.get("expect", "")} if question.expect else {}
    try:
        result = act(**cleaned(form), **seen)
    except NotFound:
        raise
    except Refusal as refusal:
        return _page(request, question, form, refusal)
    if isinstance(result, Release):
        return redirect("release", result.pk)
    return redirect(question.back)


def ask_with_effects(
    request: HttpRequest,
    question: Question,
    find_effects: Callable[[], Effects],
    act: Callable[[str, str], HttpResponse],
    done: str = "",
) -> HttpResponse:
    """Lists the effects of the action. The service refuses if they have changed since.

    `act` takes the comment and the fingerprint of the effects that the page showed.
    `done` is a message for the next page, to which the effects are added.
    """
    effects = find_effects()
    form = CommentForm(request.POST if request.method == "POST" else None)
    if not form.is_bound:
        return _page(request, question, form, effects=effects)
    try:
        response = act(cleaned(form)["comment"], request.POST.get("expect", ""))
    except NotFound:
        raise
    except Refusal as refusal:
        if refusal.code == STALE:  # its message would repeat the list above it
            refusal = Conflict(STALE, f"{CHANGED}. Read the page again, then confirm")
        return _page(request, question, form, refusal, find_effects())
    if done:
        messages.success(request, ". ".join([done, *effects.sentences]) + ".")
    return response


def _page(
    request: HttpRequest,
    question: Question,
    form: forms.Form,
    refusal: Refusal | None = None,
    effects: Effects | None = None,
) -> HttpResponse:
    context = {"question": question, "form": form, "refusal": refusal, "effects": effects}
    return render(request, "question.html", context, status=refusal.status if refusal else 200)
