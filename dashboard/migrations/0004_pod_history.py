from django.db import migrations, models

import dashboard.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0003_release_safety"),
    ]

    operations = [
        migrations.AddField(
            model_name="release",
            name="asked",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="release",
            name="losses",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="release",
            name="pinned",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="release",
            name="pod_history",
            field=dashboard.models.fields.VersionedJSONField(default=dict),
        ),
        migrations.AddField(
            model_name="release",
            name="recovered_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="release",
            name="rescaled",
            field=models.BooleanField(default=False),
        ),
    ]
