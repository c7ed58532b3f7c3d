from typing import Any

from django.contrib.auth.models import User
from django.db.models import Q
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.base import Endpoint
from dashboard.api.operations import Operation
from dashboard.api.shapes import Derived, word
from dashboard.api.teams import ACCOUNT_KINDS, Insisting
from dashboard.models import Role
from dashboard.services.accounts import usernames, users


class Rights(inputs.Input):
    password = serializers.CharField(required=False, trim_whitespace=False)
    operator = serializers.BooleanField(required=False)


class NewUser(Rights):
    name = serializers.CharField(max_length=150)


class UserChange(Rights, Insisting):
    active = serializers.BooleanField(required=False)


class UserFilters(inputs.ByName):
    lookups = {
        "name": lambda _, name: Q(username=usernames.stored(name)),
        "operator": "is_superuser",
        "active": "is_active",
    }

    operator = serializers.BooleanField(required=False)
    active = serializers.BooleanField(required=False)


def _roles(user: User) -> dict[str, str]:
    return {member.team.name: member.role for member in user.memberships.all()}


class UserShape(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    name = serializers.CharField(source="username")
    kind = Derived(word(ACCOUNT_KINDS), users.kind_of)
    operator = serializers.BooleanField(source="is_superuser")
    active = serializers.BooleanField(source="is_active")
    signed_in_at = serializers.DateTimeField(source="last_login", allow_null=True)
    roles = Derived(serializers.DictField(child=word(Role)), _roles, help_text="By team.")


class Users(Endpoint):
    @Operation("listUsers", "List users", "operator", UserShape, query=UserFilters)
    def get(self, request: Request) -> Response:
        return self.page(users.visible(self.actor))

    @Operation("addUser", "Add a user", "operator", UserShape, 201, NewUser)
    def post(self, request: Request) -> Response:
        return self.answer(users.create_user(self.actor, **self.body()))


class OneUser(Endpoint):
    @Operation("getUser", "Show a user", "operator", UserShape)
    def get(self, request: Request, pk: int) -> Response:
        return self.answer(users.find(self.actor, pk))

    @Operation(
        "changeUser", "Change a user's password or rights", "operator", UserShape, body=UserChange
    )
    def patch(self, request: Request, pk: int) -> Response:
        return self.answer(users.change_user(self.actor, pk, **self.body()))
