from typing import Any, cast

from django.db.models import prefetch_related_objects
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import BaseAPIView
from dashboard.api.fields import ExpectField, KindField, PlanField, PlanOrNameField
from dashboard.api.filters import TargetFilterSerializer
from dashboard.api.operations import Operation
from dashboard.api.release_serializers import StepSerializer, WarningSerializer
from dashboard.api.request_serializers import CommentSerializer, TargetSerializer, target_of
from dashboard.api.traffic_serializers import TrafficSerializer, traffic_data
from dashboard.api.workloads import ConfirmEffectsSerializer, EffectsSerializer, WorkloadSerializer
from dashboard.engine.values import Reason
from dashboard.models import Hold
from dashboard.plans.dump import dump_plan, summary
from dashboard.plans.parse import parse_plan
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.holds import hold_changes, hold_coverage, hold_effects, holds
from dashboard.services.holds.hold_coverage import State
from dashboard.services.holds.hold_groups import MAX_ORDER
from dashboard.services.workloads import workload_status

_GROUP = "Changes that arrive together, under holds with this group name, ship together."
_ORDER = "In each batch of the group, workloads with a lower order go first."


class NewHoldSerializer(TargetSerializer):
    """Send `kind` and `name` for one workload. Or send `selector` or `whole_namespace`, with an
    optional `kind`.
    """

    kind = KindField(allow_blank=True, default="")
    name = serializers.CharField(max_length=253, allow_blank=True, default="")
    selector = serializers.CharField(
        max_length=1000, allow_blank=True, default="", help_text="A label selector, as in kubectl."
    )
    whole_namespace = serializers.BooleanField(
        default=False, help_text="Hold every workload in the namespace, now or later."
    )
    group = serializers.CharField(max_length=63, allow_blank=True, default="", help_text=_GROUP)
    order = serializers.IntegerField(min_value=0, max_value=MAX_ORDER, default=0, help_text=_ORDER)
    dry_run = serializers.BooleanField(
        default=False, help_text="Only show which workloads would be held."
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs["name"] and not attrs["kind"]:
            raise serializers.ValidationError({"kind": "This field is required with `name`."})
        return attrs


class ChangeHoldSerializer(CommentSerializer):
    """Send one or more of `plan`, `group` and `order`. The others stay as they are."""

    plan = PlanOrNameField(required=False)
    group = serializers.CharField(
        max_length=63, allow_blank=True, required=False, help_text=f"{_GROUP} Empty for no group."
    )
    order = serializers.IntegerField(
        min_value=0, max_value=MAX_ORDER, required=False, help_text=_ORDER
    )
    expect = ExpectField("The hold's `expect`", max_length=64)
    dry_run = serializers.BooleanField(
        default=False, help_text="Change nothing, and only show the effect in `matches`."
    )


class HoldFilterSerializer(TargetFilterSerializer):
    lookups = {"cluster": "environment__cluster__name", "team": "environment__team__name"}

    team = serializers.CharField(required=False)
    group = serializers.CharField(required=False)


class HoldRowSerializer(serializers.ModelSerializer[Hold]):
    team = serializers.CharField(source="environment.team.name")
    cluster = serializers.CharField(source="environment.cluster.name")
    whole_namespace = serializers.BooleanField()
    group = serializers.CharField(help_text=f"{_GROUP} Empty for no group.")
    order = serializers.IntegerField(help_text=_ORDER)
    detached = serializers.ListField(
        child=serializers.CharField(), help_text="Workloads that the hold no longer covers."
    )
    plan = PlanField()
    summary = serializers.SerializerMethodField()
    covers = serializers.ListField(
        child=serializers.CharField(),
        help_text="The workloads that the hold matches, as `KIND/NAME`.",
    )
    not_held = serializers.ListField(
        child=serializers.CharField(),
        help_text="Matching workloads that cannot be held, or are not held yet.",
    )
    unprotected = serializers.ListField(
        child=serializers.CharField(),
        help_text="Workloads whose own manifests would lift the hold.",
    )

    class Meta:
        model = Hold
        fields = [
            *("id", "team", "cluster", "namespace", "kind", "name", "selector", "detached"),
            *("whole_namespace", "group", "order"),
            *("plan", "summary", "covers", "not_held", "unprotected", "created_by", "created_at"),
        ]

    def get_summary(self, hold: Hold) -> str:
        return summary(parse_plan(hold.plan))


class HoldSerializer(HoldRowSerializer):
    in_force = serializers.SerializerMethodField(help_text="All the hold's workloads are `held`.")
    workloads = serializers.SerializerMethodField()
    warnings = serializers.SerializerMethodField()
    expect = serializers.SerializerMethodField(help_text="Send this when you change the hold.")
    if_lifted = serializers.SerializerMethodField()

    class Meta(HoldRowSerializer.Meta):
        fields = [
            *HoldRowSerializer.Meta.fields,
            "in_force",
            "workloads",
            "warnings",
            "expect",
            "if_lifted",
        ]

    def get_in_force(self, hold: Hold) -> bool:
        return cast(bool, self.context["in_force"])

    @extend_schema_field(WorkloadSerializer(many=True))
    def get_workloads(self, hold: Hold) -> object:
        return WorkloadSerializer(self.context["workloads"], many=True).data

    @extend_schema_field(WarningSerializer(many=True))
    def get_warnings(self, hold: Hold) -> object:
        return WarningSerializer(self.context["warnings"], many=True).data

    def get_expect(self, hold: Hold) -> str:
        return hold_changes.fingerprint_of(hold)

    @extend_schema_field(EffectsSerializer())
    def get_if_lifted(self, hold: Hold) -> object:
        return EffectsSerializer(self.context["if_lifted"]).data


class PlacedHoldSerializer(HoldSerializer):
    """The hold, just after it was placed."""


class MatchSerializer(serializers.Serializer[Any]):
    kind = serializers.CharField()
    name = serializers.CharField()
    refusal = serializers.CharField(help_text="Why the workload cannot be held. Empty if it can.")
    other_hold = serializers.IntegerField(
        source="other_hold.pk",
        allow_null=True,
        help_text="Another hold, whose plan the workload follows instead.",
    )
    batches = StepSerializer(
        source="steps", many=True, help_text="The batches at the workload's current size."
    )
    traffic = serializers.SerializerMethodField(help_text="Null if the plan has no traffic steps.")

    @extend_schema_field(TrafficSerializer(allow_null=True))
    def get_traffic(self, match: Any) -> object:
        return traffic_data(match.traffic)


class HoldPreviewSerializer(serializers.Serializer[Any]):
    plan = serializers.SerializerMethodField()
    matches = MatchSerializer(many=True)
    warnings = WarningSerializer(many=True)

    @extend_schema_field(PlanField())
    def get_plan(self, preview: Any) -> object:
        return dump_plan(preview.plan)


class ChangedHoldSerializer(HoldSerializer):
    matches = serializers.SerializerMethodField(
        help_text="The effect of the plan that you sent on each workload. Empty without a plan."
    )

    class Meta(HoldSerializer.Meta):
        fields = [*HoldSerializer.Meta.fields, "matches"]

    @extend_schema_field(MatchSerializer(many=True))
    def get_matches(self, hold: Hold) -> object:
        return MatchSerializer(self.context["matches"], many=True).data


def _with_coverage(rows: list[Hold]) -> list[Hold]:
    """Add the attributes that `HoldRowSerializer` reads, for all the holds together."""
    for coverage in hold_coverage.of(rows):
        lists = {
            "covers": [each.workload for each in coverage.covered],
            "not_held": coverage.by_state[State.NOT_HELD],
            "unprotected": coverage.by_state[State.NOT_PROTECTED],
        }
        names = {key: [f"{w.kind}/{w.name}" for w in found] for key, found in lists.items()}
        vars(coverage.hold).update(names, coverage=coverage)
    return rows


def _detail_context(
    actor: Actor, hold: Hold, warnings: list[Reason] | None = None
) -> dict[str, object]:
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


class HoldListView(BaseAPIView):
    @Operation(
        "listHolds",
        "List holds",
        role="viewer",
        query=HoldFilterSerializer,
        response=HoldRowSerializer,
    )
    def get(self, request: Request) -> Response:
        return self.paginate(access.holds(self.actor), _with_coverage)

    @Operation(
        "placeHold",
        "Make outside changes wait for a release",
        role="releaser",
        body=NewHoldSerializer,
        response=PlacedHoldSerializer,
        status=201,
        dry_run_response=HoldPreviewSerializer,
    )
    def post(self, request: Request) -> Response:
        """Waits up to 10 seconds for the hold to come into force. Deploy only when `in_force` is
        true. The warning `not_in_force` means that a workload is not held yet.
        `manifest_lifts_hold` means that a workload's own manifest would lift the hold.
        `holds_nothing` means that no workload is held at present. `leaves_group` means that this
        hold takes workloads out of the group of a wider hold.
        """
        body = self.validated_body()
        asked = self.actor, target_of(body), body["plan"], body["selector"]
        options = {key: body[key] for key in ("whole_namespace", "group", "order")}
        if body["dry_run"]:
            return Response(HoldPreviewSerializer(holds.preview(*asked, **options)).data)
        placed = holds.place(*asked, body["comment"], **options)
        return self.respond(
            placed.hold, **_detail_context(self.actor, placed.hold, placed.warnings)
        )


class HoldDetailView(BaseAPIView):
    @Operation(
        "getHold",
        "Show a hold and the workloads that it covers",
        role="viewer",
        response=HoldSerializer,
    )
    def get(self, request: Request, pk: int) -> Response:
        hold = holds.find(self.actor, pk)
        return self.respond(hold, **_detail_context(self.actor, hold))

    @Operation(
        "changeHold",
        "Change a hold's plan, group or order",
        role="approver",
        body=ChangeHoldSerializer,
        response=ChangedHoldSerializer,
    )
    def patch(self, request: Request, pk: int) -> Response:
        """The workloads stay held during the change. An open release keeps its plan and group."""
        body = self.validated_body()
        wanted = hold_changes.Change(body.get("plan"), body.get("group"), body.get("order"))
        if body["dry_run"]:
            found = hold_changes.preview(self.actor, pk, wanted)
            hold = holds.find(self.actor, pk)
        else:
            found = hold_changes.change(self.actor, pk, wanted, body["comment"], body.get("expect"))
            hold = found.hold
        details = _detail_context(self.actor, hold, found.warnings)
        return self.respond(hold, matches=found.matches, **details)

    @Operation(
        "liftHold", "Lift a hold", role="approver", body=ConfirmEffectsSerializer, status=204
    )
    def delete(self, request: Request, pk: int) -> Response:
        """The hold's `if_lifted` says what will happen to each workload."""
        holds.lift(self.actor, pk, **self.validated_body())
        return self.respond()
