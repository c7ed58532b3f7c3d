"""`rolloutweb backup`."""

import sys
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import click

from rolloutweb import keyrings
from rolloutweb.backups import BackupError
from rolloutweb.cli.server import BadInput, explained


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@click.option("--without-keys", is_flag=True, help="Leave keys.json out, to keep it elsewhere.")
def backup(file: Path, without_keys: bool) -> None:
    """Write the database to FILE, or with - to standard output. The server may be running."""
    from django.conf import settings
    from django.db import Error

    from rolloutweb.serving.startup import set_up

    piped, stdout = str(file) == "-", sys.stdout.buffer
    if piped and stdout.isatty():
        raise BadInput("A backup is not text. Redirect it, or name a file.")
    if not piped and not file.parent.is_dir():
        raise BadInput(f"There is no directory {file.parent}.")
    if not piped and file.exists() and not _replaceable(file):
        raise BadInput(f"{file} exists and is not a backup. Choose another name.")
    with explained():
        # No migration runs first, so that a new version can back up the old version's data.
        set_up()
        from rolloutweb.backups import archive

        left_out = without_keys or keyrings.from_outside()
        keys = None if left_out else settings.KEYS
        try:
            manifest = archive.write(stdout, keys) if piped else archive.save(file, keys)
        except BackupError as error:
            raise click.ClickException(str(error)) from error
        except (Error, OSError) as error:
            raise click.ClickException(f"No backup was made: {error}") from error
    rows = sum(manifest.rows.values())
    click.echo(f"Backed up {rows} rows to {'standard output' if piped else file}.", err=piped)
    click.echo(
        "The backup contains the keys. Anyone who can read it gets your cluster credentials and "
        "the environment variables of your releases."
        if manifest.has_keys
        else "The backup does not contain the keys. Keep them too, because a restore needs them.",
        err=piped,
    )


def _replaceable(file: Path) -> bool:
    if not file.is_file():
        return False
    try:
        with ZipFile(file) as earlier:
            return "dashboard_auditevent.jsonl" in earlier.namelist()
    except (BadZipFile, OSError):
        return file.stat().st_size == 0
