"""A team's pipelines."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from dashboard.models import Pipeline, Role, Team
from dashboard.services.common import access
from dashboard.services.common.errors import NotFound, Refusal
from dashboard.services.pipelines import auto_forwarding, definitions, gaps, pipelines
from dashboard.services.pipelines.definitions import StageSpec
from dashboard.web.forms.common import CommentForm
from dashboard.web.forms.pipelines import PipelineForm
from dashboard.web.questions import Question, ask
from dashboard.web.requests import actor_of, cleaned, missing_role

Store = Callable[[str, list[StageSpec], str], Pipeline]  # takes the name, stages and comment


@require_safe
def index(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    roles, visible = access.roles(actor), list(pipelines.visible(actor))
    teams = [
        {
            "team": team,
            "admin": roles[team.pk].includes(Role.ADMIN),
            "pipelines": [
                (each, pipelines.specs_of(each)) for each in visible if each.team == team
            ],
        }
        for team in access.teams(actor)
    ]
    return render(request, "pipelines/index.html", {"teams": teams})


@require_safe
def show(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    pipeline = pipelines.find(actor, pk)
    context = {
        "pipeline": pipeline,
        "stages": pipelines.specs_of(pipeline),
        "gaps": gaps.of(actor, pipeline),
        "unsent": auto_forwarding.troubled(pipeline),
        "role": access.roles(actor)[pipeline.team_id],
    }
    return render(request, "pipelines/show.html", context)


def add(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    team = get_object_or_404(access.teams(actor), pk=pk)
    return _editor(request, team, None, lambda *given: pipelines.create(actor, team, *given))


def edit(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    pipeline = pipelines.find(actor, pk)

    def store(name: str, stages: list[StageSpec], comment: str) -> Pipeline:
        return pipelines.edit(actor, pk, name, stages, comment, request.POST.get("expect", ""))

    return _editor(request, pipeline.team, pipeline, store)


def _editor(
    request: HttpRequest, team: Team, pipeline: Pipeline | None, store: Store
) -> HttpResponse:
    data, refusal = request.POST if request.method == "POST" else None, None
    name, stages = (pipeline.name, pipelines.specs_of(pipeline)) if pipeline else ("", [])
    form = PipelineForm(data, name, stages)
    if form.is_bound:
        try:
            values = cleaned(form)
            return redirect("pipeline", store(values["name"], form.stages(), values["comment"]).pk)
        except NotFound:
            raise
        except Refusal as refused:
            refusal = refused
    else:
        access.require_admin(actor_of(request), team, "change its pipelines")
    environments = list(team.environments.select_related("cluster"))
    context = {
        "team": team,
        "pipeline": pipeline,
        "expect": pipelines.shown(pipeline).expect if pipeline else "",
        "form": form,
        "environments": environments,
        "rows": form.shown_rows(len(environments)),
        "refusal": refusal,
    }
    return render(
        request, "pipelines/edit.html", context, status=refusal.status if refusal else 200
    )


def delete(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    pipeline = pipelines.find(actor, pk)
    question = Question(
        f"Delete pipeline {pipeline}?",
        f"Its stages are {definitions.in_words(pipelines.specs_of(pipeline))}. Releases stop "
        "waiting for these stages at once, so one whose first batch needs no approval begins.",
        "Delete the pipeline",
        reverse("pipelines"),
        missing_role(access.roles(actor)[pipeline.team_id], Role.ADMIN, pipeline.team),
        danger=True,
        expect=pipelines.shown(pipeline).expect,
    )
    return ask(request, question, CommentForm, lambda **given: pipelines.delete(actor, pk, **given))
