"""The caller's own account, and the status of the installation."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import BaseAPIView
from dashboard.api.operations import Operation
from dashboard.api.request_serializers import StrictSerializer
from dashboard.api.teams import ACCOUNT_KINDS
from dashboard.models import Heartbeat, Role
from dashboard.services.accounts import passwords, users
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.installation import heartbeats


class NewPasswordSerializer(StrictSerializer):
    current = serializers.CharField(trim_whitespace=False)
    new = serializers.CharField(trim_whitespace=False)


class CallerSerializer(serializers.Serializer[Any]):
    """`operator` and `roles` are what this token may do, which may be less than its user may."""

    name = serializers.CharField()
    kind = serializers.SerializerMethodField()
    operator = serializers.BooleanField(source="is_operator")
    roles = serializers.SerializerMethodField(help_text="By team.")
    token_expires_at = serializers.DateTimeField(source="token.expires_at")

    @extend_schema_field(serializers.ChoiceField(ACCOUNT_KINDS))
    def get_kind(self, actor: Actor) -> str:
        assert actor.user
        return users.kind_of(actor.user)

    @extend_schema_field(serializers.DictField(child=serializers.ChoiceField(Role.values)))
    def get_roles(self, actor: Actor) -> object:
        roles = access.roles(actor)
        return {team.name: roles[team.pk] for team in access.teams(actor) if team.pk in roles}


class ClusterContactSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    simulated = serializers.BooleanField()
    contacted_at = serializers.DateTimeField(allow_null=True)
    stale = serializers.BooleanField()


class StatusSerializer(serializers.Serializer[Any]):
    silent = serializers.ListField(
        child=serializers.ChoiceField(Heartbeat.Process.values),
        help_text="The kinds of process that have sent no recent heartbeat.",
    )
    clusters = ClusterContactSerializer(many=True, help_text="The clusters of your teams.")


class MeView(BaseAPIView):
    @Operation("getMe", "Show the token's user and roles", role="viewer", response=CallerSerializer)
    def get(self, request: Request) -> Response:
        return self.respond(self.actor)


class PasswordView(BaseAPIView):
    @Operation(
        "changePassword",
        "Change your password",
        role="viewer",
        body=NewPasswordSerializer,
        status=204,
        error_statuses=(429,),
    )
    def post(self, request: Request) -> Response:
        """This signs you out in every browser. Your tokens keep working."""
        passwords.change(self.actor, **self.validated_body())
        return self.respond()


class StatusView(BaseAPIView):
    @Operation(
        "getStatus",
        "Show whether workers and clusters answer",
        role="viewer",
        response=StatusSerializer,
    )
    def get(self, request: Request) -> Response:
        clusters = {each.cluster.name: each.cluster for each in access.environments(self.actor)}
        return self.respond({"silent": heartbeats.silent(), "clusters": clusters.values()})
