"""Print the server's description of what lifting a hold, detaching or restarting does."""

import click

from rolloutweb.cli.remote import Json
from rolloutweb.cli.terminal import Failed, print_json, say

dry_run = click.option(
    "--dry-run", is_flag=True, help="Show what would happen, and change nothing."
)


def print_dry_run(action: str, effects: Json, output: str = "table") -> None:
    if effects["why_not"]:
        raise Failed(effects["why_not"])
    if output == "json":
        print_json(effects)
        return
    say(f"Would {action}:")
    print_effects(effects)


def print_effects(effects: Json, *, err: bool = False) -> None:
    for sentence in effects["sentences"]:
        say(f"{sentence}.", err=err)
