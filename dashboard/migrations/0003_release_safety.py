"""Format 2: a digest also covers empty fields that count, and leftover pods have a version."""

from typing import Any

from django.db import migrations, models

import dashboard.models.fields
from dashboard.kube import templates

FORMAT_1_LENGTH = 32


def extend_digests(apps: Any, schema_editor: Any) -> None:
    """A digest of format 1 is the start of today's, so a stored template gives the rest."""
    Release, Claim = (apps.get_model("dashboard", name) for name in ("Release", "Claim"))
    for release in Release.objects.exclude(digest="").iterator():
        new, stable = map(templates.digest, (release.template, release.previous))
        # One that was started here was built on its base, so it has the same empty fields.
        built_on = release.base_digest + new[FORMAT_1_LENGTH:]
        known = [stable, new, *_released(Release, release)]
        claimed = Claim.objects.filter(workload_uid=release.workload_uid, ended_at=None).exists()
        base = _extended(release.base_digest, known if claimed else [built_on])
        if (new, base) != (release.digest, release.base_digest):
            Release.objects.filter(pk=release.pk).update(digest=new, base_digest=base)
            release.approvals.filter(digest=release.digest).update(digest=new)
    for claim in Claim.objects.filter(ended_at=None):
        claim.rejected = _extended(claim.rejected, _released(Release, claim))
        # Which versions they run was not recorded. The first pass finds out.
        claim.leftovers = {"unknown": claim.leftover} if claim.leftover else {}
        claim.save(update_fields=["rejected", "leftovers"])
        writes = apps.get_model("dashboard", "TemplateWrite").objects.filter(pk=claim.workload_uid)
        writes.update(stable=templates.digest(claim.stable))
    apps.get_model("dashboard", "TemplateChange").objects.update(exact=False)
    if schema_editor.connection.vendor == "postgresql":
        # It would not alter a table whose changed rows still wait for their checks.
        schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")


def _released(releases: Any, row: Any) -> list[str]:
    """The digests of the workload's last releases, latest first."""
    found = releases.objects.filter(workload_uid=row.workload_uid).exclude(digest="")
    return [*map(templates.digest, found.order_by("-id").values_list("template", flat=True)[:3])]


def _extended(digest: str, known: list[str]) -> str:
    return next((each for each in known if each[:FORMAT_1_LENGTH] == digest), digest)


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0002_append_only_audit"),
    ]

    operations = [
        migrations.AddField(
            model_name="claim",
            name="unprotected",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="claim",
            name="aliases",
            field=dashboard.models.fields.VersionedJSONField(default=dict),
        ),
        migrations.AddField(
            model_name="claim",
            name="leftovers",
            field=dashboard.models.fields.VersionedJSONField(default=dict),
        ),
        migrations.AddField(
            model_name="claim",
            name="next_plan",
            field=dashboard.models.fields.VersionedJSONField(default=dict),
        ),
        migrations.AddField(
            model_name="claim",
            name="yielded",
            field=dashboard.models.fields.VersionedJSONField(default=list),
        ),
        migrations.AddField(
            model_name="release",
            name="forced",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="release",
            name="surge",
            field=dashboard.models.fields.VersionedJSONField(default=dict),
        ),
        migrations.AddField(
            model_name="templatechange",
            name="exact",
            field=models.BooleanField(default=True),
        ),
        migrations.RunPython(extend_digests),
        migrations.RemoveField(model_name="claim", name="leftover"),
    ]
