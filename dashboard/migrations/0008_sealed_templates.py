from typing import Any

from django.db import migrations

import dashboard.models.fields

COLUMNS = {"Release": ["template", "previous"], "Claim": ["stable"], "Workload": ["fence"]}


def encrypt(apps: Any, schema_editor: Any) -> None:
    """The new field reads plain values too, and encrypts whatever it writes."""
    for model, columns in COLUMNS.items():
        rows, last = apps.get_model("dashboard", model).objects.order_by("pk"), 0
        while chunk := list(rows.filter(pk__gt=last).values("pk", *columns)[:200]):
            for values in chunk:
                last = values.pop("pk")
                if any(values.values()):
                    rows.filter(pk=last).update(**values)


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0007_checks_keep_measuring"),
    ]

    operations = [
        migrations.AlterField(
            model_name="claim",
            name="stable",
            field=dashboard.models.fields.SealedJSONField(),
        ),
        migrations.AlterField(
            model_name="release",
            name="previous",
            field=dashboard.models.fields.SealedJSONField(default=dict),
        ),
        migrations.AlterField(
            model_name="release",
            name="template",
            field=dashboard.models.fields.SealedJSONField(default=dict),
        ),
        migrations.AlterField(
            model_name="workload",
            name="fence",
            field=dashboard.models.fields.SealedJSONField(default=list),
        ),
        migrations.RunPython(encrypt),
    ]
