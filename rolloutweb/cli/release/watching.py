"""List releases, and show one."""

from itertools import islice

import click

from rolloutweb.cli import display, lookup, options
from rolloutweb.cli.options import Named
from rolloutweb.cli.remote import Remote
from rolloutweb.cli.terminal import minute, print_json, print_table

SHORT_COMMIT = 12


@click.command("list")
@options.workload_filters
@click.option("--state", metavar="STATES", help="One state, or several with commas.")
@click.option("--open/--ended", "is_open", default=None, help="Only open, or only ended ones.")
@click.option("--waiting-for-me", is_flag=True, help="Only those that you can approve now.")
@click.option(
    "--needs-attention",
    is_flag=True,
    help="Only those that are halted or paused, or have pods with problems.",
)
@click.option("--search", metavar="WORDS", help="As in the search box of the home page.")
@click.option("--team", metavar="NAME")
@click.option("--environment", metavar="NAME")
@click.option("--group", type=options.number, metavar="ID", help="Only this group's releases.")
@click.option("--commit", metavar="SHA")
@click.option("--started-by", metavar="USER")
@click.option(
    "--since",
    type=options.moment,
    metavar="WHEN",
    help="An age such as 2h, or a date such as 2030-12-24, in UTC.",
)
@click.option("--until", type=options.moment, metavar="WHEN", help="In the same format as --since.")
@click.option("--limit", type=click.IntRange(1, 1_000_000), default=50, show_default=True)
@options.output
def list_(
    what: str | None,
    namespace: str | None,
    cluster: str | None,
    is_open: bool | None,
    waiting_for_me: bool,
    needs_attention: bool,
    limit: int,
    output: str,
    **query: object,
) -> None:
    """List releases, newest first."""
    query |= options.filters(what, namespace, cluster)
    query |= {"open": is_open, "waiting_for_me": waiting_for_me or None}
    query |= {"needs_attention": needs_attention or None}
    rows = list(islice(Remote().rows("releases/", **query, limit=limit), limit))
    if output == "json":
        print_json(rows)
        return
    extra = [key for key in ("group", "commit") if any(row.get(key) for row in rows)]
    print_table(
        [
            *("ID", "CLUSTER", "NAMESPACE", "WORKLOAD", "STATE", "STARTED (UTC)"),
            *map(str.upper, extra),
            "CHANGE",
        ],
        [
            [
                *(row["id"], row["cluster"], row["namespace"], Named(row["kind"], row["name"])),
                *(row["state"], minute(row["created_at"])),
                *(str(row.get(key) or "")[:SHORT_COMMIT] for key in extra),
                row["summary"],
            ]
            for row in rows
        ],
        empty="No releases found.",
    )


@click.command()
@options.which_release
@options.output
def status(which: int | Named, namespace: str | None, cluster: str | None, output: str) -> None:
    """Show a release's batches, traffic and checks.

    KIND/NAME means the newest release of that workload.
    """
    remote = Remote()
    release_id = lookup.release_id(remote, which, namespace, cluster)
    display.show(lookup.release(remote, release_id), output)
