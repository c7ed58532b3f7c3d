"""`rolloutweb audit`."""

from typing import BinaryIO

import click

from rolloutweb.cli.server import installation


@click.group()
def audit() -> None:
    """Check the audit history, on the server."""


@audit.command()
def head() -> None:
    """Print the current end of each chain. Store the output elsewhere, for `verify --head`."""
    with installation():
        from dashboard.services.audit import verification

        click.echo(verification.export_heads())


@audit.command()
@click.option(
    "--head",
    "file",
    type=click.File("rb"),
    metavar="FILE",
    help="Earlier output of `audit head`. Every row up to that point must still exist.",
)
def verify(file: BinaryIO | None) -> None:
    """Check that no audit row was edited, removed or moved."""
    with installation():
        from dashboard.services.audit import verification

        result = verification.verify(verification.read_heads(file.read()) if file else None)
    for fault in result.faults:
        click.echo(fault)
    if result.faults:
        raise click.ClickException("The audit history is not intact.")
    click.echo(f"The audit history is intact. Rows: {result.rows}, chains: {result.chains}.")
