"""Erase old row contents, which a database keeps in its files until the space is reused."""

from django.db.backends.base.base import BaseDatabaseWrapper

_WITH_TEMPLATES = "dashboard_release, dashboard_claim, dashboard_workload"


def erase_old_rows(connection: BaseDatabaseWrapper) -> None:
    """Rewrite the database's files, to remove pod templates from before they were encrypted.

    No database can do this inside a transaction.
    """
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # The planner's statistics keep sample values too.
            cursor.execute(f"VACUUM (FULL, ANALYZE) {_WITH_TEMPLATES}")
        else:
            cursor.execute("VACUUM")
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
