"""A database keeps the earlier content of a row in its files, until that space is used again."""

from django.db.backends.base.base import BaseDatabaseWrapper

_WITH_TEMPLATES = "dashboard_release, dashboard_claim, dashboard_workload"


def erase_old_rows(connection: BaseDatabaseWrapper) -> None:
    """Write the files anew, without what pod templates said before they were encrypted.

    No database can do this inside a transaction.
    """
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # The planner's statistics keep sample values too.
            cursor.execute(f"VACUUM (FULL, ANALYZE) {_WITH_TEMPLATES}")
        else:
            cursor.execute("VACUUM")
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
