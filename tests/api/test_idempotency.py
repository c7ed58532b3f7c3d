import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, connection

from dashboard.models import AuditEvent, Release
from dashboard.models.replays import Replay
from dashboard.services.accounts import tokens
from dashboard.services.common.access import CONSOLE
from dashboard.services.releases import decisions, proposals
from tests.support.caller import Caller
from tests.support.rig import V2, V3


@pytest.fixture
def body(rig, kube):
    kube.workload("Deployment", "web", replicas=0)
    target = {"cluster": "test", "namespace": kube.namespace, "kind": "Deployment", "name": "web"}
    return target | {"images": {"app": V2}, "plan": "100%"}


def start(caller, body, key="run-17", path="releases/"):
    """The status, the release's id or the error's code, and whether it was a replay."""
    response = caller.send("POST", path, body, headers={"Idempotency-Key": key})
    answer = response.json()
    outcome = answer.get("id") or answer["error"]["code"]
    return response.status_code, outcome, response.get("Idempotent-Replayed") == "true"


def test_a_key_gives_its_release_back_to_the_same_account_and_body_only(cast, rig, body):
    status, first, replayed = start(cast.releaser, body)
    assert (status, replayed) == (201, False)

    respelt = dict(reversed(body.items())) | {"kind": "deploy", "replicas": None}
    other_token = Caller(tokens.create(CONSOLE, "releaser").secret)
    assert start(other_token, respelt) == (201, first, True)
    for change in ({"images": {"app": V3}}, {"comment": "More"}, {"cluster": "elsewhere"}):
        assert start(cast.releaser, body | change) == (409, "idempotency_key_reused", False)
    assert start(cast.releaser, body, "run-18") == (409, "release_open", False)
    assert start(cast.admin, body) == (409, "release_open", False)
    assert start(cast.outsider, body) == (404, "cluster", False)

    decisions.rollback(rig.releaser, first)
    assert not Release.objects.get().open
    assert start(cast.releaser, body) == (201, first, True)
    assert AuditEvent.objects.filter(action="start").count() == 1

    again = f"releases/{first}/again/"
    assert start(cast.releaser, None, path=again) == (409, "idempotency_key_reused", False)
    _, second, _ = start(cast.releaser, None, "run-18", again)
    assert start(cast.releaser, None, "run-18", again) == (201, second, True)
    assert list(Release.objects.values_list("pk", flat=True)) == [second, first]


def test_a_start_that_fails_leaves_neither_the_key_nor_a_release(cast, body, monkeypatch):
    for key in ("", "é", "k" * 256):
        assert start(cast.releaser, body, key) == (400, "idempotency_key", False)
    assert start(cast.viewer, body) == (403, "role", False)
    assert start(cast.releaser, body | {"name": "wob"}) == (400, "unknown_workload", False)

    def fail(replay):
        raise OperationalError

    with monkeypatch.context() as patch:
        patch.setattr(Replay, "save", fail)
        assert start(cast.releaser, body) == (503, "unavailable", False)
    assert not Release.objects.exists()
    assert start(cast.releaser, body)[::2] == (201, False)


@pytest.mark.django_db(transaction=True)
def test_requests_that_race_with_one_key_start_one_release(cast, kube, body, monkeypatch):
    kube.workload("Deployment", "shop", replicas=0)
    propose, together = proposals.propose, threading.Barrier(3, timeout=60)

    def propose_together(*arguments):
        proposal = propose(*arguments)
        together.wait()  # each has looked for the key, and found no open release
        return proposal

    def race(key, bodies):
        def send(each):
            try:
                return start(Caller(cast.releaser.token), each, key)
            finally:
                connection.close()

        with ThreadPoolExecutor(3) as pool:
            return sorted(pool.map(send, bodies))

    monkeypatch.setattr(proposals, "propose", propose_together)
    answers = race("twins", [body] * 3)
    made = Release.objects.get().pk
    assert answers == [(201, made, False), (201, made, True), (201, made, True)]
    assert not AuditEvent.objects.filter(action="refused").exists()

    # Different workloads share no lock, so only the key's own constraint stands between them.
    for name in ("till", "cart"):
        kube.workload("Deployment", name, replicas=0)
    answers = race("rivals", [body | {"name": name} for name in ("shop", "till", "cart")])
    assert answers[1:] == [(409, "idempotency_key_reused", False)] * 2
    assert list(Release.objects.values_list("pk", flat=True)) == [answers[0][1], made]
