import base64
import hashlib
import hmac
import logging
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from dashboard.models import AuditEvent, Channel, Delivery, Release
from dashboard.outbound import delivery, webhook
from dashboard.services.accounts import users
from dashboard.services.audit import audit_log
from dashboard.services.common.access import CONSOLE, CONTROLLER
from dashboard.services.notifications import channels, outbox
from dashboard.services.policy import emergencies
from dashboard.services.releases import decisions
from tests.support.deliveries import move, send_due, send_later
from tests.support.pages import a_release, ended


def test_a_request_for_approval_links_to_the_release_and_is_signed(shop, hook, receiver):
    release = a_release(shop)
    send_due()

    (request,), (message,) = receiver.received, receiver.messages
    assert (message["event"], message["batch"]) == ("approval_needed", 1)
    assert message["url"] == f"https://releases.example.com/releases/{release.pk}/"
    assert message["release"]["images"] == {"app": "app:v2"}
    key = base64.b64decode(hook.secret.removeprefix("whsec_"))
    signed = f"{request.headers['webhook-id']}.{request.headers['webhook-timestamp']}."
    digest = hmac.new(key, signed.encode() + request.body, hashlib.sha256).digest()
    assert request.headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"


def test_each_event_is_told_once_and_only_to_channels_that_want_it(shop, hook, receiver, admin):
    quiet = channels.add(admin, shop.team, "quiet", "webhook", receiver.url, ["finished"]).channel
    other = users.ensure_team(CONSOLE, "other")
    channels.add(CONSOLE, other, "theirs", "webhook", receiver.url)
    release = a_release(shop)
    move(release, counts={"new": 0})
    emergencies.override(admin, release.pk, "Outage")
    release.refresh_from_db()
    move(release, halt_code="deadline", halt="Too slow")
    move(release, counts={"new": 1})
    audit_log.record(CONTROLLER, "bypassed", "Unpaused", team=shop.team, workload=release.workload)
    move(release, halt_code="", **ended())
    move(release, counts={"new": 2})

    told = Delivery.objects.order_by("id")
    assert [each.event for each in told.filter(channel=hook.channel)] == [
        *("approval_needed", "emergency", "halted", "bypassed", "finished")
    ]
    assert [(e.channel, e.event) for e in told.exclude(channel=hook.channel)] == [
        (quiet, "finished")
    ]
    assert told.get(event="emergency").message["comment"] == "Outage"


def test_nothing_is_told_of_a_change_that_was_not_committed(shop, hook):
    with transaction.atomic():
        a_release(shop)
        assert Delivery.objects.count() == 2
        transaction.set_rollback(True)
    assert not Delivery.objects.exists()


def test_only_a_gate_that_still_waits_gets_its_reminder(shop, hook, receiver, admin):
    waiting, approved = a_release(shop), a_release(shop, "approved")
    send_due()
    decisions.approve(admin, approved.pk, 1)
    send_later()
    reminders = [m["release"]["id"] for m in receiver.messages if m["event"] == "reminder"]
    assert (len(receiver.messages), reminders) == (3, [waiting.pk])


def test_a_failure_is_retried_under_one_id_with_growing_pauses_and_then_given_up(
    shop, hook, receiver
):
    receiver.status, pauses = 503, []
    a_release(shop, **ended())
    send_due()
    while (row := Delivery.objects.get()).state == "pending":
        pauses.append(row.due_at - timezone.now())
        send_due()  # a repeated task, which is too early
        send_later()
    assert pauses == sorted(pauses)
    assert (row.state, row.attempts, row.error) == ("failed", 10, "The receiver answered 503")
    assert [message["id"] for message in receiver.messages] == [str(row.key)] * 10


def test_a_request_for_approval_is_not_retried_once_it_is_moot(shop, hook, receiver, admin):
    receiver.status = 500
    release = a_release(shop)
    send_due()
    decisions.approve(admin, release.pk, 1)
    send_later()
    assert (Delivery.objects.get().state, len(receiver.received)) == ("dropped", 1)


def test_a_message_whose_worker_died_is_sent_when_its_lease_ends(shop, hook, receiver, monkeypatch):
    def die(*args):
        raise SystemExit

    a_release(shop, **ended())
    with monkeypatch.context() as patch:
        patch.setattr(webhook, "send", die)
        with pytest.raises(SystemExit):
            send_due()
    send_due()
    assert receiver.received == []
    send_later()
    assert (Delivery.objects.get().state, len(receiver.received)) == ("sent", 1)


def test_a_lost_task_is_sent_again_and_a_channel_has_one_at_a_time(shop, hook, monkeypatch):
    sent = []
    monkeypatch.setattr(outbox.bus, "send_delivery", lambda pk: sent.append(pk) or True)
    for name in "ab":
        a_release(shop, name, **ended())
    first, second = Delivery.objects.order_by("id").values_list("pk", flat=True)
    outbox.dispatch()
    outbox.dispatch()
    assert sent == [first]
    long_ago = timezone.now() - outbox.MESSAGES.resend_after
    Delivery.objects.filter(pk=first).update(queued_at=long_ago)
    outbox.dispatch()
    delivery.deliver(first)
    outbox.dispatch()
    assert sent == [first, first, second]


@pytest.mark.parametrize(("kind", "scheme"), [("webhook", "http"), ("apprise", "mmost")])
def test_an_address_is_in_no_row_and_no_log(shop, receiver, admin, caplog, kind, scheme):
    caplog.set_level(logging.INFO)
    address = f"{scheme}://{receiver.address}/s3cr3t"
    channel = channels.add(admin, shop.team, "chat", kind, address).channel
    receiver.status = 403
    channels.send_test(admin, channel.pk)
    send_due()

    assert "s3cr3t" in receiver.received[0].path
    assert "answered 403" in Delivery.objects.get(state="failed").error
    stored = [list(model.objects.values()) for model in (Channel, Delivery, AuditEvent, Release)]
    assert "s3cr3t" not in f"{stored} {caplog.text}"


def test_old_deliveries_are_forgotten_but_unsent_ones_never(shop, hook):
    a_release(shop)
    send_due()
    long_ago = timezone.now() - timedelta(days=31)
    Delivery.objects.update(created_at=long_ago)
    Delivery.objects.filter(state="sent").update(ended_at=long_ago)
    outbox.prune()
    assert Delivery.objects.get().event == "reminder"
