"""`rolloutweb pipeline`, and `rolloutweb release forward`."""

import click

from rolloutweb.cli import options
from rolloutweb.cli.remote import Json, Remote
from rolloutweb.cli.terminal import BadInput, print_json, print_table, say, warn


@click.group()
def pipeline() -> None:
    """Show the stages that a version passes, from staging to production."""


@pipeline.command("list")
@click.option("--team", metavar="TEAM", help="Only this team's pipelines.")
@options.output
def list_(team: str | None, output: str) -> None:
    """List your teams' pipelines."""
    rows = list(Remote().rows("pipelines/", team=team))
    if output == "json":
        print_json(rows)
        return
    print_table(
        ["ID", "TEAM", "NAME", "STAGES"],
        [[row["id"], row["team"], row["name"], row["summary"]] for row in rows],
        empty="There is no pipeline.",
    )


@pipeline.command()
@click.argument("name")
@click.option("--team", metavar="TEAM", help="Needed only if several match.")
@options.output
def show(name: str, team: str | None, output: str) -> None:
    """Show a pipeline's stages, and which workloads of its later stages are not held."""
    remote = Remote()
    found = remote.get(f"pipelines/{_find(remote, name, team)['id']}/")
    if output == "json":
        print_json(found)
        return
    say(f"Pipeline {found['name']} of team {found['team']}")
    print_table(
        ["STAGE", "ENVIRONMENTS", "SOAK", "SENDS ON"],
        [
            [
                *(number, ", ".join(stage["environments"]), stage["soak"]),
                "automatically" if stage["auto_forward"] else "",
            ]
            for number, stage in enumerate(found["stages"], 1)
        ],
    )
    if found["unheld"]:
        say()
        print_table(
            ["ENVIRONMENT", "NOT HELD", "WHY"],
            [[row["environment"], _workload(row), row["why"]] for row in found["unheld"]],
        )
    warn(found["warnings"])


def _find(remote: Remote, name: str, team: str | None) -> Json:
    rows = list(remote.rows("pipelines/", team=team))
    named = [row for row in rows if row["name"] == name]
    if len(named) > 1:
        teams = ", ".join(sorted(row["team"] for row in named))
        raise BadInput(f"Several teams have a pipeline {name}. Give --team, one of: {teams}")
    if found := named or [row for row in rows if str(row["id"]) == name]:
        return found[0]
    names = ", ".join(sorted({row["name"] for row in rows})) or "none"
    raise BadInput(f"There is no pipeline {name!r}. There are: {names}")


def _workload(row: Json) -> str:
    return f"{row['kind']} {row['namespace']}/{row['name']}"
