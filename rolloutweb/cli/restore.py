"""`rolloutweb restore`."""

import shutil
import tempfile
from contextlib import ExitStack
from typing import IO

import click

from rolloutweb.backups import BackupError, Unusable
from rolloutweb.cli.server import BadInput, explained


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--replace", is_flag=True, help="Discard the data that the database has now.")
def restore(file: IO[bytes], replace: bool) -> None:
    """Restore the database from FILE, or with - from standard input. Stop the server first."""
    from rolloutweb.serving.startup import set_up

    with explained(), ExitStack() as stack:
        set_up()
        from rolloutweb.backups import archive, restoring

        source = file
        if not file.seekable():
            source = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, source)
        try:
            backup = archive.read(source)
            workloads = restoring.restore(backup, replace=replace)
        except Unusable as error:
            raise BadInput(f"Cannot restore this file. {error} Nothing was changed.") from error
        except BackupError as error:
            raise click.ClickException(f"{error} Nothing was changed.") from error
    click.echo(f"Restored the backup of {backup.manifest.moment:%Y-%m-%d %H:%M:%S} UTC.")
    click.echo(
        f"Workloads with a release or a hold: {workloads}. When the server starts, it compares "
        "each with its cluster. A release halts if the cluster does not match it."
    )
    click.echo(
        "Tokens, roles and freezes are as they were at the time of the backup. Revoke again "
        "anything that you revoked after it."
    )
