from typing import Any

from django.db import migrations, models

import dashboard.models.fields
from dashboard.kube import templates


def copy_images(apps: Any, schema_editor: Any) -> None:
    releases = apps.get_model("dashboard", "Release").objects
    for release in releases.only("template", "previous").iterator(chunk_size=200):
        releases.filter(pk=release.pk).update(
            images=templates.images(release.template),
            previous_images=templates.images(release.previous),
        )


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0004_pod_history"),
    ]

    operations = [
        migrations.AddField(
            model_name="batch",
            name="skipped_by",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="release",
            name="images",
            field=dashboard.models.fields.VersionedJSONField(default=dict),
        ),
        migrations.AddField(
            model_name="release",
            name="previous_images",
            field=dashboard.models.fields.VersionedJSONField(default=dict),
        ),
        migrations.AddField(
            model_name="workload",
            name="running",
            field=dashboard.models.fields.VersionedJSONField(default=list),
        ),
        migrations.RunPython(copy_images, migrations.RunPython.noop),
    ]
