"""`rolloutweb freeze`: times in which no release moves forward."""

import click

from rolloutweb.cli import options
from rolloutweb.cli.remote import Json, Remote
from rolloutweb.cli.terminal import print_json, print_table, say

team = click.option("--team", required=True, metavar="TEAM")


@click.group()
def freeze() -> None:
    """Freeze releases for a period, or stop them all. Pause and rollback always work."""


@freeze.command()
@team
@click.option("--environment", metavar="NAME", help="Default: all the team's environments.")
@click.option("--from", "start", required=True, help="'2030-12-24 16:00', or weekly 'Fri 16:00'.")
@click.option("--until", "end", required=True, help="In the same format as --from.")
@click.option("--zone", required=True, help="The time zone, such as Europe/Berlin.")
@click.option("--weekly", is_flag=True)
@options.reason
@options.output
def add(output: str, **body: object) -> None:
    """Add a single or a weekly freeze."""
    _confirm(Remote().post("freezes/", **body), output)


@freeze.command()
@team
@options.reason
@options.output
def stop(team: str, reason: str, output: str) -> None:
    """Stop all of a team's releases until an admin lifts the stop."""
    _confirm(Remote().post("freezes/stop/", team=team, reason=reason), output)


@freeze.command("list")
@options.output
def list_(output: str) -> None:
    """List current and future freezes."""
    rows = list(Remote().rows("freezes/"))
    if output == "json":
        print_json(rows)
        return
    print_table(
        ["ID", "TEAM", "ENVIRONMENT", "WHEN", "IN FORCE", "REASON"],
        [
            [
                *(row["id"], row["team"], row["environment"] or "all", row["when"]),
                *("yes" if row["in_force"] else "no", row["reason"]),
            ]
            for row in rows
        ],
        empty="Nothing is frozen.",
    )


@freeze.command()
@click.argument("freeze_id", metavar="ID", type=options.number)
@options.comment
def lift(freeze_id: int, comment: str) -> None:
    """End a freeze or a stop."""
    Remote().send("DELETE", f"freezes/{freeze_id}/", {"comment": comment})
    say(f"Lifted freeze {freeze_id}")


def _confirm(answer: Json, output: str) -> None:
    if output == "json":
        print_json(answer)
    else:
        say(f"Freeze {answer['id']}: releases of {answer['team']} are frozen {answer['when']}")
