"""Test an endpoint. An outbound worker sends the request, so it takes the route of real checks."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from functools import partial

from django.db import transaction
from django.utils import timezone

from dashboard.models import Environment
from dashboard.models.checks import CheckEndpoint
from dashboard.models.text import storable
from dashboard.services.audit import audit_log
from dashboard.services.checks import endpoints
from dashboard.services.common import bus
from dashboard.services.common.access import Actor

# The person is waiting, so a test that gets lost is not sent again.
RESULT_TIMEOUT = timedelta(minutes=1)


class Outcome(StrEnum):
    PENDING = "pending"
    PASSED = "passed"
    UNCLEAR = "unclear"  # it answered, but not in a way that shows whether a real call would work
    FAILED = "failed"


@dataclass(frozen=True)
class EndpointTest:
    at: datetime
    state: Outcome
    text: str


def request(actor: Actor, environment: Environment, name: str) -> CheckEndpoint:
    """While one test is under way, asking again changes nothing."""
    with endpoints.managing(actor, environment, "test a check endpoint") as current:
        endpoint = endpoints.find(current, name)
        if (test := latest(endpoint)) and test.state is Outcome.PENDING:
            return endpoint
        endpoint.tested_at, endpoint.test_state = timezone.now(), Outcome.PENDING
        endpoint.save(update_fields=["tested_at", "test_state"])
        summary = f"Asked for a test of the endpoint {name} of {current}"
        audit_log.record(actor, "endpoint_tested", summary, team=current.team)
        transaction.on_commit(partial(bus.send_endpoint_test, endpoint.pk))
    return endpoint


def latest(endpoint: CheckEndpoint) -> EndpointTest | None:
    if (at := endpoint.tested_at) is None:
        return None
    if endpoint.test_state != Outcome.PENDING:
        return EndpointTest(at, Outcome(endpoint.test_state), endpoint.test_text)
    if timezone.now() - at < RESULT_TIMEOUT:
        return EndpointTest(at, Outcome.PENDING, "Waiting for the result")
    text = "No result came within a minute. Is the outbound worker running?"
    return EndpointTest(at, Outcome.FAILED, text)


def waiting(endpoint_id: int) -> CheckEndpoint | None:
    recent = CheckEndpoint.objects.filter(tested_at__gt=timezone.now() - RESULT_TIMEOUT)
    return recent.filter(pk=endpoint_id, test_state=Outcome.PENDING).first()


def report(endpoint: CheckEndpoint, state: Outcome, text: str) -> None:
    """Store the result, unless the endpoint has been replaced since the test began."""
    same = CheckEndpoint.objects.filter(pk=endpoint.pk, tested_at=endpoint.tested_at)
    same.update(test_state=state, test_text=storable(text))
