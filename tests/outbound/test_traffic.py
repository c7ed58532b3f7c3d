"""What messages and queries say about a release with traffic steps."""

from urllib.parse import parse_qs

from dashboard.models import Delivery
from dashboard.outbound import message_text
from dashboard.outbound.measurement import measure
from dashboard.services.checks import endpoints
from dashboard.services.common.access import CONSOLE
from dashboard.services.notifications import contents
from tests.support.checks import QUERY, a_run, begin, later, result
from tests.support.deliveries import move
from tests.support.pages import a_release
from tests.support.routing import blue_green, canary
from tests.support.switched import before_switch

OF_PREVIEW = QUERY | {"query": 'errors{service=~"$preview_services"}'}


def test_a_request_for_approval_and_its_reminder_name_the_share_and_the_matches(shop, hook):
    a_release(shop, plan=canary(0, 25, 100), opened=1, covered=1)
    matches = "header x-canary: 1 or cookie beta=yes"
    line = f"Approving gives the new version: 25% of traffic, and requests with {matches}"
    asked, reminder = Delivery.objects.order_by("pk")
    assert (asked.message["batch"], asked.message["traffic"]) == (2, 25)
    assert line in message_text.lines(contents.joined([asked.message]))
    assert line in message_text.lines(contents.joined([reminder.message]))


def test_an_unsent_message_follows_a_share_that_scaling_has_changed(shop, hook):
    plan = {"batches": [{"traffic": 1}, {"replicas": 2}, {"traffic": 100}]}
    release = a_release(shop, plan=plan, opened=1, covered=1)
    assert {each.message["traffic"] for each in Delivery.objects.all()} == {20}
    move(release, total=4, opening=2)
    assert [each.message["traffic"] for each in Delivery.objects.all()] == [50, 50]


def test_a_query_can_name_the_preview_services(shop, receiver):
    endpoints.save(CONSOLE, shop, "metrics", "prometheus", receiver.url)
    run, receiver.body = begin(before_switch(shop, plan=blue_green(checks=[OF_PREVIEW]))), result(0)
    later()
    measure(run.pk)
    [request] = receiver.received
    assert parse_qs(request.body.decode())["query"] == ['errors{service=~"web-preview"}']


def test_without_a_preview_service_such_a_query_fails_and_says_why(shop, receiver):
    endpoints.save(CONSOLE, shop, "metrics", "prometheus", receiver.url)
    run = a_run(shop, OF_PREVIEW)
    later()
    measure(run.pk)
    run.refresh_from_db()
    assert (run.state, receiver.received) == ("failed", [])
    assert "uses $preview_services, and the release has none" in run.text
