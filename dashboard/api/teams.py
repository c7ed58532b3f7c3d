from typing import Any

from django.db.models import Q
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import BaseAPIView
from dashboard.api.fields import StrictChoiceField
from dashboard.api.filters import FilterSerializer, NameFilterSerializer
from dashboard.api.operations import Operation
from dashboard.api.request_serializers import StrictSerializer
from dashboard.models import Membership, Role
from dashboard.services.accounts import members, teams, usernames, users

ACCOUNT_KINDS = ("local", "sso", "ci")


class NewTeamSerializer(StrictSerializer):
    name = serializers.CharField(max_length=150)


class AccessLossOptionsSerializer(StrictSerializer):
    force = serializers.BooleanField(
        default=False,
        help_text="For an operator: make the change even if a team is left without an admin.",
    )
    keep_tokens = serializers.BooleanField(
        default=False,
        help_text="Keep the CI tokens that this person created. By default they are revoked when "
        "the person leaves the team, is deactivated, or stops being the team's admin or an "
        "operator.",
    )


class NewMemberSerializer(AccessLossOptionsSerializer):
    user = serializers.CharField(max_length=150)
    role = StrictChoiceField(Role.values)


class NewCiAccountSerializer(NewTeamSerializer):
    role = StrictChoiceField(Role.values, default=Role.RELEASER)


class MemberFilterSerializer(FilterSerializer):
    lookups = {"user": lambda _, name: Q(user__username=usernames.stored(name))}

    user = serializers.CharField(required=False)
    role = StrictChoiceField(Role.values, required=False)


class TeamSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    name = serializers.CharField()


class MemberSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="user_id", help_text="The user's id.")
    user = serializers.CharField(source="user.username")
    kind = serializers.SerializerMethodField()
    active = serializers.BooleanField(source="user.is_active")
    role = serializers.ChoiceField(
        Role.values, help_text="The higher of `given_role` and `sso_role`."
    )
    given_role = serializers.SerializerMethodField()
    sso_role = serializers.SerializerMethodField()

    @extend_schema_field(serializers.ChoiceField(ACCOUNT_KINDS))
    def get_kind(self, member: Membership) -> str:
        return users.kind_of(member.user)

    @extend_schema_field(serializers.ChoiceField(Role.values, allow_null=True))
    def get_given_role(self, member: Membership) -> str | None:
        return member.given_role or None

    @extend_schema_field(serializers.ChoiceField(Role.values, allow_null=True))
    def get_sso_role(self, member: Membership) -> str | None:
        return member.sso_role or None


class TeamListView(BaseAPIView):
    @Operation(
        "listTeams",
        "List teams",
        role="viewer",
        query=NameFilterSerializer,
        response=TeamSerializer,
    )
    def get(self, request: Request) -> Response:
        return self.paginate(teams.visible(self.actor))

    @Operation(
        "addTeam",
        "Add a team",
        role="operator",
        body=NewTeamSerializer,
        response=TeamSerializer,
        status=201,
    )
    def post(self, request: Request) -> Response:
        return self.respond(teams.create(self.actor, **self.validated_body()))


class TeamDetailView(BaseAPIView):
    @Operation("getTeam", "Show a team", role="viewer", response=TeamSerializer)
    def get(self, request: Request, pk: int) -> Response:
        return self.respond(teams.find(self.actor, pk))

    @Operation("deleteTeam", "Delete a team", role="operator", status=204)
    def delete(self, request: Request, pk: int) -> Response:
        teams.delete(self.actor, pk)
        return self.respond()


class MemberListView(BaseAPIView):
    @Operation(
        "listMembers",
        "List a team's members",
        role="viewer",
        query=MemberFilterSerializer,
        response=MemberSerializer,
    )
    def get(self, request: Request, pk: int) -> Response:
        return self.paginate(teams.members_of(teams.find(self.actor, pk)))

    @Operation(
        "setMember",
        "Add a member, or change a role",
        role="admin",
        body=NewMemberSerializer,
        response=MemberSerializer,
    )
    def post(self, request: Request, pk: int) -> Response:
        team, body = teams.find(self.actor, pk), self.validated_body()
        user, role = body.pop("user"), Role(body.pop("role"))
        return self.respond(members.set_role(self.actor, team, user, role, **body))


class MemberDetailView(BaseAPIView):
    @Operation(
        "removeMember",
        "Remove a member",
        role="admin",
        body=AccessLossOptionsSerializer,
        status=204,
    )
    def delete(self, request: Request, pk: int, user: int) -> Response:
        members.remove(self.actor, teams.find(self.actor, pk), user, **self.validated_body())
        return self.respond()


class CiAccountListView(BaseAPIView):
    @Operation(
        "addCiAccount",
        "Add a CI account",
        role="admin",
        body=NewCiAccountSerializer,
        response=MemberSerializer,
        status=201,
    )
    def post(self, request: Request, pk: int) -> Response:
        team, body = teams.find(self.actor, pk), self.validated_body()
        user = teams.add_ci_account(self.actor, team, body["name"], Role(body["role"]))
        return self.respond(teams.members_of(team).get(user=user))
