from typing import Any

from django.db import migrations, models


def mark_votes(apps: Any, schema_editor: Any) -> None:
    votes = apps.get_model("dashboard", "Approval").objects.filter(opening=0, void=False)
    votes.filter(release__promoted=True, release__emergency="").update(promoted=True)


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0009_erase_clear_templates"),
    ]

    operations = [
        migrations.AddField(
            model_name="approval",
            name="promoted",
            field=models.BooleanField(default=False),
        ),
        migrations.RunPython(mark_votes, migrations.RunPython.noop),
    ]
