"""Start a release. It is refused if it differs from the last preview."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from dashboard.kube import templates
from dashboard.kube.workloads import KINDS
from dashboard.models import Role
from dashboard.plans.plan import Plan
from dashboard.services.common import access
from dashboard.services.common.errors import BadInput, Conflict, Refusal
from dashboard.services.common.fingerprints import fingerprint
from dashboard.services.holds import holds
from dashboard.services.releases import releases
from dashboard.services.releases.proposals import Proposal, Request
from dashboard.services.workloads import inventory
from dashboard.services.workloads.inspection import Target
from dashboard.web.forms.plans import PlanChoiceForm
from dashboard.web.forms.releases import AgainForm, StartForm
from dashboard.web.requests import actor_of, cleaned, is_background


def start(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    workload, team = holds.find_workload(actor, pk)
    if request.method != "POST":
        access.require(actor, team, Role.RELEASER, "start a release")
    claim = inventory.live_claim(workload.uid)
    images = templates.images(claim.stable) if claim else workload.images
    form = StartForm(request.POST or None, access.plans(actor).filter(team=team), images)
    form.initial["replicas"] = workload.replicas
    other = workload.releases.filter(ended_at=None, team=team).first()
    context = {
        "workload": workload,
        "scalable": KINDS[workload.kind].scalable,
        "open_release": None if other and other.replaceable else other,
    }
    return _page(request, form, lambda plan: _request(Target.of(workload), plan, form), context)


def again(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    earlier = access.release(actor, pk)
    if request.method != "POST":
        access.require(actor, earlier.team, Role.RELEASER, "start a release")
    # There is nothing to type, so the page opens with its preview.
    same = releases.own_plan(earlier)
    data = request.POST or {"source": "same" if same else "short", "short": AgainForm.SHORT}
    form = AgainForm(data, access.plans(actor).filter(team=earlier.team), same)
    before = "before" in request.GET
    context = {"workload": earlier.workload, "earlier": earlier, "before": before}
    return _page(
        request, form, lambda plan: releases.again(actor, pk, plan, before=before), context
    )


def _page(
    request: HttpRequest,
    form: PlanChoiceForm,
    request_for: Callable[[Plan], Request],
    context: dict[str, Any],
) -> HttpResponse:
    actor, status = actor_of(request), 200
    if form.is_bound:
        try:
            values = cleaned(form)
            imported = form.plan()
            wanted = request_for(imported.plan)
            proposal = releases.preview(actor, wanted)
            context |= {"proposal": proposal, "imported": imported, "shown": digest_of(proposal)}
            context["first"] = next(step for step in proposal.steps if not step.skipped)
            if "confirm" in request.POST:
                if request.POST["confirm"] != context["shown"]:
                    raise Conflict(
                        "stale", "This differs from the preview you saw. Read the new preview"
                    )
                return redirect("release", releases.start(actor, wanted, values["comment"]).pk)
        except Refusal as refusal:
            context["refusal"] = refusal
            status = refusal.status if request.method == "POST" else 200
    page = "releases/preview.html" if is_background(request) else "releases/start.html"
    return render(request, page, context | {"form": form}, status=status)


def _request(target: Target, plan: object, form: StartForm) -> Request:
    if form.cleaned_data["change"] == "images":
        return Request(target, plan, images=form.images())
    if form.cleaned_data["replicas"] is None:
        raise BadInput("replicas", "Give the new number of replicas")
    return Request(target, plan, replicas=form.cleaned_data["replicas"])


def digest_of(proposal: Proposal) -> str:
    """A fingerprint of what its preview shows."""
    versions = map(templates.digest, (proposal.subject.stable, proposal.template))
    batches = proposal.plan, proposal.steps, proposal.traffic
    return fingerprint(*versions, *batches, bool(proposal.freeze))
