"""Place holds, by name or by label selector, and lift them."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from dashboard.kube.workloads import KINDS
from dashboard.models import Role
from dashboard.services import access, holds
from dashboard.services.errors import NotFound, Refusal
from dashboard.services.inspection import Target
from dashboard.web.forms import CommentForm, PlanChoiceForm
from dashboard.web.hold_forms import SelectorHoldForm
from dashboard.web.requests import actor_of, cleaned, lacks, newest, number
from dashboard.web.views.workloads import find


@require_safe
def index(request: HttpRequest) -> HttpResponse:
    page = newest(access.holds(actor_of(request)), number(request, "before"))
    unprotected = holds.unprotected(page.rows)
    rows = [(hold, unprotected[hold.pk]) for hold in page.rows]
    return render(request, "workloads/holds.html", {"page": page, "rows": rows})


def by_name(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    workload, team = find(actor, pk)
    form = PlanChoiceForm(request.POST or None, access.plans(actor).filter(team=team))
    refusal = None
    if form.is_bound:
        try:
            cleaned(form)
            _place(request, form, Target.of(workload))
            return redirect("workload", pk)
        except Refusal as error:
            refusal = error
    else:
        access.require(actor, team, Role.RELEASER, "place a hold")
    context = {"form": form, "workload": workload, "refusal": refusal}
    return render(request, "workloads/hold.html", context, status=_status(refusal))


def by_selector(request: HttpRequest) -> HttpResponse:
    actor, refusal = actor_of(request), None
    form = SelectorHoldForm(request.POST or None, access.plans(actor), access.environments(actor))
    if form.is_bound:
        try:
            values = cleaned(form)
            _place(
                request, form, Target(values["cluster"], values["namespace"], values["kind"], "")
            )
            return redirect("holds")
        except Refusal as error:
            refusal = error
    context = {"form": form, "kinds": list(KINDS), "refusal": refusal}
    return render(request, "workloads/hold.html", context, status=_status(refusal))


def lift(request: HttpRequest, pk: int) -> HttpResponse:
    actor, refusal = actor_of(request), None
    hold = access.holds(actor).filter(pk=pk).first()
    if hold is None:
        raise NotFound("not_found", f"There is no hold {pk} in your teams, or it was lifted")
    form, team = CommentForm(request.POST or None), hold.environment.team
    if request.method == "POST":
        try:
            holds.lift(actor, pk, cleaned(CommentForm(request.POST))["comment"])
            messages.success(request, f"The hold on {hold} is lifted.")
            return redirect("holds")
        except Refusal as error:
            refusal = error
    context = {
        "hold": hold,
        "covered": holds.covered_by(hold),
        "why_not": lacks(access.roles(actor)[team.pk], Role.APPROVER, team),
        "form": form,
        "refusal": refusal,
    }
    return render(request, "workloads/lift.html", context, status=_status(refusal))


def _place(request: HttpRequest, form: PlanChoiceForm, target: Target) -> None:
    values, imported = form.cleaned_data, form.plan()
    placed = holds.place(
        actor_of(request), target, imported.plan, values.get("selector", ""), values["comment"]
    )
    weak = any(warning.code == holds.UNPROTECTED for warning in placed.warnings)
    level = messages.WARNING if weak else messages.SUCCESS
    messages.add_message(request, level, f"Placed a hold on {placed.hold}.")
    for text in [*(warning.text for warning in placed.warnings), *imported.notes]:
        messages.warning(request, text)


def _status(refusal: Refusal | None) -> int:
    return refusal.status if refusal else 200
