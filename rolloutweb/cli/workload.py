"""`rolloutweb workload`: the workloads in the user's environments."""

from operator import itemgetter

import click

from rolloutweb.cli import lookup, options
from rolloutweb.cli.display import images_in_words, show
from rolloutweb.cli.follow import Wait
from rolloutweb.cli.options import Named
from rolloutweb.cli.remote import Json, Remote
from rolloutweb.cli.terminal import print_json, print_table, say


@click.group()
def workload() -> None:
    """List, restart and detach workloads."""


@workload.command("list")
@options.workload_filters
@options.output
def list_(what: str | None, namespace: str | None, cluster: str | None, output: str) -> None:
    """List workloads with their holds and open releases."""
    found = Remote().rows("workloads/", **options.filters(what, namespace, cluster), limit=500)
    rows = sorted(found, key=itemgetter("cluster", "namespace", "name", "kind"))
    if output == "json":
        print_json(rows)
        return
    print_table(
        ["CLUSTER", "NAMESPACE", "WORKLOAD", "READY", "HOLD", "RELEASE", "IMAGES"],
        map(_cells, rows),
        empty="No workloads found.",
    )
    for row in rows:
        if row["notice"]:
            say(f"{lookup.title(row)}: {row['notice']}", err=True)
    for silent in sorted({row["cluster"] for row in rows if row["stale"]}):
        say(f"Warning: {silent} is out of contact, so this may be old", err=True)


@workload.command()
@options.workload
@options.namespace
@options.cluster
@options.comment
@options.acts_for
@options.wait
@options.timeout
@options.output
def restart(
    named: Named,
    namespace: str | None,
    cluster: str | None,
    comment: str,
    acts_for: str | None,
    wait: bool,
    timeout: int | None,
    output: str,
) -> None:
    """Replace every pod of a held workload with one of the stable version."""
    options.check_waiting(wait, timeout)
    remote = Remote(acts_for)
    found = lookup.workload(remote, named, namespace, cluster)
    answer = remote.post(f"workloads/{found['id']}/restart/", comment=comment)
    if wait:
        Wait(remote, timeout, output).to_the_end(answer["id"])
    else:
        show(answer, output)


@workload.command()
@options.workload
@options.namespace
@options.cluster
@options.comment
def detach(named: Named, namespace: str | None, cluster: str | None, comment: str) -> None:
    """Restore the stable template and let go, ending any release and any hold."""
    remote = Remote()
    found = lookup.workload(remote, named, namespace, cluster)
    remote.post(f"workloads/{found['id']}/detach/", comment=comment)
    say(f"Detaching {lookup.title(found)}")


def _cells(row: Json) -> list[object]:
    fault = " (not protected)" if row.get("unprotected") else " (not in force)"
    hold = row["hold"] and f"{row['hold']}{'' if row['held'] else fault}"
    return [
        *(row["cluster"], row["namespace"], Named(row["kind"], row["name"])),
        *(f"{row['ready']}/{row['replicas']}", hold or "", row["open_release"] or ""),
        images_in_words(row["images"]),
    ]
