"""Policy, freezes and emergencies."""

from typing import Any

from django.utils import timezone
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.base import Endpoint, one
from dashboard.api.decisions import Reasoned
from dashboard.api.operations import Operation
from dashboard.api.release_shapes import EmergencyShape, PolicyShape
from dashboard.api.shapes import Derived, Json
from dashboard.engine.policy import Policy
from dashboard.models import EmergencyKind, Freeze, FreezeKind, Team
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, NotFound
from dashboard.services.common.fingerprints import fingerprint
from dashboard.services.policy import emergencies, freezing, policies

_WHEN = "On the zone's wall clock: `2030-12-24 16:00`, or for a weekly one `Fri 16:00`."


class NewPolicy(inputs.Commented):
    policy = Json("PolicySettings")
    expect = serializers.CharField(
        max_length=100, default=None, help_text="409 unless this is still the policy's `expect`."
    )

    def validate_policy(self, given: object) -> Policy:
        if not isinstance(given, dict):
            raise BadInput("policy", "The policy must be an object of its settings")
        return policies.read_policy(given)


class NewStop(Reasoned):
    team = serializers.CharField(max_length=63)


class NewFreeze(NewStop):
    environment = serializers.CharField(
        max_length=63, default=None, help_text="By default all of the team's."
    )
    start = serializers.CharField(max_length=64, help_text=_WHEN)
    end = serializers.CharField(max_length=64, help_text=_WHEN)
    zone = serializers.CharField(max_length=64, help_text="Such as `Europe/Berlin`.")
    weekly = serializers.BooleanField(default=False)


class FreezeFilters(inputs.Paged):
    lookups = {"team": "team__name"}

    team = inputs.optional()
    kind = inputs.Choice(FreezeKind.values, required=False)


class EmergencyFilters(inputs.Paged):
    lookups = {"open": "reviewed_at__isnull", "team": "release__team__name"}

    open = serializers.BooleanField(required=False, help_text="Not reviewed yet.")
    team = inputs.optional()
    release = inputs.number(required=False)
    kind = inputs.Choice(EmergencyKind.values, required=False)


class EnvironmentPolicyShape(serializers.Serializer[Any]):
    policy = PolicyShape()
    expect = Derived(serializers.CharField(), lambda answer: fingerprint(answer["policy"]))


class FreezeShape(serializers.ModelSerializer[Freeze]):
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


class EnvironmentPolicy(Endpoint):
    @Operation("getPolicy", "Show an environment's policy", "viewer", EnvironmentPolicyShape)
    def get(self, request: Request, pk: int) -> Response:
        environment = one(access.environments(self.actor), pk, "environment")
        return self.answer({"policy": Policy(**environment.policy)})

    @Operation(
        "setPolicy",
        "Replace an environment's policy",
        "admin",
        EnvironmentPolicyShape,
        body=NewPolicy,
    )
    def put(self, request: Request, pk: int) -> Response:
        """A setting that is left out is turned off."""
        environment = one(access.environments(self.actor), pk, "environment")
        body = self.body()
        policies.set_policy(
            self.actor, environment, body["policy"], body["comment"], body["expect"]
        )
        return self.answer(body)


class Freezes(Endpoint):
    @Operation(
        "listFreezes", "List current and coming freezes", "viewer", FreezeShape, query=FreezeFilters
    )
    def get(self, request: Request) -> Response:
        return self.page(access.freezes(self.actor))

    @Operation("addFreeze", "Add a freeze window", "admin", FreezeShape, 201, NewFreeze)
    def post(self, request: Request) -> Response:
        body = self.body()
        team = _team(self.actor, body.pop("team"))
        if name := body["environment"]:
            body["environment"] = team.environments.filter(name=name).first()
            if body["environment"] is None:
                raise NotFound("environment", f"Team {team} has no environment '{name}'")
        return self.answer(freezing.add_freeze(self.actor, team, **body))


class Stop(Endpoint):
    @Operation(
        "stopEverything", "Stop all of a team's releases", "releaser", FreezeShape, 201, NewStop
    )
    def post(self, request: Request) -> Response:
        """It lasts until an admin lifts it."""
        body = self.body()
        team = _team(self.actor, body["team"])
        return self.answer(freezing.stop_everything(self.actor, team, body["reason"]))


class OneFreeze(Endpoint):
    @Operation("liftFreeze", "Lift a freeze or a stop", "admin", status=204, body=inputs.Commented)
    def delete(self, request: Request, pk: int) -> Response:
        freezing.lift_freeze(self.actor, pk, **self.body())
        return self.answer()


class Emergencies(Endpoint):
    @Operation(
        "listEmergencies", "List emergencies", "viewer", EmergencyShape, query=EmergencyFilters
    )
    def get(self, request: Request) -> Response:
        return self.page(access.emergencies(self.actor))


class Review(Endpoint):
    @Operation(
        "reviewEmergency",
        "Review someone else's emergency",
        "approver",
        EmergencyShape,
        body=inputs.Commented,
    )
    def post(self, request: Request, pk: int) -> Response:
        return self.answer(emergencies.review(self.actor, pk, **self.body()))
