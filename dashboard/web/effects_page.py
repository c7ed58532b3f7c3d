"""A page that lists what an action would do, and takes it only while that is still so."""

from collections.abc import Callable
from dataclasses import dataclass

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.services.common.errors import Conflict, NotFound, Refusal
from dashboard.services.common.fingerprints import STALE
from dashboard.services.holds.hold_effects import CHANGED, Effects
from dashboard.web.forms import CommentForm
from dashboard.web.requests import cleaned


@dataclass(frozen=True)
class Confirmation:
    title: str
    subject: str
    button: str
    back: str
    why_not: str
    done: str = ""  # for the next page, which then repeats the effects
    danger: bool = False


def confirm(
    request: HttpRequest,
    question: Confirmation,
    foresee: Callable[[], Effects],
    act: Callable[[str, str], HttpResponse],
) -> HttpResponse:
    """`act` takes the comment, and the `expect` of the effects that the page showed."""
    effects, refusal = foresee(), None
    form = CommentForm(request.POST if request.method == "POST" else None)
    if form.is_bound:
        try:
            response = act(cleaned(form)["comment"], request.POST.get("expect", ""))
        except NotFound:
            raise
        except Refusal as error:
            effects, refusal = foresee(), error
            if error.code == STALE:  # its message would repeat the list above it
                refusal = Conflict(STALE, f"{CHANGED}. Read the page again, then confirm")
        else:
            if question.done:
                messages.success(request, ". ".join([question.done, *effects.sentences]) + ".")
            return response
    context = {"question": question, "effects": effects, "form": form, "refusal": refusal}
    status = refusal.status if refusal else 200
    return render(request, "workloads/confirm.html", context, status=status)
