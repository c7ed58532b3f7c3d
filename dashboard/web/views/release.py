"""One release, and the decisions on it."""

from functools import partial

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from dashboard.models import Release, Role
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import NotFound, Refusal
from dashboard.services.releases import decision_fingerprints, decisions, lifecycle_hooks, timeline
from dashboard.web.forms import ApproveForm, CommentForm, DecisionForm, HookForm, StopForm
from dashboard.web.release_page import context_of, update_for
from dashboard.web.requests import actor_of, cleaned, is_background

# Each form's fields are its service's arguments.
ACTIONS = {
    "approve": (ApproveForm, decisions.approve),
    "pause": (StopForm, decisions.pause),
    "resume": (DecisionForm, decisions.resume),
    "rollback": (StopForm, decisions.rollback),
    "force-rollback": (DecisionForm, partial(decisions.rollback, force=True)),
    "promote": (DecisionForm, decisions.promote),
    "release-hook": (HookForm, lifecycle_hooks.release_hook),
    "rearm-hook": (HookForm, lifecycle_hooks.rearm_hook),
}


@require_safe
def show(request: HttpRequest, pk: int) -> HttpResponse:
    if not is_background(request):
        return _page(request, pk)
    actor = actor_of(request)
    release = access.release(actor, pk)
    return HttpResponse(update_for(actor, release, _role(actor, release)))


def decide(request: HttpRequest, pk: int, action: str) -> HttpResponse:
    # A GET arrives here after signing in again, and decides nothing.
    if request.method == "POST" and not _repeats(request, pk, action):
        form, service = ACTIONS[action]
        try:
            service(actor_of(request), pk, **cleaned(form(request.POST)))  # type: ignore[operator]
        except NotFound:
            raise
        except Refusal as refusal:
            if not _repeats(request, pk, action):
                return _page(request, pk, refusal)
    return redirect("release", pk)


def _repeats(request: HttpRequest, pk: int, action: str) -> bool:
    """The second request of a double click has the outcome of the first."""
    actor, expect = actor_of(request), request.POST.get("expect", "")
    recorded_as = action.removeprefix("force-")
    return decision_fingerprints.just_decided(actor, access.release(actor, pk), recorded_as, expect)


def comment(request: HttpRequest, pk: int) -> HttpResponse:
    if request.method == "POST":
        # A browser sends each line break as two characters, but counts it as one.
        words = request.POST.get("words", "").replace("\r\n", "\n")
        try:
            timeline.comment(actor_of(request), pk, words)
        except NotFound:
            raise
        except Refusal as refusal:
            return _page(request, pk, refusal)
    return redirect(reverse("release", args=[pk]) + "#history")


def _page(request: HttpRequest, pk: int, refusal: Refusal | None = None) -> HttpResponse:
    actor = actor_of(request)
    release = access.release(actor, pk)
    context = context_of(actor, release, _role(actor, release), CommentForm(request.POST or None))
    context |= {"refusal": refusal, "words": request.POST.get("words")}
    return render(request, "releases/show.html", context, status=refusal.status if refusal else 200)


def _role(actor: Actor, release: Release) -> Role:
    if role := access.roles(actor).get(release.team_id):
        return role
    raise NotFound("not_found", f"There is no release {release.pk} in your teams")
