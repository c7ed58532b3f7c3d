"""Teams, their members and the members' roles."""

from collections.abc import Iterable

from django.conf import settings
from django.db import models


class Role(models.TextChoices):
    """Each role includes those before it."""

    VIEWER = "viewer"
    RELEASER = "releaser"
    APPROVER = "approver"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        return Role.values.index(self) >= Role.values.index(other)

    @staticmethod
    def highest(roles: Iterable[str]) -> str:
        """The highest of these roles. A blank string means no role."""
        return max(filter(None, roles), key=Role.values.index, default="")


class Team(models.Model):
    name = models.SlugField(max_length=63, unique=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    # The higher of `given_role` and `sso_role`.
    role = models.CharField(max_length=16, choices=Role)
    given_role = models.CharField(max_length=16, choices=Role, blank=True)
    sso_role = models.CharField(max_length=16, choices=Role, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "user"], name="one_role_per_team")]

    def __str__(self) -> str:
        return f"{self.user} is {self.role} in {self.team}"
