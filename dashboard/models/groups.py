"""Groups: releases that pass their gates together and roll back together."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from dashboard.models.teams import Team


class Group(models.Model):
    """Its state is not stored. `services.groups.summaries` derives it from the releases."""

    team = models.ForeignKey(Team, models.PROTECT, related_name="release_groups")
    name = models.SlugField(max_length=63, db_index=False)
    started_by = models.CharField(max_length=150, blank=True)  # blank if holds formed it
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    # Changes that holds of this name catch join the group, until its outcome is decided.
    joinable = models.BooleanField(default=False)
    # Holds of one name form a group for each pipeline stage, as stages cannot move in step.
    stage = models.CharField(max_length=100, blank=True)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["team", "name", "stage"], condition=Q(joinable=True), name="one_to_join"
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def open(self) -> bool:
        return self.ended_at is None
