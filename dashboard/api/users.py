from typing import Any

from django.contrib.auth.models import User
from django.db.models import Q
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import BaseAPIView
from dashboard.api.filters import NameFilterSerializer
from dashboard.api.operations import Operation
from dashboard.api.request_serializers import StrictSerializer
from dashboard.api.teams import ACCOUNT_KINDS, AccessLossOptionsSerializer
from dashboard.models import Role
from dashboard.services.accounts import usernames, users


class UserSettingsSerializer(StrictSerializer):
    password = serializers.CharField(required=False, trim_whitespace=False)
    operator = serializers.BooleanField(required=False)


class NewUserSerializer(UserSettingsSerializer):
    name = serializers.CharField(max_length=150)


class ChangeUserSerializer(UserSettingsSerializer, AccessLossOptionsSerializer):
    active = serializers.BooleanField(required=False)


class UserFilterSerializer(NameFilterSerializer):
    lookups = {
        "name": lambda _, name: Q(username=usernames.stored(name)),
        "operator": "is_superuser",
        "active": "is_active",
    }

    operator = serializers.BooleanField(required=False)
    active = serializers.BooleanField(required=False)


class UserSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    name = serializers.CharField(source="username")
    kind = serializers.SerializerMethodField()
    operator = serializers.BooleanField(source="is_superuser")
    active = serializers.BooleanField(source="is_active")
    signed_in_at = serializers.DateTimeField(source="last_login", allow_null=True)
    roles = serializers.SerializerMethodField(help_text="By team.")

    @extend_schema_field(serializers.ChoiceField(ACCOUNT_KINDS))
    def get_kind(self, user: User) -> str:
        return users.kind_of(user)

    @extend_schema_field(serializers.DictField(child=serializers.ChoiceField(Role.values)))
    def get_roles(self, user: User) -> object:
        return {member.team.name: member.role for member in user.memberships.all()}


class UserListView(BaseAPIView):
    @Operation(
        "listUsers",
        "List users",
        role="operator",
        query=UserFilterSerializer,
        response=UserSerializer,
    )
    def get(self, request: Request) -> Response:
        return self.paginate(users.visible(self.actor))

    @Operation(
        "addUser",
        "Add a user",
        role="operator",
        body=NewUserSerializer,
        response=UserSerializer,
        status=201,
    )
    def post(self, request: Request) -> Response:
        return self.respond(users.create_user(self.actor, **self.validated_body()))


class UserDetailView(BaseAPIView):
    @Operation("getUser", "Show a user", role="operator", response=UserSerializer)
    def get(self, request: Request, pk: int) -> Response:
        return self.respond(users.find(self.actor, pk))

    @Operation(
        "changeUser",
        "Change a user's password or rights",
        role="operator",
        body=ChangeUserSerializer,
        response=UserSerializer,
    )
    def patch(self, request: Request, pk: int) -> Response:
        return self.respond(users.change_user(self.actor, pk, **self.validated_body()))
