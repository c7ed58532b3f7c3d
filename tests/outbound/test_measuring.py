"""The outbound side: the schedule, workers that die or repeat, and what a hook is sent."""

import base64
import hmac

import pytest
from django.utils import timezone

from dashboard.controller.lease import Interrupted, Lease
from dashboard.engine.measuring import Reading
from dashboard.models import Workload
from dashboard.models.checks import CheckRun
from dashboard.outbound.measurement import measure
from dashboard.services.accounts import users
from dashboard.services.checks import check_runs, endpoints
from dashboard.services.common import bus
from dashboard.services.common.access import CONSOLE, Actor
from dashboard.services.releases import decisions
from tests.support.checks import QUERY, a_run, begin, later

KEY = b"k" * 32


def test_a_measurement_counts_once_and_a_hook_keeps_its_id_whatever_is_repeated(shop, receiver):
    secret, headers = base64.b64encode(KEY).decode(), {"X-Team": "shop"}
    endpoints.save(
        CONSOLE, shop, "ci", "hook", receiver.url, token="t", headers=headers, secret=secret
    )
    run, receiver.status = a_run(shop), 500
    frozen = check_runs.claim(run.pk)
    measure(run.pk)
    assert receiver.received == []

    later()
    measure(run.pk)
    measure(run.pk)
    check_runs.report(frozen, Reading(True, "from a worker that outlasted its lease"))
    run.refresh_from_db()
    assert (run.state, len(run.measurements), len(receiver.received)) == ("running", 1, 1)

    later()
    in_flight = check_runs.claim(run.pk)
    releaser = Actor.of(users.add_user(CONSOLE, "ann", team="shop", role="releaser"), "test")
    decisions.pause(releaser, run.release_id)
    check_runs.report(in_flight, Reading(True, "after the pause"))
    again, receiver.status = begin(decisions.resume(releaser, run.release_id)), 204
    Workload.objects.update(due_at=None)
    measure(again.pk)
    assert list(CheckRun.objects.values_list("state", flat=True)) == ["stopped", "passed"]
    assert Workload.objects.get().due_at <= timezone.now()

    first, last = (request.headers for request in receiver.received)
    assert first["Webhook-Id"] == last["Webhook-Id"] == receiver.messages[1]["id"]
    assert (last["Authorization"], last["X-Team"]) == ("Bearer t", "shop")
    signed = (
        f"{last['Webhook-Id']}.{last['Webhook-Timestamp']}.".encode() + receiver.received[1].body
    )
    assert base64.b64decode(last["Webhook-Signature"][3:]) == hmac.digest(KEY, signed, "sha256")


def test_a_failure_interrupts_the_pass_that_has_not_seen_it(shop):
    run = a_run(shop, {"hook": "ci"})
    lease = Lease.take(run.release.workload_id)
    check_runs.report(check_runs.claim(run.pk), Reading(False, "refused"))
    with pytest.raises(Interrupted):
        lease.check()


def test_a_tolerated_measurement_interrupts_the_pass_that_would_open_the_gate(shop):
    run = a_run(shop, QUERY | {"count": 1, "failureLimit": 1})
    later()
    check_runs.report(check_runs.claim(run.pk), Reading(True, "0", 0))
    lease = Lease.take(run.release.workload_id)
    later()
    check_runs.report(check_runs.claim(run.pk), Reading(False, "2", 2))
    with pytest.raises(Interrupted):
        lease.check()


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ("none", "Prometheus answered 200 with something other than a query's result"),
        ("redirect", "Prometheus answered 307"),
        ("guard", "private or loopback address"),
        ("removed", "prod has no prometheus endpoint metrics"),
    ],
)
def test_whatever_is_not_a_result_is_a_failure(shop, receiver, settings, fault, text):
    endpoints.save(CONSOLE, shop, "metrics", "prometheus", receiver.url, username="u", password="p")
    run = a_run(shop, QUERY)
    if fault == "redirect":
        receiver.redirect = f"{receiver.url}/elsewhere"
    elif fault == "guard":
        settings.OUTBOUND_ALLOW = []
    elif fault == "removed":
        endpoints.remove(CONSOLE, shop, "metrics", force=True)
    later()
    measure(run.pk)
    run.refresh_from_db()
    assert (run.state, text in run.text) == ("failed", True), run.text
    sent = [(request.path, request.headers["Authorization"]) for request in receiver.received]
    assert sent == [("/api/v1/query", "Basic dTpw")] * (fault in ("none", "redirect"))


def test_the_scheduler_resends_what_was_lost_and_one_endpoint_cannot_take_every_thread(
    shop, monkeypatch
):
    sent = []
    monkeypatch.setattr(bus, "send_measure", lambda run_id: sent.append(run_id) or True)
    crowd = [a_run(shop, name=f"web-{number}").pk for number in range(4)]
    other = a_run(shop, {"hook": "other"}).pk
    a_run(shop, QUERY, "not-due")
    check_runs.dispatch()
    check_runs.dispatch()
    assert sent == [*crowd[:3], other]
    CheckRun.objects.update(queued_at=timezone.now() - check_runs.MEASUREMENTS.resend_after)
    check_runs.dispatch()
    assert sent[4:] == sent[:4]
