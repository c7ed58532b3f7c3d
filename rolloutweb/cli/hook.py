"""`rolloutweb hook`: do by hand what a lifecycle hook's handler does."""

import click

from rolloutweb.cli import options
from rolloutweb.cli.display import confirm
from rolloutweb.cli.remote import Remote


@click.group()
def hook() -> None:
    """Release or re-arm a pod's lifecycle hook. `release status` lists the pods that wait."""


@hook.command()
@options.release_id
@click.argument("pod")
@options.comment
@options.output
def release(release_id: int, pod: str, comment: str, output: str) -> None:
    """Remove the hook's markers from the pod, so that it stops waiting for the handler."""
    answer = Remote().post(f"releases/{release_id}/release-hook/", pod=pod, comment=comment)
    confirm(f"Released the hook of {pod} in", answer, output)


@hook.command()
@options.release_id
@click.argument("pod")
@options.comment
@options.output
def rearm(release_id: int, pod: str, comment: str, output: str) -> None:
    """Add the hook's markers to the pod."""
    answer = Remote().post(f"releases/{release_id}/rearm-hook/", pod=pod, comment=comment)
    confirm(f"Re-armed the hook of {pod} in", answer, output)
