"""`rolloutweb token`."""

from typing import Any

import click

from rolloutweb.cli import options
from rolloutweb.cli.server import installation
from rolloutweb.cli.terminal import minute, print_json, print_table


@click.group()
def token() -> None:
    """Manage API tokens, on the server."""


@token.command()
@click.argument("name")
@click.option("--name", "label", default="unnamed", metavar="TEXT", help="What the token is for.")
@click.option(
    "--role",
    type=click.Choice(["viewer", "releaser", "approver", "admin"]),
    help="Limit the token to this role, without an operator's rights. Default: all the user's "
    "rights.",
)
@click.option("--days", type=int, metavar="N", help="Days until the token expires. Default: 90.")
def create(name: str, label: str, role: str | None, days: int | None) -> None:
    """Print a new API token for the user NAME. It cannot be shown again."""
    with installation():
        from dashboard.models import Role
        from dashboard.services.accounts import tokens
        from dashboard.services.common import access

        days = tokens.DEFAULT_DAYS if days is None else days
        ceiling = Role(role) if role else None
        click.echo(tokens.create(access.CONSOLE, name, label, role=ceiling, days=days).secret)


@token.command("list")
@options.output
def list_tokens(output: str) -> None:
    """List the tokens that are not revoked."""
    with installation():
        from dashboard.services.accounts import tokens
        from dashboard.services.common import access

        rows: list[dict[str, Any]] = [
            {
                "id": each.pk,
                "user": each.user.username,
                "name": each.name,
                "role": each.role or None,
                "state": each.state,
                "expires_at": each.expires_at.isoformat(),
                "used_at": each.used_at and each.used_at.isoformat(),
            }
            for each in tokens.visible(access.CONSOLE).order_by("pk")
        ]
    if output == "json":
        print_json(rows)
        return
    print_table(
        ["ID", "USER", "NAME", "LIMIT", "STATE", "EXPIRES", "USED"],
        [
            [
                *(row["id"], row["user"], row["name"], row["role"] or "", row["state"]),
                *(row["expires_at"][:10], minute(row["used_at"]) if row["used_at"] else "never"),
            ]
            for row in rows
        ],
        empty="There are no tokens.",
    )


@token.command()
@click.argument("token_id", metavar="ID", type=options.number)
def revoke(token_id: int) -> None:
    """Revoke a token, and the tokens that were created with it."""
    with installation():
        from dashboard.services.accounts import tokens
        from dashboard.services.common import access

        revoked = tokens.revoke(access.CONSOLE, token_id)
        click.echo(f"Revoked token {token_id}, '{revoked}' of {revoked.user}.")
