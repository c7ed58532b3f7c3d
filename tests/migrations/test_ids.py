"""An upgrade gives out no id again. Pods and links still bear those of releases that were lost."""

import sqlite3
from contextlib import closing

import pytest

from tests.support import earlier
from tests.support.server import Installation


@pytest.mark.processes
def test_an_upgrade_on_sqlite_keeps_the_gap_that_a_restore_left(tmp_path):
    old = earlier.installation_at("3351959", tmp_path / "code", tmp_path / "data")
    assert old.run("run", "migrate").returncode == 0
    [path] = old.directory.glob("*.sqlite3")
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("DELETE FROM sqlite_sequence WHERE name = 'dashboard_release'")
        database.execute("INSERT INTO sqlite_sequence VALUES ('dashboard_release', 1047)")

    assert Installation(old.directory).run("run", "migrate").returncode == 0

    with closing(sqlite3.connect(path)) as database:
        last = database.execute("SELECT seq FROM sqlite_sequence WHERE name = 'dashboard_release'")
        assert last.fetchall() == [(1047,)]
