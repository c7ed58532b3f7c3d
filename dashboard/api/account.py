"""What every page has at its top: who you are, and whether the installation is at work."""

from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.base import Endpoint
from dashboard.api.operations import Operation
from dashboard.api.shapes import Derived, word
from dashboard.api.teams import ACCOUNT_KINDS
from dashboard.models import Heartbeat, Role
from dashboard.services.accounts import passwords, users
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.installation import heartbeats


class NewPassword(inputs.Input):
    current = serializers.CharField(trim_whitespace=False)
    new = serializers.CharField(trim_whitespace=False)


def _roles(actor: Actor) -> dict[str, Role]:
    roles = access.roles(actor)
    return {team.name: roles[team.pk] for team in access.teams(actor) if team.pk in roles}


class Caller(serializers.Serializer[Any]):
    """`operator` and `roles` are what this token may do, which may be less than its user may."""

    name = serializers.CharField()
    kind = Derived(word(ACCOUNT_KINDS), lambda actor: users.kind_of(actor.user))
    operator = serializers.BooleanField(source="is_operator")
    roles = Derived(serializers.DictField(child=word(Role)), _roles, help_text="By team.")
    token_expires_at = serializers.DateTimeField(source="token.expires_at")


class Contact(serializers.Serializer[Any]):
    name = serializers.CharField()
    simulated = serializers.BooleanField()
    contacted_at = serializers.DateTimeField(allow_null=True)
    stale = serializers.BooleanField()


class StatusShape(serializers.Serializer[Any]):
    silent = serializers.ListField(
        child=word(Heartbeat.Process), help_text="Kinds of process that have not been heard from."
    )
    clusters = Contact(many=True, help_text="Those of your teams.")


class Me(Endpoint):
    @Operation("getMe", "Show who the token stands for", "viewer", Caller)
    def get(self, request: Request) -> Response:
        return self.answer(self.actor)


class Password(Endpoint):
    @Operation(
        "changePassword",
        "Change your password",
        "viewer",
        status=204,
        body=NewPassword,
        refusals=(429,),
    )
    def post(self, request: Request) -> Response:
        """Your browsers are signed out. Tokens go on working."""
        passwords.change(self.actor, **self.body())
        return self.answer()


class Status(Endpoint):
    @Operation("getStatus", "Show whether workers and clusters answer", "viewer", StatusShape)
    def get(self, request: Request) -> Response:
        clusters = {each.cluster.name: each.cluster for each in access.environments(self.actor)}
        return self.answer({"silent": heartbeats.silent(), "clusters": clusters.values()})
