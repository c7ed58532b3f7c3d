"""Create and revoke API tokens, and find the actor behind a request's token."""

import hashlib
import secrets
from dataclasses import dataclass, field
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from dashboard.models import Role, Team, Token
from dashboard.services.accounts import usernames
from dashboard.services.audit import audit_log
from dashboard.services.common import access
from dashboard.services.common.access import CONSOLE, Actor
from dashboard.services.common.errors import (
    BadInput,
    Conflict,
    Forbidden,
    NotFound,
    Unauthenticated,
)

DEFAULT_DAYS, MAX_DAYS = 90, 730
USE_NOTED_EVERY = timedelta(minutes=5)

_WHY_INACTIVE = {
    "revoked": "The API token was revoked",
    "expired": "The API token has expired",
    "lapsed": "The API token is suspended until its owner signs in with a browser again",
}


@dataclass(frozen=True)
class Issued:
    token: Token
    secret: str = field(repr=False)  # it is not stored, so it is shown only once


def create(
    actor: Actor,
    user_name: str,
    name: str = "unnamed",
    *,
    role: Role | None = None,
    days: int = DEFAULT_DAYS,
) -> Issued:
    """Create a token. If the actor uses a token, that one limits the new token's role and life."""
    with audit_log.refusals_recorded(actor, "create a token"), transaction.atomic():
        # The lock also prevents a race in which the actor's token is revoked but this new one is
        # not.
        access.lock_accounts()
        user = _owner(actor, user_name)
        if not (0 < len(name) <= 100 and name.isprintable()):
            raise BadInput("name", "A token needs a name of up to 100 characters, on one line")
        if not 1 <= days <= MAX_DAYS:
            raise BadInput("days", f"A token lasts from 1 to {MAX_DAYS} days")
        role = role or actor.ceiling
        _require_no_stronger(actor, role)
        # Reloading the page that shows a new token must not make a second one.
        if actor is not CONSOLE and _unexpired(user.tokens.filter(name=name)).exists():
            raise Conflict("name_taken", f"{user} has a token named '{name}' already")
        expires_at = timezone.now() + timedelta(days=days)
        if actor.token:
            if not _unexpired(Token.objects.filter(pk=actor.token.pk)).exists():
                raise Unauthenticated("bad_token", _WHY_INACTIVE["revoked"])
            expires_at = min(expires_at, actor.token.expires_at)
        secret = f"rw_{secrets.token_urlsafe(32)}"
        token = user.tokens.create(
            name=name,
            digest=_digest(secret),
            hint=secret[:7],
            role=role or "",
            created_by="" if actor is CONSOLE else actor.name,
            parent=actor.token,
            expires_at=expires_at,
        )
        summary = f"Token {token.pk} '{name}' was created for {user}"
        data = {"role": role, "expires_at": expires_at.isoformat()}
        audit_log.record(actor, "token_created", summary, team=_team_of(user), data=data)
    return Issued(token, secret)


def visible(actor: Actor) -> QuerySet[Token]:
    """The actor's own tokens and those of the CI accounts they manage. An operator sees all."""
    rows = Token.objects.filter(revoked_at=None).select_related("user__identity")
    if actor.is_operator:
        return rows
    managed = [team for team, role in access.roles(actor).items() if role == Role.ADMIN]
    return rows.filter(Q(user=actor.user) | Q(user__ci__team__in=managed))


def revoke(actor: Actor, token_id: int) -> Token:
    with audit_log.refusals_recorded(actor, "revoke a token"), transaction.atomic():
        access.lock_accounts()
        token = visible(actor).filter(pk=token_id).first()
        if token is None:
            raise NotFound("not_found", f"There is no token {token_id} for you to revoke")
        if token.user == actor.user:
            _require_no_stronger(actor, Role(token.role) if token.role else None)
        revoke_all(actor, Token.objects.filter(pk=token.pk))
    return token


def revoke_all(actor: Actor, rows: QuerySet[Token]) -> None:
    """Revoke these tokens and all tokens made with them.

    The caller holds `access.lock_accounts`.
    """
    while found := list(rows.filter(revoked_at=None).select_related("user")):
        Token.objects.filter(pk__in=[t.pk for t in found]).update(revoked_at=timezone.now())
        for token in found:
            summary = f"Token {token.pk} '{token}' of {token.user} was revoked"
            audit_log.record(actor, "token_revoked", summary, team=_team_of(token.user))
        rows = Token.objects.filter(parent__in=found)


def authenticate(secret: str, address: str, acts_for: str = "") -> Actor:
    rows = Token.objects.filter(digest=_digest(secret), user__is_active=True)
    token = rows.select_related("user__ci", "user__identity").first()
    if token is None:
        raise Unauthenticated("bad_token", "The API token is not valid")
    if token.state != "active":
        raise Unauthenticated("bad_token", _WHY_INACTIVE[token.state])
    now = timezone.now()
    if token.used_at is None or now - token.used_at > USE_NOTED_EVERY:
        Token.objects.filter(pk=token.pk).update(used_at=now)
    machine = hasattr(token.user, "ci")
    if acts_for and not machine:
        raise Forbidden("acts_for", "Only a CI account can name a person that it acts for")
    person = _person(acts_for) if acts_for else ""
    return Actor(
        token.user.username,
        f"api from {address}, token {token.pk}{f', for {person}' if person else ''}",
        token.user,
        machine=machine,
        acts_for=person,
        sponsor=token.created_by if machine else "",
        token=token,
    )


def _person(name: str) -> str:
    person = usernames.find(name)
    if person and person.is_active and not hasattr(person, "ci"):
        return person.username
    raise BadInput("acts_for", f"There is no person {name[:150]!r} to act for")


def _owner(actor: Actor, name: str) -> User:
    """The user who will own the new token.

    Not even an operator can make a token for another person, because it could approve in that
    person's name.
    """
    if actor.machine:
        raise Forbidden("machine", "A CI account cannot create tokens")
    user = usernames.find(name)
    if actor is not CONSOLE and (user is None or user != actor.user):
        team = _team_of(user) if user else None
        if team is None or not access.manages(actor, team):
            raise Forbidden(
                "role", "You can create tokens for yourself, and for your CI accounts as an admin"
            )
    if user is None:
        raise BadInput("user", f"There is no user '{name}'")
    if not user.is_active:
        raise Conflict("deactivated", f"{user} is deactivated")
    return user


def _require_no_stronger(actor: Actor, role: Role | None) -> None:
    if actor.ceiling and not (role and actor.ceiling.includes(role)):
        raise Forbidden(
            "role", f"A token limited to {actor.ceiling} cannot create or revoke a stronger one"
        )


def _unexpired(rows: QuerySet[Token]) -> QuerySet[Token]:
    return rows.filter(revoked_at=None, expires_at__gt=timezone.now())


def _team_of(user: User) -> Team | None:
    return user.ci.team if hasattr(user, "ci") else None


def _digest(secret: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()
