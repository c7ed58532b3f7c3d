"""Releases that share only a commit take one message for each event."""

from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.models import Delivery
from dashboard.services.clusters import clusters
from dashboard.services.common.access import CONSOLE
from dashboard.services.notifications import channels, outbox
from dashboard.services.releases import decisions
from tests.support.deliveries import move, send_after, send_due
from tests.support.pages import MOVING, a_release, ended, signed_in, text

SITE = "https://releases.example.com"
GATES = {"batches": [{"replicas": size, "approvals": 1} for size in (1, 5, "100%")]}


def of_commit(environment, count, plan=GATES, commit="abc123", **fields):
    return [
        a_release(environment, f"web-{n}", plan, commit=commit, author="ann", **fields)
        for n in range(count)
    ]


def reach_gate(release):
    move(release, ready=True, offered_at=timezone.now(), opening=release.opening + 1)


def told(receiver):
    return [(each["event"], [r["id"] for r in each["releases"]]) for each in receiver.messages]


def ids(releases):
    return [release.pk for release in releases]


def test_twelve_slow_services_take_one_message_for_each_gate_and_one_at_the_end(
    shop, hook, receiver
):
    releases = []
    for _ in range(12):
        releases += of_commit(shop, 1)
        send_after(4)
    send_after(10)
    for batch in (1, 2):
        for release in releases:
            move(release, **MOVING | {"opened": batch, "covered": batch})
        for release in releases:
            reach_gate(release)
            send_after(20)
    for release in releases:
        move(release, **ended())
        send_after(20)
    send_after(7200)

    everyone = ids(releases)
    assert told(receiver) == [("approval_needed", everyone)] * 3 + [("finished", everyone)]
    assert [message["batch"] for message in receiver.messages[:3]] == [1, 2, 3]
    asked, finished = receiver.messages[0], receiver.messages[-1]
    assert (asked["url"], finished["url"]) == (f"{SITE}/review/?commit=abc123", f"{SITE}/?q=abc123")
    assert asked["text"] == "Batch 1 needs 1 approval (one of 12 releases of commit abc123)"
    assert (asked["commit"], asked["group"], asked["environment"]) == ("abc123", None, "prod")
    assert asked["release"].items() <= asked["releases"][0].items()
    last = asked["releases"][-1]
    assert (last["workload"], last["author"]) == ("Deployment shop/web-0", "ann")
    assert last["before"]["images"] == {"app": "app:v1"}
    assert last["after"]["images"] == {"app": "app:v2"}


def test_one_reminder_names_those_that_still_wait(shop, hook, receiver, admin):
    releases = of_commit(shop, 4, **MOVING)
    for release in releases:
        reach_gate(release)
        send_after(60)
    decisions.approve(admin, releases[0].pk, 2)
    move(releases[0], **MOVING | {"opened": 2, "covered": 2})
    for _ in range(70):
        send_after(60)
    assert told(receiver) == [("approval_needed", ids(releases)), ("reminder", ids(releases[1:]))]


def test_halts_wait_only_a_moment_and_rollbacks_end_together(shop, hook, receiver):
    *failing, healthy = of_commit(shop, 4, **MOVING)
    for release in failing:
        move(release, halt_code="deadline", halt="Too slow")
        send_after(3)
    send_after(2)
    assert told(receiver) == [("halted", ids(failing))]
    move(healthy, **ended())
    for release in failing:
        send_after(30)
        move(release, halt_code="", **ended() | {"outcome": "rolled_back"})
    send_after(10)
    assert told(receiver)[1:] == [("finished", ids([*failing, healthy]))]


def test_halts_that_keep_coming_do_not_delay_the_first(shop, hook, receiver):
    releases = of_commit(shop, 4, **MOVING)
    for release in releases:
        move(release, halt_code="deadline", halt="Too slow")
        send_after(4)
    assert told(receiver) == [("halted", ids(releases))]


