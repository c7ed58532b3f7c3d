"""Start a release, exactly once however often the request has to be sent."""

from uuid import uuid4

import click

from rolloutweb.cli import display, lookup, options
from rolloutweb.cli.options import Image, Named
from rolloutweb.cli.release_wait import Wait
from rolloutweb.cli.remote import Json, Remote
from rolloutweb.cli.terminal import Failed, print_json, say

RETRY_SECONDS = 120  # seconds of repeating a start without --timeout
_UNDONE = ("rolling_back", "rolled_back", "superseded", "abandoned")

idempotency_key = click.option(
    "--idempotency-key",
    "key",
    type=options.idempotency_key,
    metavar="KEY",
    help="Repeating the command with the same key returns the same release. Use it in a CI job "
    "that may run again.",
)
dry_run = click.option(
    "--dry-run", is_flag=True, help="Show the batches and warnings; start nothing."
)


@click.command()
@options.workload
@options.required_namespace
@options.cluster
@click.option(
    "--image",
    "images",
    type=options.image,
    multiple=True,
    metavar="CONTAINER=IMAGE",
    help="Repeat this option for several containers.",
)
@click.option("--replicas", type=click.IntRange(0), metavar="N", help="Scale to this size instead.")
@options.batches
@options.plan
@options.comment
@options.acts_for
@idempotency_key
@dry_run
@options.wait
@options.timeout
@options.output
def start(
    named: Named,
    namespace: str,
    cluster: str | None,
    images: tuple[Image, ...],
    replicas: int | None,
    batches: str | None,
    plan: str | None,
    comment: str,
    acts_for: str | None,
    key: str | None,
    dry_run: bool,
    wait: bool,
    timeout: int | None,
    output: str,
) -> None:
    """Release new images or a new size, batch by batch."""
    if bool(images) == (replicas is not None):
        raise click.UsageError("Give either --image CONTAINER=IMAGE or --replicas N.")
    if "" in dict(images) or len(dict(images)) < len(images):
        raise click.UsageError(
            "Each --image must name a different container, as in CONTAINER=IMAGE."
        )
    options.check_waiting(wait, timeout)
    chosen, remote = options.chosen_plan(batches, plan), Remote(acts_for)
    waiter = Wait(remote, timeout, output)
    if cluster is None:
        cluster = waiter.with_retries(
            lambda: lookup.cluster_for(remote, namespace, named), RETRY_SECONDS
        )
    body: Json = {"cluster": cluster, "namespace": namespace, **named._asdict()}
    body |= {"images": dict(images), "replicas": replicas, "plan": chosen, "comment": comment}
    if dry_run:
        _preview(waiter, "releases/preview/", body)
    else:
        _start(waiter, "releases/", body, key, wait=wait)


@click.command()
@options.release_id
@click.option(
    "--before", is_flag=True, help="Release the version that the earlier release replaced."
)
@options.batches
@options.plan
@options.comment
@options.acts_for
@idempotency_key
@dry_run
@options.wait
@options.timeout
@options.output
def again(
    release_id: int,
    before: bool,
    batches: str | None,
    plan: str | None,
    comment: str,
    acts_for: str | None,
    key: str | None,
    dry_run: bool,
    wait: bool,
    timeout: int | None,
    output: str,
) -> None:
    """Release an earlier release's pod template again.

    The new release uses the earlier release's plan, unless you give --batches or --plan.
    """
    options.check_waiting(wait, timeout)
    chosen = None if batches is None and plan is None else options.chosen_plan(batches, plan)
    waiter = Wait(Remote(acts_for), timeout, output)
    body: Json = {"plan": chosen, "comment": comment} | ({"before": True} if before else {})
    if dry_run:
        _preview(waiter, f"releases/{release_id}/again/preview/", body)
    else:
        _start(waiter, f"releases/{release_id}/again/", body, key, wait=wait)


def _preview(waiter: Wait, path: str, body: Json) -> None:
    (print_json if waiter.as_json else display.print_preview)(waiter.remote.post(path, **body))


def _start(waiter: Wait, path: str, body: Json, key: str | None, *, wait: bool) -> None:
    remote, key = waiter.remote, key or str(uuid4())
    try:
        release = waiter.with_retries(lambda: remote.post_once(path, key, body), RETRY_SECONDS)
    except (Failed, KeyboardInterrupt):
        if remote.in_doubt:
            say(
                "The release may have started. To find out safely, repeat the command with "
                f"--idempotency-key {key}",
                err=True,
            )
        raise
    if remote.replayed:
        say(f"Release {release['id']} had already been started with this key", err=True)
    if wait:
        # Printed now, so that the ID is known even if the server never answers again.
        waiter.progress.report("release", display.headline(release))
        waiter.until_ended(release["id"])
        return
    (print_json if waiter.as_json else display.print_release)(release)
    # A job that is run again must not pass on a release that was undone in between.
    if release["state"] in _UNDONE:
        raise Failed(f"Release {release['id']} is {release['state']}. To try again, use a new key")
