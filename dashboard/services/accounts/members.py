"""Add and remove a team's members, and set their roles.

A member's role is the higher of the role given by hand and the role given by SSO.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib.auth.models import User
from django.db import transaction

from dashboard.models import Membership, Role, Team
from dashboard.services.accounts import ci_tokens, tokens, usernames
from dashboard.services.audit import audit_log
from dashboard.services.common import access, settings_fingerprints
from dashboard.services.common.access import CONSOLE, Actor
from dashboard.services.common.errors import BadInput, Conflict, NotFound
from dashboard.services.policy import open_releases

CI_ROLES = (Role.VIEWER, Role.RELEASER)


def add(actor: Actor, team: Team, name: str, role: Role) -> Membership:
    """Add the user to the team. An existing member is refused, and keeps their role."""
    with managing(actor, team, "add members"):
        user = _named(name)
        if present := team.memberships.filter(user=user).first():
            raise Conflict("member", f"{present} already. Change their role in the list")
        return _give(actor, team, user, role)


def set_role(
    actor: Actor,
    team: Team,
    name: str,
    role: Role,
    *,
    force: bool = False,
    keep_tokens: bool = False,
    expect: str | None = None,
) -> Membership:
    """Add the user to the team, or change their role. `force` is as for `keep_an_admin`."""
    with managing(actor, team, "give roles"):
        user = _named(name)
        _as_shown(team, user).require(expect)
        with keep_an_admin(actor, team, force=force):
            return _give(actor, team, user, role, keep_tokens=keep_tokens)


def remove(
    actor: Actor,
    team: Team,
    user_id: int,
    *,
    force: bool = False,
    keep_tokens: bool = False,
    expect: str | None = None,
) -> User:
    """Remove a member.

    A role from SSO returns at the next sign-in if they are still in the group.
    """
    with managing(actor, team, "remove members"):
        user = User.objects.filter(pk=user_id, memberships__team=team).first()
        if user is None:
            raise NotFound("not_found", f"Team {team} has no member {user_id}")
        _as_shown(team, user).require(expect)
        was_admin = team.memberships.filter(user=user, role=Role.ADMIN).exists()
        with keep_an_admin(actor, team, force=force):
            assign(actor, team, user, given_role="", sso_role="", keep_tokens=keep_tokens)
        if not was_admin:  # `assign` has already dealt with an admin's tokens
            ci_tokens.end(actor, ci_tokens.made_by(user, team), keep=keep_tokens)
        if hasattr(user, "ci"):
            tokens.revoke_all(actor, user.tokens.all())
        return user


def _named(name: str) -> User:
    if user := usernames.find(name):
        return user
    raise BadInput(
        "user", f"There is no user '{name}'. An operator adds people, or they first sign in by SSO"
    )


def _as_shown(team: Team, user: User) -> settings_fingerprints.Shown:
    membership = team.memberships.filter(user=user).first()
    return settings_fingerprints.member(user, membership, ci_tokens.made_by(user, team))


def _give(
    actor: Actor, team: Team, user: User, role: Role, *, keep_tokens: bool = False
) -> Membership:
    if hasattr(user, "ci"):
        if user.ci.team_id != team.pk:
            raise BadInput("user", f"{user} is the CI account of another team")
        if role not in CI_ROLES:
            raise BadInput("role", "A CI account is a viewer or a releaser")
    assign(actor, team, user, given_role=role, keep_tokens=keep_tokens)
    return team.memberships.get(user=user)


@contextmanager
def managing(actor: Actor, team: Team, doing: str) -> Iterator[None]:
    with audit_log.refusals_recorded(actor, doing, team=team), transaction.atomic():
        # Before the check, so that two admins cannot each remove the other.
        access.lock_accounts()
        access.require_manager(actor, team, doing)
        yield


@contextmanager
def keep_an_admin(actor: Actor, team: Team, *, force: bool) -> Iterator[None]:
    """Refuse a change that removes the team's last admin, unless an operator forces it."""
    admins = team.memberships.filter(role=Role.ADMIN, user__is_active=True)
    before = admins.values_list("user__username", flat=True).first()
    yield
    forced = actor is CONSOLE or (force and actor.is_operator)
    if before and not forced and not admins.exists():
        raise Conflict(
            "last_admin",
            f"{before} is the last admin of team {team}. Make someone else an admin first",
        )


def assign(
    actor: Actor,
    team: Team,
    user: User,
    *,
    given_role: str | None = None,
    sso_role: str | None = None,
    keep_tokens: bool = False,
) -> None:
    """Set the role given by hand or the role given by SSO. A blank value removes that role.

    The caller holds `access.lock_accounts`. A user who stops being an admin loses the CI tokens
    that they made in this team.
    """
    member = team.memberships.filter(user=user).first() or Membership(team=team, user=user)
    before, sources = member.role, (member.given_role, member.sso_role)
    member.given_role = member.given_role if given_role is None else given_role
    member.sso_role = member.sso_role if sso_role is None else sso_role
    if sources == (member.given_role, member.sso_role):
        return
    member.role = Role.highest([member.given_role, member.sso_role])
    locked = open_releases.lock(team)
    if member.role:
        member.save()
    else:
        member.delete()
    open_releases.reconsider(locked)
    summary = f"{user} is now {member.role}" if member.role else f"{user} left the team"
    data = {"before": before or None, "after": member.role or None}
    data |= {"given": member.given_role or None, "sso": member.sso_role or None}
    audit_log.record(actor, "role_changed", summary, team=team, data=data)
    if before == Role.ADMIN != member.role:
        ci_tokens.end(actor, ci_tokens.made_by(user, team), keep=keep_tokens)
