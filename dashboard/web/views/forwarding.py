"""Send a release or a group to the next stage. It is refused if it differs from the preview."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from dashboard.models import Group, Release, Role
from dashboard.services.common import access
from dashboard.services.common.errors import Refusal
from dashboard.services.common.fingerprints import STALE
from dashboard.services.pipelines import forwarding
from dashboard.web.forms.pipelines import ForwardForm
from dashboard.web.requests import actor_of, cleaned, is_background


def release(request: HttpRequest, pk: int) -> HttpResponse:
    sent = access.release(actor_of(request), pk)
    if sent.group_id:
        return redirect("group-forward", sent.group_id)
    return _page(request, sent, {"release": sent})


def group(request: HttpRequest, pk: int) -> HttpResponse:
    sent = access.group(actor_of(request), pk)
    return _page(request, sent, {"group": sent})


def _page(request: HttpRequest, sent: Release | Group, context: dict[str, Any]) -> HttpResponse:
    actor, status = actor_of(request), 200
    if request.method != "POST":
        access.require(actor, sent.team, Role.RELEASER, forwarding.DOING)
    # There is nothing to type, so the page opens with its preview.
    data = request.POST or {"source": "own", "short": ForwardForm.SHORT}
    form = ForwardForm(data, access.plans(actor).filter(team=sent.team))
    try:
        comment = cleaned(form)["comment"]
        imported = context["imported"] = form.chosen()
        plan = imported.plan if imported else None
        if "confirm" in request.POST:
            try:
                done = forwarding.send(actor, sent, plan, comment, request.POST["confirm"])
                return _after(request, done)
            except Refusal as refusal:
                if refusal.code != STALE:
                    raise
                context["refusal"], status = refusal, refusal.status
        context["wave"] = forwarding.preview(actor, sent, plan)
    except Refusal as refusal:
        context["refusal"] = refusal
        status = refusal.status if request.method == "POST" else 200
    page = "pipelines/forward_preview.html" if is_background(request) else "pipelines/forward.html"
    return render(request, page, context | {"form": form}, status=status)


def _after(request: HttpRequest, done: forwarding.Sent) -> HttpResponse:
    if done.group:
        return redirect("group", done.group.pk)
    if len(done.releases) == 1:
        return redirect("release", done.releases[0].pk)
    where = ", ".join(done.wave.environments)
    messages.success(request, f"Started {len(done.releases)} releases, in {where}.")
    return redirect("home")
