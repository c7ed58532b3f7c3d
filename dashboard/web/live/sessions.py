"""Whether a stream's session is still signed in."""

from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.http import HttpRequest
from django.utils import timezone


def user_of(session_key: str) -> User | None:
    """The same check as for a request. A stream outlives its request, so it must repeat it."""
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
    user = auth.get_user(request)
    return user if isinstance(user, User) else None


def still_signed_in(readers: Mapping[str, User]) -> dict[str, User]:
    """The sessions that `user_of` accepts, each with its user as stored now.

    Django's check makes two queries for each session, which would delay every update of a page
    with hundreds of readers. It reads only the session's row and the user's row. So this reads
    those rows for all readers at once, and asks Django again whenever one of them has changed.
    """
    sessions = Session.objects.filter(pk__in=list(readers), expire_date__gt=timezone.now())
    data = dict(sessions.values_list("pk", "session_data"))
    users = User.objects.in_bulk({user.pk for user in readers.values()})
    present = {key: users.get(reader.pk) for key, reader in readers.items() if key in data}
    return {
        key: user
        for key, user in present.items()
        if user and _user_id(key, data[key], _row(user)) == user.pk
    }


@lru_cache(maxsize=10_000)
def _user_id(session_key: str, *rows_read: object) -> int | None:
    user = user_of(session_key)
    return user.pk if user else None


def _row(user: User) -> tuple[object, ...]:
    return tuple(field.value_from_object(user) for field in User._meta.fields)
