from typing import Any

from django.db.models import prefetch_related_objects
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.base import Endpoint, one
from dashboard.api.operations import Operation
from dashboard.api.release_shapes import WarningShape
from dashboard.api.shapes import Derived, Json
from dashboard.api.workloads import WorkloadShape
from dashboard.models import Hold
from dashboard.plans.dump import summary
from dashboard.plans.parse import parse_plan
from dashboard.services import access, holds, standing
from dashboard.services.access import Actor


class NewHold(inputs.Targeted):
    """With `kind` and `name`, or with `selector` and perhaps `kind`."""

    kind = inputs.KindField(allow_blank=True, default="")
    name = serializers.CharField(max_length=253, allow_blank=True, default="")
    selector = serializers.CharField(
        max_length=1000, allow_blank=True, default="", help_text="On labels, as kubectl takes it."
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs["name"] and not attrs["kind"]:
            raise serializers.ValidationError({"kind": "A hold by name needs it."})
        return attrs


class HoldFilters(inputs.ByWorkload):
    lookups = {"cluster": "environment__cluster__name", "team": "environment__team__name"}

    team = inputs.optional()


class HoldRow(serializers.ModelSerializer[Hold]):
    team = serializers.CharField(source="environment.team.name")
    cluster = serializers.CharField(source="environment.cluster.name")
    detached = Json(list[str], help_text="Workloads that the selector no longer covers.")
    plan = Json("Plan")
    summary = serializers.SerializerMethodField()
    unprotected = Json(list[str], help_text="Workloads whose own manifests would lift the hold.")

    class Meta:
        model = Hold
        fields = [
            *("id", "team", "cluster", "namespace", "kind", "name", "selector", "detached"),
            *("plan", "summary", "unprotected", "created_by", "created_at"),
        ]

    def get_summary(self, hold: Hold) -> str:
        return summary(parse_plan(hold.plan))


class HoldShape(HoldRow):
    in_force = Derived(serializers.BooleanField(), help_text="All its workloads are `held`.")
    workloads = Derived(WorkloadShape(many=True))

    class Meta(HoldRow.Meta):
        fields = [*HoldRow.Meta.fields, "in_force", "workloads"]


class PlacedHold(HoldShape):
    warnings = Derived(WarningShape(many=True))

    class Meta(HoldShape.Meta):
        fields = [*HoldShape.Meta.fields, "warnings"]


def _with_unprotected(rows: list[Hold]) -> list[Hold]:
    found = holds.unprotected(rows)
    for hold in rows:
        names = [f"{claim.workload.kind}/{claim.workload.name}" for claim in found[hold.pk]]
        vars(hold)["unprotected"] = names
    return rows


def _cover(actor: Actor, hold: Hold) -> dict[str, object]:
    _with_unprotected([hold])
    covered = standing.of(actor, holds.covered_by(hold))
    prefetch_related_objects([each.workload for each in covered], "cluster")
    return {"in_force": all(each.held for each in covered), "workloads": covered}


class Holds(Endpoint):
    @Operation("listHolds", "List holds", "viewer", HoldRow, query=HoldFilters)
    def get(self, request: Request) -> Response:
        return self.page(access.holds(self.actor), _with_unprotected)

    @Operation(
        "placeHold", "Make outside changes wait for a release", "releaser", PlacedHold, 201, NewHold
    )
    def post(self, request: Request) -> Response:
        """Waits up to 10 seconds for the hold to come into force. Deploy only once `in_force` is
        true; a workload that is late gets the warning `not_in_force`, and one whose own manifest
        would lift the hold gets `manifest_lifts_hold`.
        """
        body = self.body()
        target = inputs.target_of(body)
        placed = holds.place(self.actor, target, body["plan"], body["selector"], body["comment"])
        return self.answer(placed.hold, warnings=placed.warnings, **_cover(self.actor, placed.hold))


class OneHold(Endpoint):
    @Operation("getHold", "Show a hold and the workloads that it covers", "viewer", HoldShape)
    def get(self, request: Request, pk: int) -> Response:
        hold = one(access.holds(self.actor), pk, "hold")
        return self.answer(hold, **_cover(self.actor, hold))

    @Operation("liftHold", "Lift a hold", "approver", status=204, body=inputs.Commented)
    def delete(self, request: Request, pk: int) -> Response:
        holds.lift(self.actor, pk, **self.body())
        return self.answer()
