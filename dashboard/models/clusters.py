"""Clusters, and the environments that divide their namespaces among teams."""

from datetime import timedelta
from typing import TypeVar

from django.db import models
from django.utils import timezone

from dashboard.models.fields import SealedField, VersionedJSONField
from dashboard.models.teams import Team

Row = TypeVar("Row", bound=models.Model)


class NotRemoved(models.Manager[Row]):
    def get_queryset(self) -> models.QuerySet[Row]:
        return super().get_queryset().filter(removed_at=None)


class Cluster(models.Model):
    """A connection to a cluster.

    A removed cluster keeps its row, without credentials, for its releases.
    """

    STALE_AFTER = timedelta(seconds=60)

    name = models.SlugField(max_length=63, unique=True)
    server = models.CharField(max_length=500)
    credentials = SealedField()  # an encrypted kubeconfig
    simulated = models.BooleanField(default=False)  # its nodes run no real containers
    # By the watcher; it tells how old the data on pages is.
    contacted_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)
    down_since = models.DateTimeField(null=True)  # it does not answer the watcher at all
    removed_at = models.DateTimeField(null=True)
    site = models.UUIDField(null=True)  # shared by the connections that lead to one real cluster

    objects = NotRemoved["Cluster"]()
    including_removed = models.Manager["Cluster"]()

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def stale(self) -> bool:
        if self.contacted_at is None or self.down_since:
            return True
        return timezone.now() - self.contacted_at > self.STALE_AFTER


class Environment(models.Model):
    """Namespaces of one cluster, given to one team."""

    team = models.ForeignKey(Team, models.PROTECT, related_name="environments")
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="environments")
    name = models.SlugField(max_length=63)
    policy = VersionedJSONField(default=dict)  # the fields of `engine.policy.Policy`
    checks = VersionedJSONField(default=list)  # required of every release; as a plan lists them
    removed_at = models.DateTimeField(null=True)  # the row stays, for its releases
    created_at = models.DateTimeField(default=timezone.now)

    # The first manager is the one behind `team.environments`.
    current = NotRemoved["Environment"]()
    objects = models.Manager["Environment"]()

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                fields=["team", "name"],
                condition=models.Q(removed_at=None),
                name="environment_name",
            )
        ]

    def __str__(self) -> str:
        return self.name


class Namespace(models.Model):
    """The environment that owns a namespace. A row with the name takes precedence over ALL."""

    ALL = "*"

    environment = models.ForeignKey(Environment, models.CASCADE, related_name="namespaces")
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="namespaces")
    name = models.CharField(max_length=63)
    # The order in which namespaces were assigned. If two connections lead to one cluster, the one
    # that got the namespace first owns it.
    rank = models.PositiveBigIntegerField(default=0)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="namespace_owner")]

    def __str__(self) -> str:
        return self.name
