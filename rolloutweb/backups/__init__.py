"""Backups: a ZIP of every table as JSON lines, the same for SQLite and PostgreSQL.

A backup names the migrations that its rows follow. A restore builds that schema, loads the rows
and runs the remaining migrations, so a later version can restore it.
"""


class BackupError(Exception):
    """The message says why, and what to do."""


class Unusable(BackupError):
    """The file is damaged, is not a backup, or comes from a newer version."""
