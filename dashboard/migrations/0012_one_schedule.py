"""Give check runs and messages the schedule columns that workloads have.

Due times and leases stay. A check that was queued is queued once more, which is harmless. A message
that was queued counts as leased for the same few seconds, and is then queued again.
"""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0011_rolling_back"),
    ]

    operations = [
        migrations.RemoveField("checkrun", "attempts"),
        migrations.RemoveField("checkrun", "queued_until"),
        migrations.AddField("checkrun", "queued_at", models.DateTimeField(null=True)),
        migrations.AddField("checkrun", "lease", models.UUIDField(null=True)),
        migrations.AlterField(
            "checkrun", "leased_until", models.DateTimeField(db_index=True, null=True)
        ),
        migrations.RenameField("delivery", "busy_until", "leased_until"),
        migrations.AddField("delivery", "queued_at", models.DateTimeField(null=True)),
        migrations.AddField("delivery", "lease", models.UUIDField(null=True)),
    ]
