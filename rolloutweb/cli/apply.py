"""`rolloutweb apply`."""

from typing import BinaryIO

import click

from rolloutweb.cli.server import installation
from rolloutweb.cli.terminal import Failed


@click.command()
@click.option(
    "-f", "--file", type=click.File("rb"), required=True, help="Use - for standard input."
)
@click.option("--dry-run", is_flag=True, help="Check everything and say what would change.")
def apply(file: BinaryIO, dry_run: bool) -> None:
    """Set up teams, environments, holds, pipelines and more from one YAML file.

    Either all the changes are made, or none. Anything that is not in the file is kept.
    """
    with installation():
        from dashboard.kube.protection import UNPROTECTED
        from dashboard.plans.file_reader import MAX_BYTES
        from dashboard.services.common import access
        from dashboard.services.installation import config_apply

        applied = config_apply.apply(access.CONSOLE, file.read(MAX_BYTES + 1), dry_run=dry_run)
    for change in applied.changes:
        click.echo(change)
    count = f"{len(applied.changes)} change{'s' * (len(applied.changes) != 1)}"
    if not applied.changes:
        click.echo("Nothing to change.")
    else:
        click.echo(f"Would make {count}. Nothing was changed." if dry_run else f"Made {count}.")
    for warning in applied.warnings:
        click.echo(f"Warning: {warning.text}", err=True)
    if applied.late:
        click.echo(
            f"Warning: workloads not held yet: {applied.late}. A running server holds each "
            "workload when its current rollout has finished. Check with `rolloutweb hold list`.",
            err=True,
        )
    if any(warning.code == UNPROTECTED for warning in applied.warnings):
        raise Failed(
            "A workload is not protected. The warnings above say which one, and what to do"
        )
