from django.db import models
from django.utils import timezone


class FollowUp(models.Model):
    """A release has changed in a way that other releases depend on, and they have yet to learn it.

    The row is written with the change, so a process that dies after its commit loses nothing.
    """

    release = models.PositiveBigIntegerField()
    downstream = models.BooleanField(default=False)  # later stages too, not only its group
    at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Follow-up of release {self.release}"
