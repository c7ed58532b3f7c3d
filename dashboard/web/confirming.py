"""A page that asks one question: a form, what it will do, and one button."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from dashboard.models import Release
from dashboard.services.common.errors import NotFound, Refusal
from dashboard.web.requests import cleaned


@dataclass(frozen=True)
class Question:
    title: str
    effect: str
    button: str
    back: str
    why_not: str = ""
    danger: bool = False
    # A fingerprint of what the page shows. If there is one, the answer passes it on as `expect`.
    expect: str = ""


class ReasonForm(forms.Form):
    reason = forms.CharField(
        label="Reason", max_length=2000, widget=forms.Textarea({"rows": 2, "data-draft": True})
    )


def ask(
    request: HttpRequest,
    question: Question,
    make_form: Callable[..., forms.Form],
    act: Callable[..., object],
    initial: dict[str, Any] | None = None,
) -> HttpResponse:
    """`act` takes the form's fields. If it returns a release, that is the page to go to."""
    posted, refusal = request.method == "POST", None
    form = make_form(request.POST if posted else None, initial=initial)
    if posted:
        try:
            seen = {"expect": request.POST.get("expect", "")} if question.expect else {}
            result = act(**cleaned(form), **seen)
        except NotFound:
            raise
        except Refusal as error:
            refusal = error
        else:
            if isinstance(result, Release):
                return redirect("release", result.pk)
            return redirect(question.back)
    context = {"question": question, "form": form, "refusal": refusal}
    return render(request, "question.html", context, status=refusal.status if refusal else 200)
