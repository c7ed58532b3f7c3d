"""Approve or reject several releases at once, each tied to what the page showed."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from dashboard.services.common.errors import Refusal
from dashboard.services.releases import reviews
from dashboard.templatetags.words import counted
from dashboard.web.forms.groups import ReviewForm
from dashboard.web.requests import actor_of, cleaned, frame_of
from dashboard.web.review_page import review_context

_DECISIONS = {
    "approve": (reviews.approve_all, "Approved"),
    "reject": (reviews.reject_all, "Rejected"),
}


def review(request: HttpRequest) -> HttpResponse:
    actor, refusal = actor_of(request), None
    form = ReviewForm(request.POST if request.method == "POST" else None)
    if form.is_bound:
        try:
            values, shown = cleaned(form), form.shown()
            service, done = _DECISIONS[values["decision"]]
            service(actor, shown, values["comment"])
            messages.success(request, f"{done} {counted(len(shown), 'release')}.")
            return redirect(request.get_full_path())
        except Refusal as error:
            refusal = error
    context = review_context(actor, request.GET, form)
    context |= {"refusal": refusal, "frame": frame_of(request)}
    status = refusal.status if refusal else 200
    return render(request, "releases/review.html", context, status=status)