def test_a_stuck_release_delays_the_others_five_minutes_and_is_announced_later(
    shop, hook, receiver
):
    stuck, *others = of_commit(shop, 3, **MOVING)
    for release in others:
        reach_gate(release)
    send_after(280)
    assert told(receiver) == []
    send_after(20)
    reach_gate(stuck)
    send_after(10)
    assert told(receiver) == [("approval_needed", ids(others)), ("approval_needed", [stuck.pk])]
    assert receiver.messages[1]["url"] == f"{SITE}/releases/{stuck.pk}/"


@pytest.mark.parametrize(
    "other",
    [
        {"paused": True},
        {"rolling_back": True},
        {"opened": 2, "covered": 2},
        {"plan": {"batches": [{"replicas": n, "approvals": 0} for n in (1, "100%")]}},
        {"commit": "def456"},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_a_request_does_not_wait_for_a_release_that_will_not_ask(shop, hook, receiver, other):
    of_commit(shop, 1, **MOVING | other)
    [release] = of_commit(shop, 1, opened=1, covered=1)
    send_after(10)
    assert told(receiver) == [("approval_needed", [release.pk])]


def test_environments_share_a_message_but_none_waits_for_another_at_its_gate(shop, hook, receiver):
    staging = clusters.give_namespaces(CONSOLE, shop.cluster, shop.team, "staging", ["test"])
    here, there = of_commit(shop, 2), of_commit(staging, 2)
    send_after(10)
    for release in (*there, here[0]):
        move(release, **MOVING)
    for release in there:
        reach_gate(release)
    send_after(20)
    assert told(receiver) == [("approval_needed", ids(here + there))]

    move(here[0], paused=True)
    send_after(20)
    assert told(receiver)[1:] == [("approval_needed", ids(there))]


def test_a_release_without_a_commit_is_not_held_up(shop, hook, receiver):
    of_commit(shop, 2)
    alone = a_release(shop)
    send_due()
    assert told(receiver) == [("approval_needed", [alone.pk])]


def test_a_request_survives_a_gate_that_is_withdrawn_while_it_waits(shop, hook, receiver):
    releases = of_commit(shop, 2, opened=1, covered=1)
    for release in releases:
        move(release, offered_at=None, ready=False)
    send_after(600)
    for release in releases:
        assert told(receiver) == []
        reach_gate(release)
        send_after(20)
    assert told(receiver) == [("approval_needed", ids(releases))]


def test_nobody_is_asked_for_what_was_approved_during_the_wait(shop, hook, receiver, admin):
    for release in of_commit(shop, 2):
        decisions.approve(admin, release.pk, 1)
    send_after(10)
    assert (told(receiver), {row.state for row in Delivery.objects.all()}) == ([], {"dropped"})


def test_a_retry_keeps_its_id_leaves_out_the_approved_and_takes_in_no_newcomer(
    shop, hook, receiver, admin
):
    approved, flapping, waiting = releases = of_commit(shop, 3)
    receiver.status = 503
    send_after(10)
    receiver.status = 200
    decisions.approve(admin, approved.pk, 1)
    move(flapping, offered_at=None)
    reach_gate(flapping)
    late = of_commit(shop, 1)
    Delivery.objects.filter(state="merged").update(ended_at=timezone.now() - timedelta(days=31))
    outbox.prune()
    move(approved, **MOVING)
    send_after(10)
    assert sorted(each for _, each in told(receiver)) == sorted(
        [ids(releases), ids([flapping, waiting]), ids(late)]
    )
    first, again, other = (message["id"] for message in receiver.messages)
    assert first == again != other


def test_the_page_shows_a_merged_message_once(shop, hook, admin):
    of_commit(shop, 3)
    client, path = signed_in("admin"), f"/notifications/{hook.channel.pk}/"
    assert text(client.get(path)).count("It waits for the other releases") == 3
    send_after(10)
    page = text(client.get(path))
    assert "Approval needed · 3 releases of commit abc123" in page
    assert "Release " not in page


def test_rows_of_a_channel_that_was_being_deleted_are_removed(shop, receiver):
    channel = channels.add(CONSOLE, shop.team, "c", "webhook", receiver.url, ["finished"]).channel
    of_commit(shop, 1, **ended())
    Delivery.objects.update(channel=channel.pk + 1)
    send_due()
    assert not Delivery.objects.exists()
