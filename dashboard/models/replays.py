"""Idempotency keys, which make it safe to repeat a request that starts a release."""

from django.conf import settings
from django.db import models

from dashboard.models.releases import Release


class Replay(models.Model):
    """The idempotency key that a release was started with. It lasts as long as the release."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    key = models.CharField(max_length=255)
    digest = models.CharField(max_length=64)  # of the request
    release = models.OneToOneField(Release, models.CASCADE, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="one_use_per_key")]

    def __str__(self) -> str:
        return self.key
