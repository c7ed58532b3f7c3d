"""Policy, freezes and emergencies."""

from typing import Any

from django.utils import timezone
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import BaseAPIView, get_or_404
from dashboard.api.decisions import ReasonSerializer
from dashboard.api.fields import ExpectField, IdField, PolicySettingsField, StrictChoiceField
from dashboard.api.filters import FilterSerializer
from dashboard.api.operations import Operation
from dashboard.api.release_serializers import EmergencySerializer, PolicySerializer
from dashboard.api.request_serializers import CommentSerializer
from dashboard.engine.policy import Policy
from dashboard.models import EmergencyKind, Freeze, FreezeKind, Team
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, NotFound
from dashboard.services.common.fingerprints import fingerprint
from dashboard.services.policy import emergencies, freezing, policies

_TIME_HELP = "Local time in `zone`: `2030-12-24 16:00`, or `Fri 16:00` for a weekly freeze."


class NewPolicySerializer(CommentSerializer):
    policy = PolicySettingsField()
    expect = ExpectField("The policy's `expect`", max_length=100)

    def validate_policy(self, given: object) -> Policy:
        if not isinstance(given, dict):
            raise BadInput("policy", "The policy must be an object of its settings")
        return policies.read_policy(given)


class NewStopSerializer(ReasonSerializer):
    team = serializers.CharField(max_length=63)


class NewFreezeSerializer(NewStopSerializer):
    environment = serializers.CharField(
        max_length=63, default=None, help_text="By default, all the team's environments."
    )
    start = serializers.CharField(max_length=64, help_text=_TIME_HELP)
    end = serializers.CharField(max_length=64, help_text=_TIME_HELP)
    zone = serializers.CharField(max_length=64, help_text="Such as `Europe/Berlin`.")
    weekly = serializers.BooleanField(default=False)


class FreezeFilterSerializer(FilterSerializer):
    lookups = {"team": "team__name"}

    team = serializers.CharField(required=False)
    kind = StrictChoiceField(FreezeKind.values, required=False)


class EmergencyFilterSerializer(FilterSerializer):
    lookups = {"open": "reviewed_at__isnull", "team": "release__team__name"}

    open = serializers.BooleanField(required=False, help_text="Not reviewed yet.")
    team = serializers.CharField(required=False)
    release = IdField(required=False)
    kind = StrictChoiceField(EmergencyKind.values, required=False)


class EnvironmentPolicySerializer(serializers.Serializer[Any]):
    policy = PolicySerializer()
    expect = serializers.SerializerMethodField()

    def get_expect(self, data: dict[str, Policy]) -> str:
        return fingerprint(data["policy"])


class FreezeSerializer(serializers.ModelSerializer[Freeze]):
    team = serializers.CharField(source="team.name")
    environment = serializers.CharField(source="environment.name", allow_null=True)
    when = serializers.CharField(source="__str__")
    in_force = serializers.SerializerMethodField()

    class Meta:
        model = Freeze
        fields = ["id", "team", "environment", "kind", "when", "in_force", "reason", "created_by"]

    def get_in_force(self, freeze: Freeze) -> bool:
        return freeze.in_force(timezone.now())


def _team(actor: Actor, name: str) -> Team:
    if team := access.teams(actor).filter(name=name).first():
        return team
    raise NotFound("team", f"You are in no team '{name}'")


class EnvironmentPolicyView(BaseAPIView):
    @Operation(
        "getPolicy",
        "Show an environment's policy",
        role="viewer",
        response=EnvironmentPolicySerializer,
    )
    def get(self, request: Request, pk: int) -> Response:
        environment = get_or_404(access.environments(self.actor), pk, "environment")
        return self.respond({"policy": Policy(**environment.policy)})

    @Operation(
        "setPolicy",
        "Replace an environment's policy",
        role="admin",
        body=NewPolicySerializer,
        response=EnvironmentPolicySerializer,
    )
    def put(self, request: Request, pk: int) -> Response:
        """A setting that is left out is turned off."""
        environment = get_or_404(access.environments(self.actor), pk, "environment")
        body = self.validated_body()
        policies.set_policy(
            self.actor, environment, body["policy"], body["comment"], body["expect"]
        )
        return self.respond(body)


class FreezeListView(BaseAPIView):
    @Operation(
        "listFreezes",
        "List current and coming freezes",
        role="viewer",
        query=FreezeFilterSerializer,
        response=FreezeSerializer,
    )
    def get(self, request: Request) -> Response:
        return self.paginate(access.freezes(self.actor))

    @Operation(
        "addFreeze",
        "Add a freeze window",
        role="admin",
        body=NewFreezeSerializer,
        response=FreezeSerializer,
        status=201,
    )
    def post(self, request: Request) -> Response:
        body = self.validated_body()
        team = _team(self.actor, body.pop("team"))
        if name := body["environment"]:
            body["environment"] = team.environments.filter(name=name).first()
            if body["environment"] is None:
                raise NotFound("environment", f"Team {team} has no environment '{name}'")
        return self.respond(freezing.add_freeze(self.actor, team, **body))


class StopView(BaseAPIView):
    @Operation(
        "stopEverything",
        "Stop all of a team's releases",
        role="releaser",
        body=NewStopSerializer,
        response=FreezeSerializer,
        status=201,
    )
    def post(self, request: Request) -> Response:
        """The stop lasts until an admin lifts it."""
        body = self.validated_body()
        team = _team(self.actor, body["team"])
        return self.respond(freezing.stop_everything(self.actor, team, body["reason"]))


class FreezeDetailView(BaseAPIView):
    @Operation(
        "liftFreeze", "Lift a freeze or a stop", role="admin", body=CommentSerializer, status=204
    )
    def delete(self, request: Request, pk: int) -> Response:
        freezing.lift_freeze(self.actor, pk, **self.validated_body())
        return self.respond()


class EmergencyListView(BaseAPIView):
    @Operation(
        "listEmergencies",
        "List emergencies",
        role="viewer",
        query=EmergencyFilterSerializer,
        response=EmergencySerializer,
    )
    def get(self, request: Request) -> Response:
        return self.paginate(access.emergencies(self.actor))


class EmergencyReviewView(BaseAPIView):
    @Operation(
        "reviewEmergency",
        "Review someone else's emergency",
        role="approver",
        body=CommentSerializer,
        response=EmergencySerializer,
    )
    def post(self, request: Request, pk: int) -> Response:
        return self.respond(emergencies.review(self.actor, pk, **self.validated_body()))
