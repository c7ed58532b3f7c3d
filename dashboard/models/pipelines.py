"""Pipelines: a team's environments in ordered stages, which a version passes one after another."""

from django.db import models
from django.utils import timezone

from dashboard.models.clusters import Environment
from dashboard.models.releases import Release
from dashboard.models.scheduled import Scheduled
from dashboard.models.teams import Team


class Pipeline(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="pipelines")
    name = models.SlugField(max_length=63, db_index=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["team", "name"], name="pipeline_name")]

    def __str__(self) -> str:
        return self.name


class Stage(models.Model):
    pipeline = models.ForeignKey(Pipeline, models.CASCADE, related_name="stages")
    position = models.PositiveIntegerField()  # from 0
    environments = models.ManyToManyField(Environment, related_name="stages")
    # Seconds for which a version must have run here, before the next stage may have it.
    soak = models.PositiveIntegerField(default=0)
    auto_forward = models.BooleanField(default=False)  # a success here starts the next stage

    class Meta:
        ordering = ["position"]
        constraints = [
            models.UniqueConstraint(fields=["pipeline", "position"], name="stage_position")
        ]

    def __str__(self) -> str:
        return f"Stage {self.position + 1} of {self.pipeline}"


class Forwarding(Scheduled):
    """A release that has succeeded, and that a worker must send to the next stage."""

    release = models.OneToOneField(Release, models.CASCADE, related_name="forwarding")
    attempts = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)  # why the last attempt started nothing

    def __str__(self) -> str:
        return f"Forwarding of release {self.release_id}"
