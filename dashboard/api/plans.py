from dataclasses import replace
from typing import Any

from django.http import HttpResponse
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.base import Endpoint
from dashboard.api.operations import Operation
from dashboard.api.release_shapes import StepShape, WarningShape
from dashboard.api.shapes import Derived, Json
from dashboard.models import SavedPlan, Team
from dashboard.plans.documents import Imported, read_plan
from dashboard.plans.dump import dump_plan, plan_yaml, summary
from dashboard.plans.parse import parse_plan
from dashboard.plans.plan import PlanError
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, NotFound
from dashboard.services.releases import saved_plans

ONLY_TEAM = "Needed only by someone in several teams."
_TEXT = "A Rolloutweb, Argo Rollouts, Kruise or KubeVela plan, as YAML or JSON."
_NOTES = "What could not be carried over."
_EXPECT = "The plan's `expect` as you read it. 409 if it has changed since."


class Named(inputs.Input):
    team = serializers.CharField(max_length=63, default="", help_text=ONLY_TEAM)
    name = serializers.CharField(max_length=100, default="", help_text="By default the plan's own.")
    expect = inputs.optional(f"{_EXPECT} `{saved_plans.NO_PLAN}` expects no plan of this name.")


class Expecting(inputs.Input):
    expect = inputs.optional(_EXPECT)


class NewPlan(Named):
    plan = Json("PlanOrName")


class PlanText(Named):
    text = serializers.CharField(trim_whitespace=False, help_text=_TEXT)


class PlanEdit(inputs.Input):
    plan = Json("PlanOrName")
    name = serializers.CharField(
        max_length=100, default="", help_text="By default the plan's own, or else as it was."
    )
    updated_at = serializers.DateTimeField(
        help_text="As you read it. 409 if someone has changed the plan since."
    )


class PlanDraft(inputs.Input):
    text = serializers.CharField(trim_whitespace=False, help_text=_TEXT)
    replicas = serializers.IntegerField(min_value=0, max_value=saved_plans.MAX_REPLICAS)


class SavedPlanShape(serializers.ModelSerializer[SavedPlan]):
    team = serializers.CharField(source="team.name")
    summary = serializers.SerializerMethodField()
    plan = Json("Plan")
    expect = Derived(serializers.CharField(), saved_plans.version_of)

    class Meta:
        model = SavedPlan
        fields = ["id", "team", "name", "summary", "plan", "updated_at", "expect"]

    def get_summary(self, saved: SavedPlan) -> str:
        return summary(parse_plan(saved.plan))


class StoredPlan(SavedPlanShape):
    warnings = Derived(
        WarningShape(many=True),
        lambda saved: saved_plans.endpoint_warnings(saved.team, parse_plan(saved.plan)),
    )

    class Meta(SavedPlanShape.Meta):
        fields = [*SavedPlanShape.Meta.fields, "warnings"]


class ImportedPlan(StoredPlan):
    format = Derived(serializers.CharField())
    notes = Derived(Json(list[str]), help_text=_NOTES)

    class Meta(StoredPlan.Meta):
        fields = [*StoredPlan.Meta.fields, "format", "notes"]


class PlanPreview(serializers.Serializer[Any]):
    plan = Derived(Json("Plan"), lambda imported: dump_plan(imported.plan))
    format = serializers.CharField()
    notes = Json(list[str], help_text="What could not be carried over, or is lost at this size.")
    batches = Derived(StepShape(many=True))


def team_named(actor: Actor, name: str) -> Team:
    """The named team, or the actor's only one."""
    teams = {team.name: team for team in access.teams(actor)}
    if len(teams) > 1 and not name:
        raise BadInput("team", f"Name the team. Yours are: {', '.join(teams)}")
    if team := teams.get(name or next(iter(teams), "")):
        return team
    raise NotFound("team", f"You are not in team '{name}'" if name else "You are in no team")


def _read(text: str) -> Imported:
    try:
        return read_plan(text)
    except PlanError as error:
        raise BadInput("plan", str(error)) from error


class Plans(Endpoint):
    @Operation(
        "listPlans", "List saved plans", "viewer", SavedPlanShape, query=inputs.ByTeamAndName
    )
    def get(self, request: Request) -> Response:
        return self.page(access.plans(self.actor))

    @Operation("savePlan", "Save a plan", "releaser", StoredPlan, 201, NewPlan)
    def post(self, request: Request) -> Response:
        """It replaces a plan of the same name."""
        body = self.body()
        team = team_named(self.actor, body["team"])
        saved = saved_plans.save_plan(
            self.actor, team, body["plan"], body["name"], body.get("expect")
        )
        return self.answer(saved)


class Import(Endpoint):
    @Operation("importPlan", "Save the plan in a file", "releaser", ImportedPlan, 201, PlanText)
    def post(self, request: Request) -> Response:
        """It replaces a plan of the same name."""
        body = self.body()
        team = team_named(self.actor, body["team"])
        imported = _read(body["text"])
        saved = saved_plans.save_plan(
            self.actor, team, imported.plan, body["name"], body.get("expect")
        )
        return self.answer(saved, format=imported.format, notes=imported.notes)


class Preview(Endpoint):
    @Operation(
        "previewPlan",
        "Show a plan's batches for a number of replicas",
        "viewer",
        PlanPreview,
        body=PlanDraft,
    )
    def post(self, request: Request) -> Response:
        """Nothing is saved. No environment's policy is applied: `releases/preview/` does that."""
        body = self.body()
        imported = _read(body["text"])
        steps = saved_plans.steps_for(imported.plan, body["replicas"])
        return self.answer(imported.with_notes_of(steps), batches=steps)


class OnePlan(Endpoint):
    @Operation("getPlan", "Show a saved plan", "viewer", SavedPlanShape)
    def get(self, request: Request, pk: int) -> Response:
        return self.answer(saved_plans.find(self.actor, pk))

    @Operation("editPlan", "Change or rename a saved plan", "releaser", StoredPlan, body=PlanEdit)
    def put(self, request: Request, pk: int) -> Response:
        saved, body = saved_plans.find(self.actor, pk), self.body()
        plan = saved_plans.resolve(saved.team, body["plan"])
        plan = replace(plan, name=body["name"] or plan.name or saved.name)
        return self.answer(saved_plans.edit_plan(self.actor, pk, plan, body["updated_at"]))

    @Operation("deletePlan", "Delete a saved plan", "releaser", status=204, query=Expecting)
    def delete(self, request: Request, pk: int) -> Response:
        """Releases and holds keep their own copies."""
        saved_plans.delete_plan(self.actor, pk, self.query().get("expect"))
        return self.answer()


class Export(Endpoint):
    @Operation(
        "exportPlan", "Download a saved plan as YAML", "viewer", files={"application/yaml": "Plan"}
    )
    def get(self, request: Request, pk: int) -> HttpResponse:
        plan = parse_plan(saved_plans.find(self.actor, pk).plan)
        return HttpResponse(plan_yaml(plan), content_type="application/yaml; charset=utf-8")
