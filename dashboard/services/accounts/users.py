"""Users, as an operator manages them."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from dashboard.models import Identity, Role, Team
from dashboard.services.accounts import ci_tokens, members, tokens, usernames
from dashboard.services.audit import audit_log
from dashboard.services.common import access, settings_fingerprints
from dashboard.services.common.access import CONTROLLER, Actor
from dashboard.services.common.errors import BadInput, Conflict, NotFound
from dashboard.services.common.names import check_slug
from dashboard.services.policy import open_releases


@contextmanager
def operating(actor: Actor, doing: str) -> Iterator[None]:
    """The transaction, lock and permission check for a change that only an operator may make."""
    with audit_log.refusals_recorded(actor, doing), transaction.atomic():
        access.lock_accounts()
        access.require_operator(actor, doing)
        yield


def visible(actor: Actor) -> QuerySet[User]:
    access.require_operator(actor, "see the users")
    rows = User.objects.select_related("ci", "identity").order_by("username")
    return rows.prefetch_related("memberships__team")


def find(actor: Actor, user_id: int) -> User:
    if user := visible(actor).filter(pk=user_id).first():
        return user
    raise NotFound("not_found", f"There is no user {user_id}")


def kind_of(user: User) -> str:
    return "ci" if hasattr(user, "ci") else "sso" if hasattr(user, "identity") else "local"


def add_user(
    actor: Actor,
    name: str,
    *,
    password: str | None = None,
    operator: bool = False,
    team: str | None = None,
    role: Role = Role.VIEWER,
    keep_tokens: bool = False,
) -> User:
    """Create the user, or give an existing one this password, team or the operator's rights."""
    with operating(actor, "add users"):
        user = usernames.find(name) or create_user(actor, name)
        change_user(actor, user.pk, password=password, operator=operator or None)
        if team:
            members.set_role(actor, ensure_team(actor, team), name, role, keep_tokens=keep_tokens)
        user.refresh_from_db()
    return user


def create_user(
    actor: Actor, name: str, *, password: str | None = None, operator: bool = False
) -> User:
    with operating(actor, "add users"):
        user = new_user(name)
        audit_log.record(actor, "user_added", f"User {name} was added")
        return change_user(actor, user.pk, password=password, operator=operator)


def change_user(
    actor: Actor,
    user_id: int,
    *,
    password: str | None = None,
    operator: bool | None = None,
    active: bool | None = None,
    force: bool = False,
    keep_tokens: bool = False,
    expect: str | None = None,
) -> User:
    """Change a user. None leaves a value unchanged. A password makes an SSO account a local one."""
    with operating(actor, "change users"):
        user, changes = find(actor, user_id), []
        settings_fingerprints.user(user, ci_tokens.made_by(user)).require(expect)
        before = {"operator": user.is_superuser, "active": user.is_active}
        if kind_of(user) == "ci" and (password is not None or operator):
            raise BadInput(
                "ci", f"{user} is a CI account: it cannot have a password or be an operator"
            )
        if user == actor.user and False in (operator, active):
            raise Conflict("yourself", "You cannot take away your own rights. Another operator can")
        if password is not None:
            changes.append("password set")
            set_password(user, password)
            if kind_of(user) == "sso":
                changes.append("no longer signs in by SSO")
                _leave_sso(actor, user, keep_tokens=keep_tokens)
        if operator is not None and operator != user.is_superuser:
            changes.append("made an operator" if operator else "no longer an operator")
            user.is_superuser = operator
            user.save(update_fields=["is_superuser"])
            if not operator:
                ci_tokens.end(actor, ci_tokens.made_as_operator(user), keep=keep_tokens)
        if active is not None and active != user.is_active:
            changes.append("activated" if active else "deactivated")
            _set_active(actor, user, active, force=force, keep_tokens=keep_tokens)
        if changes:
            after = {"operator": user.is_superuser, "active": user.is_active}
            summary = f"User {user}: {', '.join(changes)}"
            audit_log.record(
                actor, "user_changed", summary, data={"before": before, "after": after}
            )
        return User.objects.get(pk=user_id)


def ensure_team(actor: Actor, name: str) -> Team:
    with operating(actor, "create teams"):
        return team_named(actor, name)


def team_named(actor: Actor, name: str) -> Team:
    check_slug(name, "team")
    team, created = Team.objects.get_or_create(name=name)
    if created:
        audit_log.record(actor, "team_added", f"Team {name} was created", team=team)
    return team


def new_user(name: str) -> User:
    """Create a user who cannot sign in yet. The caller holds `access.lock_accounts`."""
    # All that Entra ID allows in a sign-in name, such as o'neil@ or a guest's #EXT#@.
    if not re.fullmatch(r"[\w.@+'!#^~-]+", name):
        raise BadInput("name", "A user name takes only letters, digits and @ . + - _ ' ! # ^ ~")
    if len(name) > usernames.LONGEST or usernames.same(name, CONTROLLER.name):
        raise BadInput(
            "name", f"A user name has at most 150 characters and is not '{CONTROLLER.name}'"
        )
    # Two names that differ only in case could be confused in the audit history.
    if other := usernames.find(name):
        raise Conflict("name_taken", f"There is a user {other} already")
    user = User(username=name)
    user.set_unusable_password()
    user.save()
    return user


def set_password(user: User, password: str) -> None:
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise BadInput("password", " ".join(error.messages)) from error
    user.set_password(password)
    user.save(update_fields=["password"])


def _leave_sso(actor: Actor, user: User, *, keep_tokens: bool) -> None:
    if not settings.PASSWORD_LOGIN and actor is not access.CONSOLE:
        raise Conflict("sso_only", "Passwords are turned off, so an account cannot leave SSO")
    Identity.objects.filter(user=user).delete()
    for team in Team.objects.filter(memberships__user=user):
        members.assign(actor, team, user, sso_role="", keep_tokens=keep_tokens)
    # Tokens that were waiting for a new SSO sign-in would work again without the identity.
    tokens.revoke_all(actor, user.tokens.all())


def _set_active(actor: Actor, user: User, active: bool, *, force: bool, keep_tokens: bool) -> None:
    teams = list(Team.objects.filter(memberships__user=user))
    locked = [pk for team in teams for pk in open_releases.lock(team)]
    with ExitStack() as checks:
        for team in teams:
            checks.enter_context(members.keep_an_admin(actor, team, force=force))
        user.is_active = active
        user.save(update_fields=["is_active"])
    open_releases.reconsider(locked)
    for team in teams:
        summary = f"{user} was {'activated' if active else 'deactivated'}"
        audit_log.record(actor, "member_changed", summary, team=team)
    if not active:
        ci_tokens.end(actor, ci_tokens.made_by(user), keep=keep_tokens)
        tokens.revoke_all(actor, user.tokens.all())
        # Django keeps an inactive user's sessions, so they would work again after reactivation.
        for session in Session.objects.filter(expire_date__gt=timezone.now()):
            if session.get_decoded().get(SESSION_KEY) == str(user.pk):
                session.delete()


def create_token(actor: Actor, user_name: str) -> str:
    """Create a token with all the user's rights, and return its secret."""
    return tokens.create(actor, user_name).secret
