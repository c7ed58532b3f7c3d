"""Signing in with a password, and changing one's own."""

import secrets
from contextlib import suppress

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import User
from django.core import signing
from django.db import transaction

from dashboard.services.accounts import sign_in_limits, usernames, users
from dashboard.services.audit import audit_log
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, Forbidden

_SALT = "rolloutweb.browser"


def sign_in(name: str, password: str, address: str, mark: str) -> User:
    """Check a name and password. `mark` is this browser's value from `mark_browser`, or blank.

    Every failure has the same message and costs one hash, so it does not show whether the user
    exists.
    """
    _require_enabled()
    browser = _browser(mark, name)
    limits = (
        sign_in_limits.for_browser(browser)
        if browser
        else sign_in_limits.for_unknown_browser(name, address)
    )
    counted = sign_in_limits.count(limits)
    known = usernames.find(name)
    user = auth.authenticate(username=known.username if known else name, password=password)
    with transaction.atomic():
        if isinstance(user, User):
            audit_log.record(
                access.in_browser(user, address), "sign_in", "Signed in with a password"
            )
            sign_in_limits.discard(counted)
            return user
        # An unknown name is not recorded: it may be a password typed in the wrong field.
        whom = known or "an unknown user"
        record_failure(access.anonymous(address), f"A sign-in as {whom} failed", counted)
    raise BadInput("sign_in", "That user name and password do not match")


def sign_out(actor: Actor) -> None:
    with transaction.atomic():
        audit_log.record(actor, "sign_out", "Signed out")


def confirm(actor: Actor, password: str) -> User:
    """Check the password of a user who is already signed in."""
    assert actor.user
    counted = sign_in_limits.count(sign_in_limits.for_browser(f"of user {actor.user.pk}"))
    if not actor.user.check_password(password):
        with transaction.atomic():
            record_failure(actor, "Gave a wrong current password", counted)
        raise BadInput("password", "That is not your current password")
    sign_in_limits.discard(counted)
    return actor.user


def change(actor: Actor, current: str, new: str) -> None:
    _require_enabled()
    user = confirm(actor, current)
    with transaction.atomic():
        access.lock_accounts()
        users.set_password(user, new)
        audit_log.record(actor, "password_changed", "Changed their password")


def mark_browser(user: User) -> str:
    return signing.dumps([user.username, secrets.token_hex(8)], salt=_SALT)


def record_failure(actor: Actor, summary: str, counted: sign_in_limits.Counted) -> None:
    """Record a failure. Throttled attempts are not recorded, or anyone could flood the history."""
    summary += ". Further attempts are paused" if counted.last else ""
    audit_log.record(actor, "sign_in_failed", summary)


def _browser(mark: str, name: str) -> str | None:
    with suppress(signing.BadSignature):
        owner, browser = signing.loads(mark, salt=_SALT)
        if usernames.same(owner, name):
            return str(browser)
    return None


def _require_enabled() -> None:
    if not settings.PASSWORD_LOGIN:
        raise Forbidden("passwords_off", "Passwords are turned off here. Use single sign-on")
