"""Whether a stream's session is still signed in."""

from importlib import import_module

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import User
from django.http import HttpRequest


def user_of(session_key: str) -> User | None:
    """The same check as for a request. A stream outlives its request, so it must repeat it."""
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
    user = auth.get_user(request)
    return user if isinstance(user, User) else None
