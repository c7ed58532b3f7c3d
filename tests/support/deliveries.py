"""Helpers for tests of notifications."""

from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from dashboard.models import Delivery
from dashboard.outbound import delivery
from dashboard.services.notifications import merging
from dashboard.services.releases import progress


def send_due():
    merging.merge_ready()
    for pk in Delivery.objects.order_by("id").values_list("pk", flat=True):
        delivery.deliver(pk)


def send_later():
    Delivery.objects.exclude(due_at=None).update(due_at=timezone.now(), leased_until=None)
    send_due()


def send_after(seconds):
    """Send what is due once this much time has passed."""
    passed = timedelta(seconds=seconds)
    Delivery.objects.update(due_at=F("due_at") - passed, merge_at=F("merge_at") - passed)
    send_due()


def move(release, **fields):
    before = progress.values_of(release)
    for name, value in fields.items():
        setattr(release, name, value)
    progress.store(release, before)
