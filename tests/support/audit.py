"""Get past the triggers that keep the audit history append-only, as a database's owner can."""

from contextlib import contextmanager
from importlib import import_module

import pytest
from django.db import connection, transaction
from django.db.backends.base.operations import BaseDatabaseOperations

from dashboard.models import AuditEvent

triggers = import_module("dashboard.migrations.0002_append_only_audit")


@contextmanager
def unprotected():
    with transaction.atomic(), connection.cursor() as cursor:
        for statement in triggers.UNPROTECT[connection.vendor]:
            cursor.execute(statement)
        yield
        for statement in triggers.PROTECT[connection.vendor]:
            cursor.execute(statement)


@pytest.fixture(scope="session", autouse=True)
def flushable_audit():
    """Django empties every table after a transactional test."""
    flush = BaseDatabaseOperations.execute_sql_flush

    def flush_all(self, statements):
        with unprotected():
            flush(self, statements)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BaseDatabaseOperations, "execute_sql_flush", flush_all)
        # It would then fill in Django's own permissions, which nothing reads.
        patch.setattr(
            "django.core.management.commands.flush.emit_post_migrate_signal", lambda *_: None
        )
        yield


def refusals():
    return AuditEvent.objects.filter(action="refused").count()
