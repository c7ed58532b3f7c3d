from typing import Any

from django.db.models import prefetch_related_objects
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.base import Endpoint
from dashboard.api.operations import Operation
from dashboard.api.release_shapes import StepShape, WarningShape
from dashboard.api.shapes import Derived, Json, shown
from dashboard.api.workloads import EffectsShape, Expecting, WorkloadShape
from dashboard.engine.values import Reason
from dashboard.models import Hold
from dashboard.plans.dump import dump_plan, summary
from dashboard.plans.parse import parse_plan
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.holds import hold_coverage, hold_effects, holds
from dashboard.services.holds.hold_coverage import State
from dashboard.services.workloads import workload_status


class NewHold(inputs.Targeted):
    """With `kind` and `name`, or with `selector` and perhaps `kind`."""

    kind = inputs.KindField(allow_blank=True, default="")
    name = serializers.CharField(max_length=253, allow_blank=True, default="")
    selector = serializers.CharField(
        max_length=1000, allow_blank=True, default="", help_text="On labels, as kubectl takes it."
    )
    dry_run = serializers.BooleanField(default=False, help_text="Only say what it would hold.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs["name"] and not attrs["kind"]:
            raise serializers.ValidationError({"kind": "A hold by name needs it."})
        return attrs


class HoldChange(inputs.Commented):
    plan = Json("PlanOrName")
    expect = serializers.CharField(
        max_length=64,
        required=False,
        help_text="The hold's `expect`. If its plan has changed since: 409 `stale`.",
    )
    dry_run = serializers.BooleanField(default=False, help_text="Only fill in `matches`.")


class HoldFilters(inputs.ByWorkload):
    lookups = {"cluster": "environment__cluster__name", "team": "environment__team__name"}

    team = inputs.optional()


class HoldRow(serializers.ModelSerializer[Hold]):
    team = serializers.CharField(source="environment.team.name")
    cluster = serializers.CharField(source="environment.cluster.name")
    detached = Json(list[str], help_text="Workloads that the selector no longer covers.")
    plan = Json("Plan")
    summary = serializers.SerializerMethodField()
    covers = Json(list[str], help_text="The workloads that it matches, as `KIND/NAME`.")
    not_held = Json(list[str], help_text="Those that it cannot hold, or does not hold yet.")
    unprotected = Json(list[str], help_text="Workloads whose own manifests would lift the hold.")

    class Meta:
        model = Hold
        fields = [
            *("id", "team", "cluster", "namespace", "kind", "name", "selector", "detached"),
            *("plan", "summary", "covers", "not_held", "unprotected", "created_by", "created_at"),
        ]

    def get_summary(self, hold: Hold) -> str:
        return summary(parse_plan(hold.plan))


class HoldShape(HoldRow):
    in_force = Derived(serializers.BooleanField(), help_text="All its workloads are `held`.")
    workloads = Derived(WorkloadShape(many=True))
    warnings = Derived(WarningShape(many=True))
    expect = Derived(serializers.CharField(), holds.plan_fingerprint, help_text="For a PATCH.")
    if_lifted = Derived(EffectsShape())

    class Meta(HoldRow.Meta):
        fields = [*HoldRow.Meta.fields, "in_force", "workloads", "warnings", "expect", "if_lifted"]


class PlacedHold(HoldShape):
    """The hold as it stands just after it was placed."""


class MatchShape(serializers.Serializer[Any]):
    kind = serializers.CharField()
    name = serializers.CharField()
    refusal = serializers.CharField(help_text="Why it cannot be held; or empty.")
    other_hold = serializers.IntegerField(
        source="other_hold.pk", allow_null=True, help_text="The hold whose plan it follows instead."
    )
    batches = StepShape(source="steps", many=True, help_text="At its present size.")


class HoldPreview(serializers.Serializer[Any]):
    plan = Derived(Json("Plan"), lambda preview: dump_plan(preview.plan))
    matches = MatchShape(many=True)
    warnings = WarningShape(many=True)


class ChangedHold(HoldShape):
    matches = Derived(MatchShape(many=True), help_text="What the plan that was sent does to each.")

    class Meta(HoldShape.Meta):
        fields = [*HoldShape.Meta.fields, "matches"]


def _with_coverage(rows: list[Hold]) -> list[Hold]:
    for coverage in hold_coverage.of(rows):
        lists = {
            "covers": [each.workload for each in coverage.covered],
            "not_held": coverage.by_state[State.NOT_HELD],
            "unprotected": coverage.by_state[State.NOT_PROTECTED],
        }
        names = {key: [f"{w.kind}/{w.name}" for w in found] for key, found in lists.items()}
        vars(coverage.hold).update(names, coverage=coverage)
    return rows


def _details(actor: Actor, hold: Hold, warnings: list[Reason] | None = None) -> dict[str, object]:
    _with_coverage([hold])
    workloads = holds.covered_by(hold)
    prefetch_related_objects(workloads, "cluster")
    covered = workload_status.of(actor, workloads)
    return {
        "in_force": all(each.held for each in covered),
        "workloads": covered,
        "warnings": vars(hold)["coverage"].warnings if warnings is None else warnings,
        "if_lifted": hold_effects.of_lift(hold, workloads),
    }


class Holds(Endpoint):
    @Operation("listHolds", "List holds", "viewer", HoldRow, query=HoldFilters)
    def get(self, request: Request) -> Response:
        return self.page(access.holds(self.actor), _with_coverage)

    @Operation(
        "placeHold",
        "Make outside changes wait for a release",
        "releaser",
        PlacedHold,
        201,
        NewHold,
        dry_run=HoldPreview,
    )
    def post(self, request: Request) -> Response:
        """Waits up to 10 seconds for the hold to come into force. Deploy only once `in_force` is
        true; a workload that is late gets the warning `not_in_force`, and one whose own manifest
        would lift the hold gets `manifest_lifts_hold`. A hold that holds no workload at present
        gets `holds_nothing`.
        """
        body = self.body()
        asked = self.actor, inputs.target_of(body), body["plan"], body["selector"]
        if body["dry_run"]:
            return Response(shown(HoldPreview, [holds.preview(*asked)], {})[0])
        placed = holds.place(*asked, body["comment"])
        return self.answer(placed.hold, **_details(self.actor, placed.hold, placed.warnings))


class OneHold(Endpoint):
    @Operation("getHold", "Show a hold and the workloads that it covers", "viewer", HoldShape)
    def get(self, request: Request, pk: int) -> Response:
        hold = holds.find(self.actor, pk)
        return self.answer(hold, **_details(self.actor, hold))

    @Operation("changeHold", "Change a hold's plan", "approver", ChangedHold, body=HoldChange)
    def patch(self, request: Request, pk: int) -> Response:
        """Its workloads stay held throughout, and an open release keeps its own plan."""
        body = self.body()
        if body.pop("dry_run"):
            found = holds.preview_plan(self.actor, pk, body["plan"])
        else:
            found = holds.change_plan(self.actor, pk, **body)
        details = _details(self.actor, found.hold, found.warnings)
        return self.answer(found.hold, matches=found.matches, **details)

    @Operation("liftHold", "Lift a hold", "approver", status=204, body=Expecting)
    def delete(self, request: Request, pk: int) -> Response:
        """The hold's `if_lifted` says what becomes of each workload."""
        holds.lift(self.actor, pk, **self.body())
        return self.answer()
