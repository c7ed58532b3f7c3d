"""Saved plans. One is saved only after its reading, and what that left out, has been shown."""

from dataclasses import replace
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from dashboard.models import Role, SavedPlan
from dashboard.plans.dump import plan_yaml
from dashboard.plans.parse import parse_plan
from dashboard.plans.plan import Plan
from dashboard.services import access, plans
from dashboard.services.errors import BadInput, Conflict, Refusal
from dashboard.services.expecting import fingerprint
from dashboard.web.plan_forms import SavePlanForm
from dashboard.web.requests import actor_of, cleaned, is_background, lacks


@require_safe
def index(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    roles = access.roles(actor)
    rows = [
        {
            "saved": saved,
            "yaml": plan_yaml(parse_plan(saved.plan)),
            "why_not": lacks(roles.get(saved.team_id), Role.RELEASER, saved.team),
        }
        for saved in access.plans(actor)
    ]
    can_save = any(role.includes(Role.RELEASER) for role in roles.values())
    return render(request, "plans/index.html", {"rows": rows, "can_save": can_save})


def save(request: HttpRequest) -> HttpResponse:
    form = SavePlanForm(
        request.POST or None, request.FILES or None, access.teams(actor_of(request))
    )
    return _editor(request, form, None)


def edit(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    saved = plans.find(actor, pk)
    if request.method != "POST":
        access.require(actor, saved.team, Role.RELEASER, "edit a plan")
    data = request.POST or {
        "team": saved.team_id,
        "name": saved.name,
        "text": plan_yaml(replace(parse_plan(saved.plan), name="")),
        "replicas": "10",
        "seen": saved.updated_at.isoformat(),
    }
    teams = access.teams(actor).filter(pk=saved.team_id)
    return _editor(request, SavePlanForm(data, request.FILES or None, teams), saved)


def _editor(request: HttpRequest, form: SavePlanForm, saved: SavedPlan | None) -> HttpResponse:
    context: dict[str, Any] = {"form": form, "saved": saved}
    status = 200
    if form.is_bound:
        try:
            values = cleaned(form)
            team, imported = values["team"], form.plan()
            plan = replace(imported.plan, name=values["name"] or imported.plan.name)
            # A browser does not send an upload twice, so the text takes its place.
            if values["file"]:
                text = plan_yaml(imported.plan)
                form.data = request.POST.dict() | {"name": plan.name, "text": text}
            context |= _trial(plan, values["replicas"]) | {
                "imported": imported,
                "plan": plan,
                "yaml": plan_yaml(plan),
                "shown": fingerprint(team.pk, plan_yaml(plan)),
                "replaces": not saved and team.plans.filter(name=plan.name).exists(),
            }
            if request.POST.get("confirm") == context["shown"] and not values["file"]:
                _store(request, form, saved, plan)
                messages.success(request, f"Plan {plan.name} is saved.")
                return redirect("plans")
            if "confirm" in request.POST:
                raise BadInput("stale", "This differs from what you checked. Look again")
        except Refusal as refusal:
            context["refusal"], status = refusal, refusal.status
            if saved and refusal.code == "edited":
                # Now that they have seen the other version, saving again replaces it.
                context["theirs"] = plan_yaml(parse_plan(saved.plan))
                form.data = request.POST.dict() | {"seen": saved.updated_at.isoformat()}
    page = "plans/preview.html" if is_background(request) else "plans/save.html"
    return render(request, page, context, status=status)


def _trial(plan: Plan, replicas: str) -> dict[str, object]:
    """A plan that does not fit this number of replicas may fit another, and can be saved."""
    if not (replicas.isascii() and replicas.isdigit() and len(replicas) < 19):
        return {"misfit": "Give a whole number of replicas to see the batches"}
    try:
        return {"steps": plans.steps_for(plan, int(replicas))}
    except BadInput as refusal:
        return {"misfit": refusal.message}


def _store(request: HttpRequest, form: SavePlanForm, saved: SavedPlan | None, plan: Plan) -> None:
    actor, values = actor_of(request), form.cleaned_data
    if saved and not values["seen"]:
        raise Conflict("edited", "The form does not say which version of the plan it began with")
    if saved:
        plans.edit_plan(actor, saved.pk, plan, values["seen"])
    else:
        plans.save_plan(actor, values["team"], plan)


@require_safe
def export(request: HttpRequest, pk: int) -> HttpResponse:
    saved = plans.find(actor_of(request), pk)
    return HttpResponse(
        plan_yaml(parse_plan(saved.plan)),
        content_type="application/yaml; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, f"{saved.name}.yaml")},
    )


def delete(request: HttpRequest, pk: int) -> HttpResponse:
    if request.method == "POST":
        plans.delete_plan(actor_of(request), pk)
        messages.success(request, "The plan is deleted. Releases and holds keep their own copies.")
    return redirect("plans")
