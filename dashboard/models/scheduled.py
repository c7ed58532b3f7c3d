from django.db import models


class Scheduled(models.Model):
    """A row that workers work on when it is due. `services.scheduling.schedule` has the rules."""

    due_at = models.DateTimeField(null=True, db_index=True)  # null if there is nothing to do
    queued_at = models.DateTimeField(null=True)  # when a task was sent that no worker has taken yet
    lease = models.UUIDField(null=True)  # a new key each time that a worker takes the row
    leased_until = models.DateTimeField(null=True, db_index=True)

    class Meta:
        abstract = True
