"""Fingerprints of the keys that this database has been used with."""

from django.db import models


class KnownKey(models.Model):
    """A key that has been used with this database.

    It lets a process notice that it has wrong keys.
    """

    ring = models.CharField(max_length=16)
    key_id = models.CharField(max_length=32)
    fingerprint = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["ring", "key_id"], name="known_key")]

    def __str__(self) -> str:
        return f"{self.ring} key {self.key_id}"
