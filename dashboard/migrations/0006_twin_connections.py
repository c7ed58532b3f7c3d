from typing import Any

from django.db import migrations, models


def rank_by_age(apps: Any, schema_editor: Any) -> None:
    apps.get_model("dashboard", "Namespace").objects.update(rank=models.F("pk"))


class Migration(migrations.Migration):
    dependencies = [("dashboard", "0005_what_runs")]

    operations = [
        migrations.AddField("cluster", "site", models.UUIDField(null=True)),
        migrations.AddField("namespace", "rank", models.PositiveBigIntegerField(default=0)),
        migrations.RunPython(rank_by_age, migrations.RunPython.noop),
    ]
