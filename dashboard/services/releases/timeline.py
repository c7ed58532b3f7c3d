"""What happened to one release, and what people said about it."""

from django.db import transaction

from dashboard.models import AuditEvent, Role
from dashboard.services.audit import audit_log
from dashboard.services.common import access, bus
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput

COMMENT_ROLE = Role.RELEASER  # a viewer, and a token limited to that role, writes nothing
LONGEST = 2000
SHOWN = 30


def latest(team_id: int, release_id: int) -> list[AuditEvent]:
    """Newest first, with one row more to tell whether `history.page` would find earlier ones."""
    rows = AuditEvent.objects.filter(release=release_id, chain=team_id).order_by("-at", "-id")
    shown = ("at", "actor", "source", "action", "release", "summary", "comment")
    return list(rows.only(*shown)[: SHOWN + 1])


def comment(actor: Actor, release_id: int, comment: str) -> AuditEvent:
    """Add a comment.

    It decides nothing, so it does not wake the controller or need an open release.
    """
    release, words = access.release(actor, release_id), comment.strip()
    with audit_log.refusals_recorded(actor, "comment", release=release), transaction.atomic():
        access.require(actor, release.team, COMMENT_ROLE, "comment")
        if not words:
            raise BadInput("comment", "The comment is empty")
        if len(words) > LONGEST:
            message = f"A comment may have {LONGEST} characters; this one has {len(words)}"
            raise BadInput("comment", message)
        bus.announce(release.team_id, release.pk)
        return audit_log.record(actor, "comment", "Commented", release=release, comment=words)
