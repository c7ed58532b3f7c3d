"""`rolloutweb hold`: make outside changes wait for a release."""

import click

from rolloutweb.cli import lookup, options, suggestions
from rolloutweb.cli.options import Named
from rolloutweb.cli.remote import Json, Remote
from rolloutweb.cli.terminal import Failed, print_json, print_table, say, warn


@click.group()
def hold() -> None:
    """Make changes by kubectl, Helm or GitOps wait for a release."""


@hold.command()
@click.argument(
    "what", required=False, metavar="[KIND[/NAME]]", shell_complete=suggestions.workloads
)
@click.option(
    "-l",
    "--selector",
    type=options.after_flag,
    default="",
    metavar="LABELS",
    help="Hold all that match, now or later.",
)
@options.required_namespace
@options.cluster
@options.batches
@options.plan
@options.comment
@options.output
def add(
    what: str | None,
    selector: str,
    namespace: str,
    cluster: str | None,
    batches: str | None,
    plan: str | None,
    comment: str,
    output: str,
) -> None:
    """Hold one workload, or those that a label selector matches.

    Exits 0 once the hold is in force, so that the next step of a pipeline can deploy. Exits 1 if
    it is not, or if a workload's own manifest would lift it.
    """
    kind, _, name = (what or "").partition("/")
    if bool(name) == bool(selector):
        raise click.UsageError("Give either KIND/NAME, such as deploy/web, or --selector.")
    chosen, remote = options.chosen_plan(batches, plan), Remote()
    if cluster is None:
        cluster = lookup.cluster_for(remote, namespace, Named(kind, name) if name else None)
    target = {"cluster": cluster, "namespace": namespace, "kind": kind, "name": name}
    placed = remote.post("holds/", **target, selector=selector, plan=chosen, comment=comment)
    as_json = output == "json"
    if as_json:
        print_json(placed)
    say(f"Placed hold {placed['id']} on {lookup.title(placed)}", err=as_json)
    warn(placed["warnings"])
    for each in placed["workloads"]:
        say(f"{Named(each['kind'], each['name'])}: {_state(each)}", err=as_json)
    if not placed["workloads"]:
        say("No workload matches yet", err=as_json)
    codes = {warning["code"] for warning in placed["warnings"]}
    if "manifest_lifts_hold" in codes or placed.get("unprotected"):
        raise Failed(
            "The hold is recorded, but the next apply can lift it and roll every pod. "
            "Remove the holding field from the manifest, or install the admission policy: "
            "rolloutweb gitops keep-holds | kubectl apply -f -"
        )
    # Among many, one that cannot be held is a warning, as it is for the server.
    if not placed["in_force"] and (name or "not_in_force" in codes):
        raise Failed(
            "The hold is recorded but not in force yet, so a change would roll ungated. "
            "`rolloutweb workload list` shows when it is"
        )


def _state(workload: Json) -> str:
    if workload.get("unprotected"):
        return "not protected"
    if workload["held"]:
        return "the hold is in force"
    return f"the hold is not in force. {workload['notice']}".rstrip(". ")


@hold.command("list")
@options.workload_filters
@options.output
def list_(what: str | None, namespace: str | None, cluster: str | None, output: str) -> None:
    """List holds."""
    rows = list(Remote().rows("holds/", **options.filters(what, namespace, cluster), limit=500))
    if output == "json":
        print_json(rows)
        return
    print_table(
        [*_COLUMNS, "NOT PROTECTED"],
        [
            [*(row[key] for key in _COLUMNS.values()), ", ".join(row.get("unprotected", []))]
            for row in rows
        ],
        empty="No holds found.",
    )


_COLUMNS = {
    **{key.upper(): key for key in ("id", "cluster", "namespace", "kind", "name", "selector")},
    "BATCHES": "summary",
    "PLACED BY": "created_by",
}


@hold.command()
@click.argument("which", metavar="ID|KIND/NAME", type=options.number_or_named)
@options.namespace
@options.cluster
@options.comment
def lift(which: int | Named, namespace: str | None, cluster: str | None, comment: str) -> None:
    """End a hold. An open release keeps its gates and hands the workload back when it ends."""
    remote = Remote()
    if isinstance(which, int):
        found = remote.get(f"holds/{which}/")
    elif by_name := lookup.find(remote, "holds/", which, namespace, cluster):
        found = by_name
    else:
        absent = lookup.missing(f"hold on {which}", namespace, cluster)
        raise Failed(f"{absent}. A hold by selector is lifted by its ID")
    remote.send("DELETE", f"holds/{found['id']}/", {"comment": comment})
    say(f"Lifted hold {found['id']} on {lookup.title(found)}")
