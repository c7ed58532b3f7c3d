from django.db.models import Q
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.base import Endpoint
from dashboard.api.operations import Operation
from dashboard.api.shapes import Derived, word
from dashboard.models import Role, Token
from dashboard.services.accounts import tokens, usernames

_CEILING = "The highest role that the token acts with."


class NewToken(inputs.Input):
    name = serializers.CharField()
    user = serializers.CharField(
        max_length=150, default="", help_text="A CI account that you manage; by default yourself."
    )
    role = inputs.Choice(Role.values, required=False, help_text=_CEILING)
    days = serializers.IntegerField(default=tokens.DEFAULT_DAYS)


class TokenFilters(inputs.ByName):
    lookups = {
        "user": lambda _, name: Q(user__username=usernames.stored(name)),
        "created_by": lambda _, name: Q(created_by=usernames.stored(name)),
    }

    user = inputs.optional()
    created_by = inputs.optional()


class TokenShape(serializers.ModelSerializer[Token]):
    user = serializers.CharField(source="user.username")
    state = word(["active", "expired", "lapsed"])
    role = Derived(word(Role, allow_null=True), lambda row: row.role or None, help_text=_CEILING)
    created_by = Derived(serializers.CharField(allow_null=True), lambda row: row.created_by or None)

    class Meta:
        model = Token
        fields = [
            *("id", "name", "hint", "state", "user", "role"),
            *("created_by", "created_at", "expires_at", "used_at"),
        ]


class IssuedToken(TokenShape):
    token = Derived(serializers.CharField(), help_text="It is shown only here.")

    class Meta(TokenShape.Meta):
        fields = [*TokenShape.Meta.fields, "token"]


class Tokens(Endpoint):
    @Operation("listTokens", "List API tokens", "viewer", TokenShape, query=TokenFilters)
    def get(self, request: Request) -> Response:
        """Your own and those of the CI accounts that you manage; for an operator, all."""
        return self.page(tokens.visible(self.actor))

    @Operation("createToken", "Create an API token", "viewer", IssuedToken, 201, NewToken)
    def post(self, request: Request) -> Response:
        """It is no stronger than the token that asks for it, and ends when that one does."""
        body = self.body()
        owner, role = body["user"] or self.actor.name, body.get("role")
        issued = tokens.create(
            self.actor, owner, body["name"], role=Role(role) if role else None, days=body["days"]
        )
        return self.answer(issued.token, token=issued.secret)


class OneToken(Endpoint):
    @Operation("revokeToken", "Revoke a token, and those made with it", "viewer", status=204)
    def delete(self, request: Request, pk: int) -> Response:
        tokens.revoke(self.actor, pk)
        return self.answer()
