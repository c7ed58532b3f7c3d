from urllib.parse import unquote

from django.contrib.auth.models import User
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request

from dashboard.services.accounts import tokens
from dashboard.services.common.access import Actor

ACTS_FOR = "Rolloutweb-Acts-For"  # a user name, percent-encoded where it is not ASCII


class BearerTokenAuthentication(BaseAuthentication):
    """The API accepts only tokens, never a session cookie, so it needs no CSRF check."""

    def authenticate(self, request: Request) -> tuple[User | None, Actor] | None:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        address = request.META.get("REMOTE_ADDR") or "an unknown address"
        acts_for = unquote(request.headers.get(ACTS_FOR, "")).strip()
        actor = tokens.authenticate(secret.strip(), address, acts_for)
        return actor.user, actor

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"
