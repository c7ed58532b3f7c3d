"""`rolloutweb user`."""

import sys

import click

from rolloutweb.cli.server import BadInput, installation

keep_tokens_option = click.option(
    "--keep-tokens", is_flag=True, help="Do not revoke the CI tokens that the user created."
)


@click.group()
def user() -> None:
    """Manage users, on the server."""


@user.command()
@click.argument("name")
@click.option("--operator", is_flag=True, help="Let the user administer the installation.")
@click.option(
    "--team", metavar="TEAM", help="Add the user to this team, which is created if needed."
)
@click.option(
    "--role",
    type=click.Choice(["viewer", "releaser", "approver", "admin"]),
    help="The user's role in the team. Default: the current role, or viewer.",
)
@click.option("--password-stdin", is_flag=True, help="Read the password from standard input.")
@keep_tokens_option
def add(
    name: str,
    operator: bool,
    team: str | None,
    role: str | None,
    password_stdin: bool,
    keep_tokens: bool,
) -> None:
    """Add a user, or change a user's password, team or role.

    On a terminal, the command asks for a new user's password. A user without a password cannot sign
    in to the pages, but can have API tokens. An admin who gets a lower role loses the CI tokens
    that they made in that team.
    """
    if role and not team:
        raise click.UsageError("--role needs --team, because each role applies to one team.")
    if team == "":
        raise click.UsageError("--team needs a name.")
    password = _read_password() if password_stdin else None
    with installation():
        from django.conf import settings
        from django.utils import timezone

        from dashboard.models import Membership, Role
        from dashboard.services.accounts import ci_tokens, usernames, users
        from dashboard.services.common import access

        known, began = usernames.find(name), timezone.now()
        name = known.username if known else name
        if password is None and not known and sys.stdin.isatty():
            question = "Password (empty for none)"
            typed = click.prompt(
                question, "", hide_input=True, confirmation_prompt=True, show_default=False
            )
            password = typed or None
        held = Membership.objects.filter(user__username=name, team__name=team or "").first()
        role = role or (held and held.given_role) or Role.VIEWER
        added = users.add_user(
            access.CONSOLE,
            name,
            password=password,
            operator=operator,
            team=team,
            role=Role(role),
            keep_tokens=keep_tokens,
        )
        local = users.kind_of(added) == "local"
        # An SSO group may give a higher one.
        role = added.memberships.get(team__name=team).role if team else role
        revoked = ci_tokens.revoked_since(added, began)
    rights = ["operator"] if added.is_superuser else []
    rights += [f"{role} in team {team}"] if team else []
    detail = f": {', '.join(rights)}" if rights else ""
    click.echo(f"{'Updated' if known else 'Added'} user {name}{detail}.{revoked}")
    if not added.is_active:
        click.echo(f"{name} is deactivated; `rolloutweb user activate` undoes that.", err=True)
    elif local and not known and not settings.PASSWORD_LOGIN:
        click.echo(
            f"Passwords are off, and a sign-in by SSO never takes over a local account, so {name} "
            "can use only API tokens. Let people sign in first, then give them rights.",
            err=True,
        )
    elif local and not added.has_usable_password():
        click.echo(
            f"{name} has no password, and can use API tokens but not the pages. To set a "
            "password, repeat this command with --password-stdin.",
            err=True,
        )


@user.command()
@click.argument("name")
@keep_tokens_option
def deactivate(name: str, keep_tokens: bool) -> None:
    """Sign a user out, revoke their tokens and block their sign-in. Their history stays.

    The tokens that they made for CI accounts are revoked too.
    """
    _set_active(name, active=False, keep_tokens=keep_tokens)


@user.command()
@click.argument("name")
def activate(name: str) -> None:
    """Let a deactivated user sign in again, with the same roles as before."""
    _set_active(name, active=True)


def _set_active(name: str, *, active: bool, keep_tokens: bool = False) -> None:
    with installation():
        from django.utils import timezone

        from dashboard.services.accounts import ci_tokens, usernames, users
        from dashboard.services.common import access

        found, began = usernames.find(name), timezone.now()
        if found is None:
            raise BadInput(f"There is no user '{name}'")
        users.change_user(access.CONSOLE, found.pk, active=active, keep_tokens=keep_tokens)
        revoked = ci_tokens.revoked_since(found, began)
    click.echo(f"{'Activated' if active else 'Deactivated'} user {found}.{revoked}")


def _read_password() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True))
    try:
        password = sys.stdin.buffer.readline().decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise BadInput("The password on standard input is not UTF-8 text.") from None
    if not password:
        raise BadInput("--password-stdin was given, but standard input has no password.")
    return password
