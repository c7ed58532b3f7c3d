"""Teams and their CI accounts."""

from django.contrib.auth.models import User
from django.db.models import ProtectedError, QuerySet

from dashboard.models import CiAccount, Environment, Membership, Role, Team
from dashboard.services.accounts import members, tokens, usernames, users
from dashboard.services.audit import audit_log
from dashboard.services.common import access, settings_fingerprints
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import Conflict, NotFound
from dashboard.services.common.names import LONGER_THAN_ANY


def visible(actor: Actor) -> QuerySet[Team]:
    """An operator sees who is in every team, but the releases of their own teams only."""
    return Team.objects.all() if actor.is_operator else access.teams(actor)


def find(actor: Actor, team_id: int) -> Team:
    if team := visible(actor).filter(pk=team_id).first():
        return team
    raise NotFound("not_found", f"There is no team {team_id} among yours")


def members_of(team: Team) -> QuerySet[Membership]:
    return team.memberships.select_related("user__ci", "user__identity").order_by("user__username")


def create(actor: Actor, name: str) -> Team:
    with users.operating(actor, "create teams"):
        if other := Team.objects.filter(name__iexact=name[:LONGER_THAN_ANY]).first():
            raise Conflict("name_taken", f"There is a team {other} already")
        return users.team_named(actor, name)


def delete(actor: Actor, team_id: int, expect: str | None = None) -> None:
    """Delete a team. Only a team that has never released or held anything can be deleted."""
    team = find(actor, team_id)
    with users.operating(actor, "delete teams"):
        settings_fingerprints.team(team).require(expect)
        if team.releases.exists():
            raise Conflict("has_history", f"Team {team} has releases, so it cannot be deleted")
        if team.environments.exists():
            raise Conflict("has_environments", f"Remove the environments of team {team} first")
        for account in team.ci_accounts.select_related("user"):
            tokens.revoke_all(actor, account.user.tokens.all())
        for chain in (team, None):
            audit_log.record(actor, "team_removed", f"Team {team} was deleted", team=chain)
        try:
            Environment.objects.filter(team=team).delete()
            team.delete()
        except ProtectedError as error:
            raise Conflict(
                "has_history", f"Team {team} has history, so it cannot be deleted"
            ) from error


def add_ci_account(actor: Actor, team: Team, name: str, role: Role = Role.RELEASER) -> User:
    with members.managing(actor, team, "add CI accounts"):
        # A CI account that was removed from this team keeps its name, and can be added again.
        removed = User.objects.filter(ci__team=team, memberships=None)
        user = removed.filter(username=usernames.stored(name)).first()
        if user is None:
            user = users.new_user(name)
            CiAccount.objects.create(user=user, team=team)
            audit_log.record(actor, "user_added", f"CI account {name} was added", team=team)
        members.set_role(actor, team, name, role)
    return user
