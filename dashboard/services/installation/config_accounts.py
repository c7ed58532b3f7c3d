"""A team's `members` and `ciAccounts` in the configuration file."""

import shlex
from dataclasses import dataclass

from django.utils import timezone

from dashboard.engine.values import Reason
from dashboard.models import Role, Team
from dashboard.plans import scalars
from dashboard.plans.field import Field
from dashboard.services.accounts import ci_tokens, members, teams, usernames
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput
from dashboard.services.installation.config_values import Report, about, once, required


@dataclass(frozen=True)
class AccountEntry:
    at: Field
    name: str
    role: Role
    is_ci: bool


def read(team: Field) -> list[AccountEntry]:
    entries = [
        AccountEntry(team[key][name], name, _role(team[key][name]), is_ci=key == "ciAccounts")
        for key in ("members", "ciAccounts")
        for name in team[key].mapping()
    ]
    once("this account", [(each.at, each.name.lower()) for each in entries])
    return entries


def _role(field: Field) -> Role:
    required(field)
    return Role(scalars.choice(field, Role.values))


def apply(actor: Actor, team: Team, entry: AccountEntry, report: Report) -> None:
    with about(entry.at):
        if entry.is_ci:
            _add_ci_account(actor, team, entry, report)
        _set_role(actor, team, entry, report)


def _set_role(actor: Actor, team: Team, entry: AccountEntry, report: Report) -> None:
    member = team.memberships.filter(user__username=usernames.stored(entry.name)).first()
    if member is None or member.given_role != entry.role:
        began = timezone.now()
        user = members.set_role(actor, team, entry.name, entry.role).user
        was = f" (was {member.role})" if member else ""
        revoked = ci_tokens.revoked_since(user, began)
        report.changes.append(
            f"team {team}: make {user} {entry.role}{was}{revoked and '.'}{revoked}"
        )


def _add_ci_account(actor: Actor, team: Team, entry: AccountEntry, report: Report) -> None:
    user = usernames.find(entry.name)
    if user and not hasattr(user, "ci"):
        raise BadInput("user", f"{user} is a person. Give the CI account another name")
    if user and user.ci.team != team:
        raise BadInput("user", f"{user} is the CI account of another team")
    if user is None or not team.memberships.filter(user=user).exists():
        user = teams.add_ci_account(actor, team, entry.name, entry.role)
        report.changes.append(f"team {team}: add CI account {user} as {entry.role}")
    # The file makes no token: its output usually ends up in a log, and a token expires.
    if not user.tokens.filter(revoked_at=None, expires_at__gt=timezone.now()).exists():
        command = f"rolloutweb token create {shlex.quote(user.username)}"
        text = f"CI account {user} has no working token. Make one with `{command}`"
        report.warnings.append(Reason("no_token", text))
