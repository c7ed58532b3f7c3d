"""What became of approvals, and who let a release past its gates without them."""

from collections.abc import Iterable

from django.db.models import Exists, F, OuterRef, Q

from dashboard.models import Approval, AuditEvent, Batch, Emergency, Release
from dashboard.services.policy.rules import PROMOTION

ACTIONS = ("approve", "promote")  # of the audit rows that each record one approval


def took_effect() -> Q:
    """An approval that opened its gate, or a vote in a promotion that opened one."""
    opened = Batch.objects.filter(release=OuterRef("release"), opening=OuterRef("opening"))
    return (Q(void=False) & Exists(opened)) | Q(promoted=True)


def voided(events: Iterable[AuditEvent]) -> set[int]:
    """The ids of the rows whose approval opened no gate and no longer can."""
    events = [event for event in events if event.action in ACTIONS]
    if not events:
        return set()
    on_offer = Q(opening=F("release__opening"), release__offered_at__isnull=False)
    forward = Q(void=False, release__ended_at=None, release__back=False)
    counts = took_effect() | (
        forward & Q(release__emergency="") & (on_offer | Q(opening=PROMOTION))
    )
    given = Approval.objects.filter(release__in={event.release for event in events})
    rows = list(given.annotate(counts=counts).values_list("release", "name", "at", "counts"))
    void = set()
    for event in events:
        # An approval is stored just before its audit row.
        own = [
            row for row in rows if row[:2] == (event.release, event.actor) and row[2] <= event.at
        ]
        if own and not own[-1][3]:
            void.add(event.pk)
    return void


def skipper(release: Release) -> str:
    """What lets a promoted release past its gates, as in "a promotion by ann and bo"."""
    if release.emergency:
        declared = release.emergencies.exclude(kind=Emergency.Kind.FREEZE).last()
        return f"an emergency by {declared.name}" if declared else "an emergency"
    votes = release.approvals.filter(opening=PROMOTION, void=False)
    return f"a promotion by {' and '.join(votes.values_list('name', flat=True))}"
