"""An earlier commit's Rolloutweb, out of this clone's history, on today's libraries."""

import io
import subprocess
import tarfile

import pytest

from tests.support.schema import ROOT
from tests.support.server import Installation

PACKAGES = ("dashboard", "rolloutweb")


def installation_at(commit, code, directory, **env):
    """Unpacks the commit into `code`. Its commands run on the data in `directory`."""
    git = ["git", "-C", ROOT]
    if subprocess.run([*git, "cat-file", "-e", commit], capture_output=True).returncode:
        pytest.skip(f"This clone has no commit {commit}. Run `git fetch --unshallow`.")
    archive = subprocess.check_output([*git, "archive", commit, *PACKAGES])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(code, filter="data")

    # Otherwise `python -m` would look in the working directory first, which has today's code.
    installation = Installation(directory, PYTHONPATH=str(code), PYTHONSAFEPATH="1", **env)
    imported = installation.python(
        "import dashboard, rolloutweb; print(*dashboard.__path__, *rolloutweb.__path__, sep='\\n')"
    )
    assert imported.splitlines() == [str(code / package) for package in PACKAGES]
    return installation
