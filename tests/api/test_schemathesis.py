"""Schemathesis against every operation, in process, with real rows and a real cluster behind it.

Each request is rolled back, so nothing that it stores is there for a later one or for a worker.
For a long run, set ROLLOUTWEB_FUZZ_EXAMPLES (per operation and mode) and ROLLOUTWEB_FUZZ_SEED.
"""

import os
import socket
from collections import Counter
from ipaddress import ip_network
from urllib.parse import urlsplit

import pytest
import schemathesis
from django.core.handlers.wsgi import WSGIHandler
from django.db import connection, transaction
from django.utils import timezone
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi import checks

from dashboard.models import Cluster, Workload
from tests.api import world
from tests.support import contract
from tests.support.cluster import Kube

EXAMPLES = int(os.environ.get("ROLLOUTWEB_FUZZ_EXAMPLES", 3))
SEED = int(os.environ.get("ROLLOUTWEB_FUZZ_SEED", 1))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
# These need a CloneSet's hook or a freeze in force. They answer as the other decisions do.
REFUSED = {"releaseHook", "rearmHook", "overrideFreeze"}


@pytest.fixture
def own_address(settings):
    """A port that is ours and does not listen."""
    settings.OUTBOUND_ALLOW = [ip_network("127.0.0.1/32")]
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        yield ours.getsockname()


@pytest.fixture
def strays(sandbox, monkeypatch):
    """Stops, and lists, each look-up of or connection to anything but the sandbox's API server."""
    server, found = urlsplit(sandbox.url), []

    def fence(owner, name, address_of):
        real = getattr(owner, name)

        def fenced(*arguments, **named):
            if (address := tuple(address_of(arguments))) != (server.hostname, server.port):
                found.append(address)
                raise OSError(f"This test may not contact {address}")
            return real(*arguments, **named)

        monkeypatch.setattr(owner, name, fenced)

    fence(socket, "getaddrinfo", lambda arguments: arguments[:2])
    for name in ("connect", "connect_ex"):
        fence(socket.socket, name, lambda arguments: arguments[1][:2])
    return found


@pytest.fixture
def later(sandbox):
    with Kube(sandbox) as helper:
        yield helper


@pytest.fixture
def app(monkeypatch):
    """As under Django's test client, a request must not close the test's connection."""
    monkeypatch.setattr(connection, "close_if_unusable_or_obsolete", lambda: None)
    return WSGIHandler()


@pytest.mark.timeout(100 * EXAMPLES)
def test_no_request_gets_a_5xx_a_secret_or_an_answer_that_the_schema_lacks(
    cast, rig, kube, later, app, own_address, strays
):
    with socket.socket() as probe, pytest.raises(OSError, match="may not contact"):
        probe.connect(own_address)
    strays.clear()
    request_for = world.build(rig, kube, later, "http://{}:{}".format(*own_address))
    schema = schemathesis.openapi.from_dict(contract.tightened())
    schema.config.generation.update(with_security_parameters=False)
    login = {"Authorization": f"Bearer {cast.admin.token}"}
    faults, statuses, refused = {}, Counter(), {}

    def send(case):
        with transaction.atomic():
            # No watcher runs here, and nothing can be approved on data that has gone stale.
            Cluster.objects.update(contacted_at=timezone.now())
            Workload.objects.update(observed_at=timezone.now())
            response = case.call("http://localhost", app=app, headers=login)
            transaction.set_rollback(True)
        statuses[response.status_code] += 1
        sent = f"{case.path_parameters} {case.query} {case.headers} {case.body!r:.500}"
        try:
            case.validate_response(response, checks=CHECKS)
        except FailureGroup as group:
            for failure in group.exceptions:
                faults.setdefault((case.operation.label, failure.title), f"{sent}\n{failure}")
        if world.SECRET.encode() in response.content:
            faults[case.operation.label, "A secret"] = sent
        return response

    for result in schema.get_all_operations():
        operation = result.ok()
        name = operation.definition.raw["operationId"]
        path, body = request_for(name, operation.tags[0])
        path = {each.name: path[each.name] for each in operation.path_parameters}
        content = {"body": body, "media_type": "application/json"} if body else {}
        if (response := send(operation.Case(path_parameters=path, **content))).status_code >= 300:
            refused[name] = response.text
        for mode in GenerationMode:
            _fuzz(operation, mode, path, body, send)

    print(f"{statuses.total()} requests: {dict(sorted(statuses.items()))}")
    assert not faults, "\n\n".join(f"{where}: {what}" for where, what in faults.items())
    assert not strays
    assert set(refused) == REFUSED, refused


def _fuzz(operation, mode, path, body, send):
    """Generated requests, with most of what must name something real replaced by what does."""
    if not any(operation.iter_parameters()) and not operation.body:
        return

    @seed(SEED)
    @settings(
        max_examples=EXAMPLES,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(mode), st.sets(st.sampled_from(["", *path, *body]), max_size=2))
    def run(case, generated):
        real = {key: value for key, value in path.items() if key not in generated}
        case.path_parameters = case.path_parameters | real
        if isinstance(case.body, dict):
            # A kubeconfig is the one input that the server acts on at once, so none is generated.
            kept = generated - {"kubeconfig"}
            case.body = case.body | {key: value for key, value in body.items() if key not in kept}
        if "Rolloutweb-Acts-For" in (case.headers or {}) and "" not in generated:
            del case.headers["Rolloutweb-Acts-For"]  # from a person it is always refused
        if "cursor" in (case.query or {}) and "" not in generated:
            del case.query["cursor"]
        send(case)

    run()
