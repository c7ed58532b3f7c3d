"""`rolloutweb versions`: apps by environment."""

import re

import click

from rolloutweb.cli import options
from rolloutweb.cli.remote import Json, Remote
from rolloutweb.cli.terminal import print_json, print_table, say


@click.command()
@click.option("--team", metavar="NAME", help="Only this team's apps.")
@click.option("--search", metavar="WORDS", help="Words to find in a name, a namespace or an image.")
@click.option(
    "--differences",
    is_flag=True,
    help="Only apps that run several versions, or have another one on its way.",
)
@options.output
def versions(team: str | None, search: str | None, differences: bool, output: str) -> None:
    """Show what each app runs in each environment, what is on its way, and what is behind.

    The table leaves out registries, and shortens digests. The JSON has the whole images.
    """
    query = {"team": team, "search": search or None, "differences": "true" if differences else None}
    found = Remote().get("versions/", **query)
    if output == "json":
        print_json(found)
    else:
        _print_apps(found["apps"], "No differences found." if differences else "No apps found.")
    for silent in sorted({each["cluster"] for each in found["environments"] if each["stale"]}):
        say(
            f"Warning: Rolloutweb has no contact with {silent}, so this may be out of date",
            err=True,
        )


def _print_apps(apps: list[Json], empty: str) -> None:
    """One line for each workload, so that `grep` works and more environments need no more width."""
    headings = ["TEAM", "APP", "ENVIRONMENT", "NAMESPACE", "RUNNING", "BEHIND", "ON ITS WAY"]
    rows = [
        [app["team"], app["name"], *_cells(workload)]
        for app in apps
        for workload in app["workloads"]
    ]
    first = 0 if len({app["team"] for app in apps}) > 1 else 1
    print_table(headings[first:], (row[first:] for row in rows), empty)


def _cells(workload: Json) -> list[str]:
    running = "; ".join(
        f"{_short(version['images'])} ({version['ready']}/{version['pods']})"
        for version in workload["running"]
    )
    place = [workload["environment"], workload["namespace"]]
    return [*place, running, ", ".join(workload["behind"]), _coming(workload)]


def _coming(workload: Json) -> str:
    if release := workload["release"]:
        state = f"release {release['id']}, {release['state']}: {release['reason']}"
        return f"{_short(release['images'])} ({state})"
    runs = any(version["images"] == workload["images"] for version in workload["running"])
    return "" if runs else f"{_short(workload['images'])} (in the spec)"


def _short(images: Json) -> str:
    return ", ".join(re.sub(r"^.*/|(?<=@sha\d{3}:\w{12})\w+", "", each) for each in images.values())
