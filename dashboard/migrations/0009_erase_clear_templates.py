from typing import Any

from django.db import migrations

from dashboard.models import scrubbing


def erase(apps: Any, schema_editor: Any) -> None:
    # A restore migrates inside its transaction, and erases afterwards.
    if not schema_editor.connection.in_atomic_block:
        scrubbing.erase_old_rows(schema_editor.connection)


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("dashboard", "0008_sealed_templates"),
    ]

    operations = [
        migrations.RunPython(erase, migrations.RunPython.noop),
    ]
