"""CI accounts, single sign-on identities, API tokens and sign-in attempts."""

from datetime import datetime

from django.conf import settings
from django.db import models
from django.utils import timezone

from dashboard.models.teams import Role, Team


class CiAccount(models.Model):
    """Marks a user as a CI job. It is in one team, whose admins make its tokens."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="ci")
    team = models.ForeignKey(Team, models.SET_NULL, null=True, related_name="ci_accounts")

    def __str__(self) -> str:
        return f"CI account {self.user}"


class Identity(models.Model):
    """Who a user is at the OpenID provider.

    Unlike names and addresses, these ids are never reused.
    """

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="identity")
    issuer = models.CharField(max_length=500)
    subject = models.CharField(max_length=255)
    signed_in_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "identities"
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_identity")]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"

    @property
    def tokens_expire_at(self) -> datetime:
        return self.signed_in_at + settings.SSO_TOKENS_LAPSE


class Token(models.Model):
    """An API token. Only its digest is kept."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    hint = models.CharField(max_length=12)  # its first characters, to tell tokens apart
    # The highest role that it can use; blank for no limit.
    role = models.CharField(max_length=16, choices=Role, blank=True)
    created_by = models.CharField(max_length=150, blank=True)  # blank: the server's command line
    parent = models.ForeignKey("self", models.CASCADE, null=True)  # the token that made it
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)
    used_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name

    @property
    def state(self) -> str:
        now = timezone.now()
        if self.revoked_at:
            return "revoked"
        if self.expires_at <= now:
            return "expired"
        if hasattr(self.user, "identity") and self.user.identity.tokens_expire_at <= now:
            return "lapsed"
        return "active"


class Attempt(models.Model):
    """A sign-in that has not succeeded, counted once under each key that limits it."""

    key = models.CharField(max_length=64, db_index=True)
    at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"Attempt at {self.at}"
