from typing import Any

from django.db import migrations, models

import dashboard.models.fields
from dashboard.engine.policy import Policy
from dashboard.engine.status import steps_ahead
from dashboard.engine.values import Intent
from dashboard.kube import templates
from dashboard.plans.parse import parse_plan


def copy_images(apps: Any, schema_editor: Any) -> None:
    releases = apps.get_model("dashboard", "Release").objects
    for release in releases.only("template", "previous").iterator(chunk_size=200):
        releases.filter(pk=release.pk).update(
            images=templates.images(release.template),
            previous_images=templates.images(release.previous),
        )


def restore_skipped_gates(apps: Any, schema_editor: Any) -> None:
    """A gate that a promotion or an emergency skipped was stored as no gate."""
    releases = apps.get_model("dashboard", "Release").objects.filter(promoted=True)
    for release in releases.defer("template", "previous").iterator(chunk_size=200):
        declared = release.emergencies.exclude(kind="freeze").order_by("id").last()
        votes = list(release.approvals.filter(opening=0, void=False).order_by("id"))
        policy = Policy(**{key: value for key, value in release.policy.items() if key != "checks"})
        plan = policy.over(parse_plan(release.plan))
        intent = Intent(plan, policy=policy, author_known=release.author_known)
        skippers = [(declared.at, f"an emergency by {declared.name}")] if declared else []
        if votes:
            skippers.append((votes[-1].at, f"a promotion by {' and '.join(v.name for v in votes)}"))
        gates = {step.number: step.gate for step in steps_ahead(intent, release.total)}
        for batch in release.batches.filter(approvals_needed=0, wait=0).exclude(state="skipped"):
            earlier = [who for at, who in skippers if at <= (batch.opened_at or at)]
            if earlier and (gate := gates.get(batch.number)) and not gate.auto:
                batch.approvals_needed, batch.wait = gate.approvals, gate.wait
                batch.skipped_by = earlier[0]
                batch.save(update_fields=["approvals_needed", "wait", "skipped_by"])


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
        migrations.RunPython(restore_skipped_gates, migrations.RunPython.noop),
    ]
