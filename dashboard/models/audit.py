"""The audit history: one hash chain for each team, and one for the installation."""

from django.db import models
from django.db.models import Value
from django.db.models.functions import StrIndex, Substr

from dashboard.models.fields import VersionedJSONField


class AuditEvent(models.Model):
    """One link of a team's chain. It copies names, so it outlives what it describes.

    Triggers refuse to change or remove a row: see the migration `append_only_audit`.
    """

    INSTALLATION = 0  # the chain for what belongs to no team

    chain = models.PositiveBigIntegerField()  # a team's id
    seq = models.PositiveBigIntegerField()
    at = models.DateTimeField()
    team = models.CharField(max_length=63, blank=True)
    actor = models.CharField(max_length=150)
    source = models.CharField(max_length=200, blank=True)  # how and from where the actor came
    action = models.CharField(max_length=40)
    cluster = models.CharField(max_length=63, blank=True)
    workload = models.CharField(max_length=400, blank=True)
    workload_name = models.GeneratedField(
        expression=Substr("workload", StrIndex("workload", Value("/")) + 1),
        output_field=models.CharField(max_length=400),
        db_persist=True,
    )
    release = models.PositiveBigIntegerField(null=True)
    batch = models.PositiveIntegerField(null=True)
    summary = models.TextField()  # what happened, in our words
    comment = models.TextField(blank=True)  # in the actor's words
    data = VersionedJSONField(default=dict)

    encoding = models.PositiveSmallIntegerField()
    key_id = models.CharField(max_length=32)
    digest = models.CharField(max_length=64)

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["chain", "seq"], name="audit_order")]
        indexes = [
            models.Index(fields=["chain", *narrowed, "at", "id"])
            for narrowed in (
                [],
                ["actor"],
                ["action"],
                ["actor", "action"],
                ["workload_name"],
                ["cluster"],
            )
        ] + [models.Index(fields=["release", "chain", "at", "id"])]

    def __str__(self) -> str:
        return f"{self.actor}: {self.summary}"


class AuditHead(models.Model):
    """The end of a chain. Writers queue on this row."""

    chain = models.PositiveBigIntegerField(primary_key=True)
    seq = models.PositiveBigIntegerField(default=0)
    digest = models.CharField(max_length=64, blank=True)

    def __str__(self) -> str:
        return f"Chain {self.chain} at {self.seq}"
