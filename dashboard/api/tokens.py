from typing import cast

from django.db.models import Q
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import BaseAPIView
from dashboard.api.fields import StrictChoiceField
from dashboard.api.filters import NameFilterSerializer
from dashboard.api.operations import Operation
from dashboard.api.request_serializers import StrictSerializer
from dashboard.models import Role, Token
from dashboard.services.accounts import tokens, usernames

_ROLE_HELP = "The highest role that the token acts with."


class NewTokenSerializer(StrictSerializer):
    name = serializers.CharField()
    user = serializers.CharField(
        max_length=150,
        default="",
        help_text="A CI account that you manage. By default, the token is for you.",
    )
    role = StrictChoiceField(Role.values, required=False, help_text=_ROLE_HELP)
    days = serializers.IntegerField(default=tokens.DEFAULT_DAYS)


class TokenFilterSerializer(NameFilterSerializer):
    lookups = {
        "user": lambda _, name: Q(user__username=usernames.stored(name)),
        "created_by": lambda _, name: Q(created_by=usernames.stored(name)),
    }

    user = serializers.CharField(required=False)
    created_by = serializers.CharField(required=False)


class TokenSerializer(serializers.ModelSerializer[Token]):
    user = serializers.CharField(source="user.username")
    state = serializers.ChoiceField(["active", "expired", "lapsed"])
    role = serializers.SerializerMethodField(help_text=_ROLE_HELP)
    created_by = serializers.SerializerMethodField()

    class Meta:
        model = Token
        fields = [
            *("id", "name", "hint", "state", "user", "role"),
            *("created_by", "created_at", "expires_at", "used_at"),
        ]

    @extend_schema_field(serializers.ChoiceField(Role.values, allow_null=True))
    def get_role(self, token: Token) -> str | None:
        return token.role or None

    def get_created_by(self, token: Token) -> str | None:
        return token.created_by or None


class IssuedTokenSerializer(TokenSerializer):
    token = serializers.SerializerMethodField(
        help_text="The token. It is shown only in this answer."
    )

    class Meta(TokenSerializer.Meta):
        fields = [*TokenSerializer.Meta.fields, "token"]

    def get_token(self, token: Token) -> str:
        return cast(str, self.context["token"])


class TokenListView(BaseAPIView):
    @Operation(
        "listTokens",
        "List API tokens",
        role="viewer",
        query=TokenFilterSerializer,
        response=TokenSerializer,
    )
    def get(self, request: Request) -> Response:
        """Lists your tokens and those of the CI accounts that you manage. An operator gets all."""
        return self.paginate(tokens.visible(self.actor))

    @Operation(
        "createToken",
        "Create an API token",
        role="viewer",
        body=NewTokenSerializer,
        response=IssuedTokenSerializer,
        status=201,
    )
    def post(self, request: Request) -> Response:
        """The new token has no more rights than the calling token, and ends no later than that
        token.
        """
        body = self.validated_body()
        owner, role = body["user"] or self.actor.name, body.get("role")
        issued = tokens.create(
            self.actor, owner, body["name"], role=Role(role) if role else None, days=body["days"]
        )
        return self.respond(issued.token, token=issued.secret)


class TokenDetailView(BaseAPIView):
    @Operation(
        "revokeToken", "Revoke a token, and the tokens created with it", role="viewer", status=204
    )
    def delete(self, request: Request, pk: int) -> Response:
        tokens.revoke(self.actor, pk)
        return self.respond()
