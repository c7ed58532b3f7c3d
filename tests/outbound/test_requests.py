"""How often people are asked to approve the same gate."""

from django.utils import timezone

from dashboard.models import Delivery
from dashboard.services.accounts import users
from dashboard.services.common.access import CONSOLE, Actor
from dashboard.services.notifications import channels
from dashboard.services.releases import decisions
from tests.support.deliveries import move, send_later
from tests.support.pages import a_release

PLAN = {"batches": [1, {"replicas": 2, "approvals": 2}, "100%"]}


def at_second_gate(shop):
    return a_release(shop, plan=PLAN, opened=1, covered=1)


def flap(release):
    move(release, offered_at=None, ready=False)
    move(release, offered_at=timezone.now(), ready=True, opening=release.opening + 1)


def requests():
    asked = Delivery.objects.filter(event="approval_needed").order_by("id")
    return [each.message["batch"] for each in asked]


def test_a_gate_that_comes_and_goes_is_asked_about_once_and_keeps_its_reminder(shop, receiver):
    channels.add(CONSOLE, shop.team, "c", "webhook", receiver.url, ["approval_needed", "reminder"])
    release = at_second_gate(shop)
    for _ in range(3):
        flap(release)
    send_later()
    assert [message["event"] for message in receiver.messages] == ["approval_needed", "reminder"]

    move(release, opened=2, covered=2, opening=release.opening + 1)
    assert requests() == [2, 3]


def test_people_are_asked_again_when_an_approval_has_lapsed(shop, hook):
    approver = users.add_user(CONSOLE, "al", team="shop", role="approver")
    release = decisions.approve(Actor.of(approver, "test"), at_second_gate(shop).pk, 2)
    flap(release)
    flap(release)
    assert requests() == [2, 2]


def test_people_are_asked_again_after_a_halt(shop, hook):
    release = at_second_gate(shop)
    move(release, offered_at=None, ready=False)
    move(release, halt_code="deadline", halt="Too slow")
    assert not Delivery.objects.filter(event="reminder").exists()
    move(release, halt_code="", offered_at=timezone.now(), ready=True, opening=2)
    assert requests() == [2, 2]
