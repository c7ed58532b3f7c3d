"""An empty, migrated SQLite database to copy, since migrating takes longer than most tests."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from django.conf import settings
from filelock import FileLock

ROOT = Path(__file__).parents[2]
NAME = "rolloutweb.sqlite3"
_MIGRATE = "from rolloutweb.serving.startup import prepare; prepare(check_keys=False)"


def copy_to(directory, name=NAME):
    sources = [ROOT / "requirements.lock", *sorted(ROOT.glob("dashboard/migrations/*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    template = ROOT / ".pytest_cache" / "schemas" / digest
    template.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(template.parent / "lock"):
        if not template.exists():
            with tempfile.TemporaryDirectory(dir=template.parent) as draft:
                env = {"PATH": os.environ["PATH"], "ROLLOUTWEB_DATA_DIR": draft}
                subprocess.run([sys.executable, "-c", _MIGRATE], env=env, cwd=ROOT, check=True)
                Path(draft, NAME).rename(template)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    shutil.copy(template, directory / name)


@pytest.fixture(scope="session")
def django_db_keepdb(django_db_keepdb, django_db_modify_db_settings):
    """Puts a copy where Django expects the test database, so that no worker has to migrate."""
    database = settings.DATABASES["default"]
    if not database["ENGINE"].endswith("sqlite3"):
        return django_db_keepdb
    path = Path(database["TEST"]["NAME"])
    copy_to(path.parent, path.name)
    return True
