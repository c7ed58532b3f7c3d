"""One group, and the decisions on it."""

from dataclasses import replace

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from dashboard.models import Role
from dashboard.services.common import access
from dashboard.services.common.errors import NotFound, Refusal
from dashboard.services.groups import decisions, summaries
from dashboard.web.forms.common import CommentForm, ReasonForm
from dashboard.web.forms.releases import ApproveForm, DecisionForm, StopForm
from dashboard.web.group_page.context import group_context
from dashboard.web.questions import Question, ask
from dashboard.web.release_page import effects
from dashboard.web.requests import actor_of, cleaned, frame_of, missing_role, user_of

# Each form's fields are its service's arguments.
ACTIONS = {
    "approve": (ApproveForm, decisions.approve),
    "pause": (StopForm, decisions.pause),
    "resume": (DecisionForm, decisions.resume),
    "rollback": (StopForm, decisions.rollback),
}


@require_safe
def show(request: HttpRequest, pk: int) -> HttpResponse:
    return _page(request, pk)


def decide(request: HttpRequest, pk: int, action: str) -> HttpResponse:
    # A GET arrives here after signing in again, and decides nothing.
    if request.method == "POST":
        form, service = ACTIONS[action]
        try:
            service(actor_of(request), pk, **cleaned(form(request.POST)))  # type: ignore[operator]
        except NotFound:
            raise
        except Refusal as refusal:
            return _page(request, pk, refusal)
    return redirect("group", pk)


def reject(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    group = access.group(actor, pk)
    members = summaries.members_of(group)
    offer = summaries.offer_of(members)
    batch = offer.batch if offer else 0
    question = Question(
        f"Reject {f'batch {batch} of ' if offer else ''}group {group}?",
        effects.group_rollback(members),
        "Reject and roll back the group",
        reverse("group", args=[pk]),
        missing_role(access.roles(actor)[group.team_id], Role.APPROVER, group.team),
        danger=True,
        expect=offer.expect if offer else "no offer",
    )
    if offer is None:
        why_not = f"No batch awaits approval. {summaries.summary_of(members).reason.rstrip('.')}"
        question = replace(question, text="", why_not=why_not)
    return ask(
        request,
        question,
        ReasonForm,
        lambda reason, expect: decisions.reject(actor, pk, batch, reason, expect),
    )


def _page(request: HttpRequest, pk: int, refusal: Refusal | None = None) -> HttpResponse:
    group = access.group(actor_of(request), pk)
    context = group_context(group, user_of(request), CommentForm(request.POST or None))
    context |= {"refusal": refusal, "frame": frame_of(request)}
    return render(request, "groups/show.html", context, status=refusal.status if refusal else 200)
