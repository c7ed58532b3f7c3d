"""Freezes and emergencies."""

from datetime import datetime
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import models
from django.utils import timezone

from dashboard.engine.windows import Span, Weekly, format_minute
from dashboard.models.clusters import Environment
from dashboard.models.fields import VersionedJSONField
from dashboard.models.releases import Release
from dashboard.models.teams import Team


class FreezeKind(models.TextChoices):
    ONCE = "once"
    WEEKLY = "weekly"
    STOP = "stop"  # everything, from now until lifted


class Freeze(models.Model):
    """A time in which none of a team's releases, or none in one environment, moves forward."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="freezes")
    environment = models.ForeignKey(Environment, models.CASCADE, null=True, related_name="freezes")
    kind = models.CharField(max_length=16, choices=FreezeKind)
    reason = models.TextField()
    zone = models.CharField(max_length=64, default="UTC")
    starts_at = models.DateTimeField(default=timezone.now)
    ends_at = models.DateTimeField(null=True)
    start_minute = models.PositiveIntegerField(default=0)  # of the week, for a weekly one
    end_minute = models.PositiveIntegerField(default=0)
    created_by = models.CharField(max_length=150)
    lifted_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        if self.kind == FreezeKind.WEEKLY:
            days = f"{format_minute(self.start_minute)} to {format_minute(self.end_minute)}"
            return f"every {days}, {self.zone}"
        if self.ends_at is None:
            return "until lifted"
        start, end = (at.astimezone(ZoneInfo(self.zone)) for at in (self.starts_at, self.ends_at))
        return f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M}, {self.zone}"

    def span(self, now: datetime) -> Span:
        if self.kind == FreezeKind.WEEKLY:
            return Weekly(self.start_minute, self.end_minute, self.zone).span(now)
        return Span(self.starts_at, self.ends_at)

    def in_force(self, now: datetime) -> bool:
        return self.span(now).covers(now)


class EmergencyKind(models.TextChoices):
    REVERT = "revert"  # back to the previous version, skipping gates, policy and freezes
    OVERRIDE = "override"  # forward, skipping gates, policy and freezes
    FREEZE = "freeze"  # skips only freezes


class Emergency(models.Model):
    """A revert or override of one release. It stays flagged until someone else has reviewed it."""

    release = models.ForeignKey(Release, models.CASCADE, related_name="emergencies")
    kind = models.CharField(max_length=16, choices=EmergencyKind)
    reason = models.TextField()
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True)
    name = models.CharField(max_length=150)
    # Includes the people behind a CI account; none of them may review.
    authors = VersionedJSONField(default=list)
    at = models.DateTimeField(default=timezone.now)
    reviewed_by = models.CharField(max_length=150, blank=True)
    reviewed_at = models.DateTimeField(null=True, db_index=True)
    review = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]
        verbose_name_plural = "emergencies"

    def __str__(self) -> str:
        return f"Emergency {self.kind} of release {self.release_id} by {self.name}"

    @property
    def action_text(self) -> str:
        return {
            EmergencyKind.REVERT: "began a revert without gates",
            EmergencyKind.OVERRIDE: "overrode the gates, the checks and the policy",
            EmergencyKind.FREEZE: "overrode a freeze",
        }[EmergencyKind(self.kind)]
