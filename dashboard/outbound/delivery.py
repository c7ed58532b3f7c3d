"""Send one message. If the worker dies, the message is sent again, so it arrives at least once."""

import logging
from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from dashboard.models import ChannelKind, Delivery
from dashboard.outbound import webhook
from dashboard.outbound.guard import Refused, Unreachable
from dashboard.services.common import vault
from dashboard.services.notifications import contents, merging, outbox, relevance

LEASE = timedelta(seconds=60)  # longer than any sender's deadline
RETRY_DELAYS = [timedelta(seconds=s) for s in (5, 30, 120, 600, 1800, 3600, 7200, 14400, 28800)]

log = logging.getLogger(__name__)


def deliver(delivery_id: int) -> None:
    now, row = timezone.now(), Delivery.objects.filter(pk=delivery_id)
    # The due time moves too, because pages and metrics must not call the message overdue meanwhile.
    attempt = {"attempts": F("attempts") + 1, "due_at": now + LEASE}
    key = outbox.MESSAGES.take(row.filter(due_at__lte=now), now, LEASE, **attempt)
    if key is None:
        return
    delivery = row.filter(lease=key).select_related("channel__team").first()
    if delivery is None:
        row.filter(lease=key).delete()  # written while its channel was being deleted
        return
    rows = relevance.sort(delivery.channel, merging.parts_of(delivery))
    if not (wanted := rows.withdrawn + rows.current):
        reason = next((reason for _, reason in rows.obsolete), relevance.NOT_NEEDED)
        _end(delivery, Delivery.State.DROPPED, reason)
    elif delivery.attempts > len(RETRY_DELAYS) + 1:
        _end(delivery, Delivery.State.FAILED, "The worker stopped during the last attempt")
    else:
        told = [relevance.as_told_to(delivery.channel, part.message) for part in wanted]
        _attempt(delivery, contents.joined(told))


def _attempt(delivery: Delivery, message: contents.Message) -> None:
    try:
        _send(delivery, message)
    except Refused as error:
        _failed(delivery, str(error), retry=False)
    except Unreachable as error:
        _failed(delivery, str(error), retry=True)
    except vault.SealBroken as error:
        _failed(delivery, f"The address cannot be decrypted: {error}", retry=True)
    except Exception as error:
        # Its message and traceback may hold the address.
        _failed(delivery, f"Sending failed ({type(error).__name__})", retry=True)
    else:
        _end(delivery, Delivery.State.SENT, "")


def _send(delivery: Delivery, message: contents.Message) -> None:
    sealed = vault.unseal(delivery.channel.sealed)
    if delivery.channel.kind == ChannelKind.WEBHOOK:
        webhook.send(sealed["address"], sealed["secret"], str(delivery.key), message)
    else:
        # Only a worker that sends chat messages pays for Apprise's memory.
        from dashboard.outbound import chat

        chat.send(sealed["address"], message)


def _failed(delivery: Delivery, error: str, *, retry: bool) -> None:
    log.warning("Channel %s of team %s: %s", delivery.channel, delivery.channel.team, error)
    if retry and delivery.event != Delivery.TEST and delivery.attempts <= len(RETRY_DELAYS):
        retry_at = timezone.now() + RETRY_DELAYS[delivery.attempts - 1]
        outbox.MESSAGES.give_back(delivery, error=error, due_at=retry_at)
    else:
        _end(delivery, Delivery.State.FAILED, error)


def _end(delivery: Delivery, state: Delivery.State, error: str) -> None:
    outbox.MESSAGES.give_back(
        delivery, state=state, error=error, due_at=None, ended_at=timezone.now()
    )
