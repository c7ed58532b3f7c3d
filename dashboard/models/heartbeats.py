"""Heartbeats, which show whether the background processes work."""

from django.db import models


class Heartbeat(models.Model):
    """When any process of one kind was last seen to work."""

    class Process(models.TextChoices):
        WORKER = "worker"
        OUTBOUND = "outbound"
        WATCHER = "watcher"

    process = models.CharField(max_length=16, choices=Process, primary_key=True)
    at = models.DateTimeField()

    def __str__(self) -> str:
        return self.process
