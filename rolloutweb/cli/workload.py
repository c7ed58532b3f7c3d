"""`rolloutweb workload`: the workloads in the user's environments."""

from operator import itemgetter

import click

from rolloutweb.cli import effects, lookup, options
from rolloutweb.cli.display import images_in_words, show
from rolloutweb.cli.options import Named
from rolloutweb.cli.release_wait import Wait
from rolloutweb.cli.remote import Json, Remote
from rolloutweb.cli.terminal import print_json, print_table, say


@click.group()
def workload() -> None:
    """List, restart and detach workloads."""


@workload.command("list")
@options.workload_filters
@click.option(
    "--search", metavar="WORDS", help="Words to find in a name, an environment or an image."
)
@options.output
def list_(
    what: str | None, namespace: str | None, cluster: str | None, search: str | None, output: str
) -> None:
    """List workloads with what they run, their holds and their open releases."""
    filters = options.filters(what, namespace, cluster)
    found = Remote().rows("workloads/", **filters, search=search or None, limit=500)
    rows = sorted(found, key=itemgetter("cluster", "namespace", "name", "kind"))
    if output == "json":
        print_json(rows)
        return
    print_table(
        [
            *("CLUSTER", "NAMESPACE", "WORKLOAD", "READY", "HOLD", "RELEASE"),
            *("ENVIRONMENT", "RUNNING", "WAITING"),
        ],
        map(_cells, rows),
        empty="No workloads found.",
    )
    for row in rows:
        if row["notice"]:
            say(f"{lookup.title(row)}: {row['notice']}", err=True)
    for silent in sorted({row["cluster"] for row in rows if row["stale"]}):
        say(
            f"Warning: Rolloutweb has no contact with {silent}, so this may be out of date",
            err=True,
        )


@workload.command()
@options.workload
@options.namespace
@options.cluster
@options.comment
@effects.dry_run
@options.acts_for
@options.wait
@options.timeout
@options.output
def restart(
    named: Named,
    namespace: str | None,
    cluster: str | None,
    comment: str,
    dry_run: bool,
    acts_for: str | None,
    wait: bool,
    timeout: int | None,
    output: str,
) -> None:
    """Replace every pod of a held workload with a fresh pod of the stable version.

    The hold's gates do not apply. The environment's policy, required checks and freezes do.
    """
    options.check_waiting(wait, timeout)
    remote = Remote(acts_for)
    found = lookup.workload(remote, named, namespace, cluster)
    foreseen = remote.get(f"workloads/{found['id']}/")["if_restarted"]
    if dry_run:
        effects.print_dry_run(f"restart {lookup.title(found)}", foreseen, output)
        return
    path = f"workloads/{found['id']}/restart/"
    answer = remote.post(path, comment=comment, expect=foreseen["expect"])
    effects.print_effects(foreseen, err=True)
    if wait:
        Wait(remote, timeout, output).until_ended(answer["id"])
    else:
        show(answer, output)


@workload.command()
@options.workload
@options.namespace
@options.cluster
@options.comment
@effects.dry_run
def detach(
    named: Named, namespace: str | None, cluster: str | None, comment: str, dry_run: bool
) -> None:
    """Restore the stable template and hand the workload back. This ends its release and hold."""
    remote = Remote()
    found = lookup.workload(remote, named, namespace, cluster)
    foreseen = remote.get(f"workloads/{found['id']}/")["if_detached"]
    if dry_run:
        effects.print_dry_run(f"detach {lookup.title(found)}", foreseen)
        return
    remote.post(f"workloads/{found['id']}/detach/", comment=comment, expect=foreseen["expect"])
    say(f"Detaching {lookup.title(found)}")
    effects.print_effects(foreseen)


def _cells(row: Json) -> list[object]:
    fault = " (not protected)" if row.get("unprotected") else " (not in force)"
    hold = row["hold"] and f"{row['hold']}{'' if row['held'] else fault}"
    return [
        *(row["cluster"], row["namespace"], Named(row["kind"], row["name"])),
        *(f"{row['ready']}/{row['replicas']}", hold or "", row["open_release"] or ""),
        *(row["environment"], _running(row["running"]), images_in_words(row["waiting_images"])),
    ]


def _running(versions: list[Json]) -> str:
    if len(versions) == 1:
        return images_in_words(versions[0]["images"])
    return "; ".join(f"{images_in_words(v['images'])} ({v['ready']}/{v['pods']})" for v in versions)
