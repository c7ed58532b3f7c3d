"""Revoke the CI tokens that a person made, when that person loses the right to make them.

The person who made a CI account's token has seen its secret, and could still use it.
"""

from collections.abc import Iterable
from datetime import datetime

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils import timezone

from dashboard.models import Role, Team, Token
from dashboard.services.accounts import tokens
from dashboard.services.audit import audit_log
from dashboard.services.common.access import Actor


def made_by(user: User, team: Team | None = None) -> QuerySet[Token]:
    """The working CI tokens that the user made, in this team or in all teams."""
    rows = _made_by(user).filter(revoked_at=None, expires_at__gt=timezone.now())
    return rows.filter(user__ci__team=team) if team else rows


def made_as_operator(user: User) -> QuerySet[Token]:
    """The working CI tokens that the user made in teams where they are not an admin."""
    own = user.memberships.filter(role=Role.ADMIN).values("team")
    return made_by(user).exclude(user__ci__team__in=own)


def end(actor: Actor, rows: QuerySet[Token], *, keep: bool) -> None:
    """Revoke the tokens, unless `keep` is set. The caller holds `access.lock_accounts`."""
    if not keep:
        tokens.revoke_all(actor, rows)
        return
    for token in rows:
        # Otherwise revoking the token that created this one would still revoke this one.
        Token.objects.filter(pk=token.pk).update(parent=None)
        summary = f"Token {token.pk} '{token}' of {token.user}, by {token.created_by}, was kept"
        audit_log.record(actor, "token_kept", summary, team=token.user.ci.team)


def revoked_since(user: User, moment: datetime) -> str:
    """A sentence, with a leading space, that names the tokens revoked since then; or ""."""
    names = in_words(_made_by(user).filter(revoked_at__gte=moment))
    return f" These CI tokens, which they made, are revoked: {names}." if names else ""


def in_words(rows: Iterable[Token]) -> str:
    return ", ".join(f"{token} of {token.user}" for token in rows)


def _made_by(user: User) -> QuerySet[Token]:
    rows = Token.objects.filter(created_by=user.username, user__ci__isnull=False)
    return rows.select_related("user__ci__team").order_by("pk")
