from typing import Any

from django.db.models import Q
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.base import Endpoint
from dashboard.api.operations import Operation
from dashboard.api.shapes import Derived, word
from dashboard.models import Role
from dashboard.services.accounts import members, teams, usernames, users

ACCOUNT_KINDS = ("local", "sso", "ci")


class NewTeam(inputs.Input):
    name = serializers.CharField(max_length=150)


class Insisting(inputs.Input):
    force = serializers.BooleanField(
        default=False, help_text="An operator may leave a team without an admin."
    )
    keep_tokens = serializers.BooleanField(
        default=False,
        help_text="The CI tokens that someone made are revoked when they leave the team, are "
        "deactivated, or stop being its admin or an operator. This keeps them working.",
    )


class NewMember(Insisting):
    user = serializers.CharField(max_length=150)
    role = inputs.Choice(Role.values)


class NewCiAccount(NewTeam):
    role = inputs.Choice(Role.values, default=Role.RELEASER)


class MemberFilters(inputs.Paged):
    lookups = {"user": lambda _, name: Q(user__username=usernames.stored(name))}

    user = inputs.optional()
    role = inputs.Choice(Role.values, required=False)


class TeamShape(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    name = serializers.CharField()


class MemberShape(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="user_id", help_text="The user's.")
    user = serializers.CharField(source="user.username")
    kind = Derived(word(ACCOUNT_KINDS), lambda member: users.kind_of(member.user))
    active = serializers.BooleanField(source="user.is_active")
    role = word(Role, help_text="The higher of `given_role` and `sso_role`.")
    given_role = Derived(word(Role, allow_null=True), lambda member: member.given_role or None)
    sso_role = Derived(word(Role, allow_null=True), lambda member: member.sso_role or None)


class Teams(Endpoint):
    @Operation("listTeams", "List teams", "viewer", TeamShape, query=inputs.ByName)
    def get(self, request: Request) -> Response:
        return self.page(teams.visible(self.actor))

    @Operation("addTeam", "Add a team", "operator", TeamShape, 201, NewTeam)
    def post(self, request: Request) -> Response:
        return self.answer(teams.create(self.actor, **self.body()))


class OneTeam(Endpoint):
    @Operation("getTeam", "Show a team", "viewer", TeamShape)
    def get(self, request: Request, pk: int) -> Response:
        return self.answer(teams.find(self.actor, pk))

    @Operation("deleteTeam", "Delete a team", "operator", status=204)
    def delete(self, request: Request, pk: int) -> Response:
        teams.delete(self.actor, pk)
        return self.answer()


class Members(Endpoint):
    @Operation("listMembers", "List a team's members", "viewer", MemberShape, query=MemberFilters)
    def get(self, request: Request, pk: int) -> Response:
        return self.page(teams.members_of(teams.find(self.actor, pk)))

    @Operation("setMember", "Add a member, or change a role", "admin", MemberShape, body=NewMember)
    def post(self, request: Request, pk: int) -> Response:
        team, body = teams.find(self.actor, pk), self.body()
        user, role = body.pop("user"), Role(body.pop("role"))
        return self.answer(members.set_role(self.actor, team, user, role, **body))


class OneMember(Endpoint):
    @Operation("removeMember", "Remove a member", "admin", status=204, body=Insisting)
    def delete(self, request: Request, pk: int, user: int) -> Response:
        members.remove(self.actor, teams.find(self.actor, pk), user, **self.body())
        return self.answer()


class CiAccounts(Endpoint):
    @Operation("addCiAccount", "Add a CI account", "admin", MemberShape, 201, NewCiAccount)
    def post(self, request: Request, pk: int) -> Response:
        team, body = teams.find(self.actor, pk), self.body()
        user = teams.add_ci_account(self.actor, team, body["name"], Role(body["role"]))
        return self.answer(teams.members_of(team).get(user=user))
