"""`rolloutweb pipeline`, and `rolloutweb release forward`."""

import click

from rolloutweb.cli import display, options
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


@click.command()
@click.argument("sent_id", metavar="ID", type=options.number)
@click.option("--group", is_flag=True, help="The ID is that of a group.")
@options.batches
@options.plan
@options.comment
@options.acts_for
@click.option("--dry-run", is_flag=True, help="Show the releases and their batches; start nothing.")
@options.output
def forward(
    sent_id: int,
    group: bool,
    batches: str | None,
    plan: str | None,
    comment: str,
    acts_for: str | None,
    dry_run: bool,
    output: str,
) -> None:
    """Send a succeeded release or group to the next stage of its pipeline.

    Each workload there follows its hold's plan, or else the sent release's plan, unless you give
    --batches or --plan.
    """
    chosen = None if batches is None and plan is None else options.chosen_plan(batches, plan)
    path = f"{'groups' if group else 'releases'}/{sent_id}/forward/{'preview/' * dry_run}"
    answer = Remote(acts_for).post(path, plan=chosen, comment=comment)
    if output == "json":
        print_json(answer)
        return
    (_print_preview if dry_run else _print_sent)(answer)
    for why in answer["skipped"]:
        say(f"Skipped: {why}", err=True)


def _print_preview(preview: Json) -> None:
    for index, release in enumerate(preview["releases"]):
        if index:
            say()
        say(f"In {release['environment']}, with {release['plan_from']}:")
        display.print_preview(release["preview"])
        for note in release["notes"]:
            say(f"Note: {note}", err=True)


def _print_sent(sent: Json) -> None:
    if sent["group"]:
        say(f"Started group {sent['group']}")
    for release in sent["releases"]:
        say(display.headline(release))
    for note in sent["notes"]:
        say(f"Note: {note}", err=True)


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
