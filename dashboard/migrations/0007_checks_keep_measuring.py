from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0006_twin_connections"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="checkrun",
            name="due_while_running",
        ),
        migrations.AddField(
            model_name="checkendpoint",
            name="test_state",
            field=models.CharField(blank=True, max_length=16),
        ),
        migrations.AddField(
            model_name="checkendpoint",
            name="test_text",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="checkendpoint",
            name="tested_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="checkrun",
            name="good_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddConstraint(
            model_name="checkrun",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("due_at", None), ("state__in", ["running", "passed"]), _connector="OR"
                ),
                name="due_while_measuring",
            ),
        ),
    ]
