"""Write a backup file, or open one and verify its checksums."""

import json
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from django.db import connection, transaction
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from dashboard.models import KnownKey
from dashboard.services.installation.keys import Rings, mismatches
from rolloutweb import keyrings
from rolloutweb.backups import BackupError, Unusable, tables
from rolloutweb.serving.startup import unknown_migrations

FORMAT = 1
MANIFEST = "manifest.json"
DAMAGE_ERRORS = (
    BadZipFile,
    zlib.error,
    EOFError,
    ValueError,
    KeyError,
    TypeError,
    RuntimeError,
    OSError,
)


@dataclass(frozen=True)
class Manifest:
    version: int
    program: str
    taken_at: str
    migrations: tables.Migrations
    rows: dict[str, int]  # by table
    last_ids: dict[str, int]
    has_keys: bool

    @property
    def moment(self) -> datetime:
        return datetime.fromisoformat(self.taken_at)


@dataclass(frozen=True)
class Backup:
    file: ZipFile
    manifest: Manifest
    keys: keyrings.Keys | None

    def lines(self, table: str) -> IO[bytes]:
        return self.file.open(f"{table}.jsonl")


def save(path: Path, keys: Rings | None) -> Manifest:
    """Write the file atomically. Only its owner can read it, also while it is being written."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".rolloutweb-") as scratch:
        draft = Path(scratch) / "backup"
        draft.touch(mode=0o600)
        with draft.open("wb") as output:
            manifest = write(output, keys)
            output.flush()
            os.fsync(output.fileno())
        os.replace(draft, path)
    return manifest


def write(output: IO[bytes], keys: Rings | None) -> Manifest:
    with _snapshot(), ZipFile(output, "w", ZIP_DEFLATED) as file:
        taken_at = timezone.now().isoformat()
        migrations = sorted(MigrationRecorder(connection).applied_migrations())
        if not migrations:
            name = connection.settings_dict["NAME"]
            raise BackupError(f"The database {name} is empty, so there is nothing to back up.")
        if unknown := unknown_migrations(migrations):
            raise BackupError(
                f"The database has the unknown migration {unknown[-1]}. Make the backup with the "
                "newer Rolloutweb."
            )
        migrations = tables.known_migrations(migrations)
        rows, last_ids = {}, {}
        for name, table in tables.models_at(migrations).items():
            with file.open(f"{name}.jsonl", "w", force_zip64=True) as member:
                rows[name] = sum(bool(member.write(line)) for line in tables.lines(table)) - 1
            last_ids[name] = tables.last_id(table)
        manifest = Manifest(
            FORMAT, version("rolloutweb"), taken_at, migrations, rows, last_ids, keys is not None
        )
        if keys:
            if KnownKey._meta.db_table in rows and (faults := mismatches(keys)):
                raise BackupError(
                    f"No backup was made, because these keys could not restore it: "
                    f"{'; '.join(faults)}. Check ROLLOUTWEB_DATA_DIR, or add --without-keys."
                )
            # Read after the rows, so that every row has its key even after a rotation meanwhile.
            rings = {name: dict(ring) for name, ring in keys.items()}
            file.writestr(keyrings.FILE, keyrings.encode(rings))
        file.writestr(MANIFEST, json.dumps(asdict(manifest), indent=2))
    return manifest


def read(source: IO[bytes]) -> Backup:
    try:
        file = ZipFile(source)
        if broken := file.testzip():
            raise BadZipFile(f"{broken} fails its checksum")
        stored = json.loads(file.read(MANIFEST))
        migrations = [(app, name) for app, name in stored["migrations"]]
        if stored["version"] != FORMAT or tables.known_migrations(migrations) != migrations:
            raise Unusable(
                f"It was made by a newer Rolloutweb ({stored['program']}) than this one "
                f"({version('rolloutweb')}). Upgrade first."
            )
        manifest = Manifest(**stored | {"migrations": migrations})
        keys = keyrings.decode(file.read(keyrings.FILE)) if manifest.has_keys else None
    except DAMAGE_ERRORS as error:
        raise Unusable(f"It is damaged, or is not a Rolloutweb backup: {error}.") from error
    return Backup(file, manifest, keys)


@contextmanager
def _snapshot() -> Iterator[None]:
    """A consistent view of all tables that does not block writers."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with transaction.atomic():
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
                tables.disable_idle_timeout()
                yield
        else:
            # The settings make `atomic` take the write lock.
            cursor.execute("BEGIN DEFERRED")
            try:
                yield
            finally:
                cursor.execute("ROLLBACK")
