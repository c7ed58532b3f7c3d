import base64
import json

import pytest
from django.contrib.auth.models import User
from django.db import OperationalError
from django.test import Client

from dashboard.services.common import access

HUGE = 10**30
NEW = {"cluster": "test", "namespace": "shop", "kind": "deploy", "name": "web", "plan": "1"}


def test_only_a_live_token_of_an_active_user_logs_in(cast):
    def code(client):
        response = client.get("/api/v1/releases/")
        assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")
        return response.json()["error"]["code"]

    browser = Client()
    browser.force_login(User.objects.get(username="admin"))
    assert code(browser) == "no_token"
    for header in ("Bearer", "Bearer rw_wrong", "Bearer \xe9\0"):
        assert code(Client(headers={"Authorization": header})) == "bad_token"
    cast.viewer.get("releases/")
    User.objects.filter(username="viewer").update(is_active=False)
    assert code(cast.viewer.client) == "bad_token"


@pytest.mark.parametrize(
    ("method", "path", "status", "words"),
    [
        ("GET", "nothing/", 404, "no route"),
        ("GET", "", 404, "no route"),
        ("POST", "releases", 404, "ends with a slash"),
        ("GET", "releases/%00/", 404, "no route"),
        ("GET", "releases/-1/", 404, "no route"),
        ("GET", f"releases/{HUGE}/", 404, "no release"),
        ("GET", f"releases/{'9' * 5000}/", 404, "no route"),
        ("POST", f"workloads/{HUGE}/detach/", 404, "no workload"),
        ("DELETE", f"holds/{HUGE}/", 404, "no hold"),
        ("DELETE", f"plans/{HUGE}/", 404, "no saved plan"),
        ("DELETE", "environments/1/endpoints/a%00b/", 404, "NUL"),
        ("POST", "releases/?dry_run=true", 400, "no query"),
        ("GET", "releases/?since=2030-01-02T00:00Z&until=2030-01-01T00:00Z", 400, "period"),
        ("PUT", "releases/", 405, "PUT"),
        ("GET", "releases/1/approve/", 405, "GET"),
        ("GET", "releases/?stat=paused", 400, "did you mean 'state'"),
        ("GET", "releases/?state=done", 400, "succeeded"),
        ("GET", "releases/?open=perhaps", 400, "open"),
        ("GET", "releases/?kind=job", 400, "Deployment"),
        ("GET", "releases/?name=a%00b", 400, "name"),
        ("GET", "releases/?name=", 400, "name"),
        ("GET", "releases/?limit=0", 400, "limit"),
        ("GET", "releases/?cursor=!", 400, "cursor"),
        ("GET", f"releases/?cursor={base64.b64encode(b'p=abc').decode()}", 400, "cursor"),
        ("GET", f"audit/?release={HUGE}", 400, "release"),
        ("GET", "audit/?since=yesterday", 400, "since"),
        ("GET", "audit/?since=0001-01-01T00:00:00%2B10:00", 400, "since"),
        ("GET", "audit/?" + "a=1&" * 2000, 400, "too large"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_address_gets_the_one_error_shape(cast, method, path, status, words):
    answered, _, message = cast.admin.refused(method, path)
    assert answered == status
    assert words in message


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"{", "not valid JSON"),
        (b"\xff\xfe\xfd", "UTF-8"),
        (b"[]", "JSON object"),
        (b"null", "JSON object"),
        (b"[" * 100_000, "nested"),
        (b'{"plan": ' + b"[" * 50 + b"]" * 50 + b"}", "nested"),
        (b'{"replicas": NaN}', "NaN"),
        (b'{"replicas": 1e999}', "replicas"),
        (b'{"replicas": ' + b"9" * 5000 + b"}", "digits"),
        (b'{"name": "a", "name": "b"}', "twice"),
        (json.dumps({"comment": "x" * 3_000_000}).encode(), "too large"),
        (None, "cluster: This field is required"),
        (NEW | {"comment": "a\0b"}, "NUL"),
        (NEW | {"images": {"a\0": "b"}}, "NUL"),
        (NEW | {"plan": {"name": "\ud800"}}, "broken character"),
        (NEW | {"image": "app:v2"}, "did you mean 'images'"),
        (NEW | {"images": ["app:v2"]}, "images"),
        (NEW | {"images": {"app": None}}, "images.app"),
        (NEW | {"replicas": True}, "replicas"),
        (NEW | {"replicas": 1.5}, "replicas"),
        (NEW | {"name": {}}, "name"),
        (NEW | {"comment": "x" * 2001}, "comment"),
    ],
    ids=lambda value: value if isinstance(value, str) else "body",
)
def test_a_bad_body_is_a_400_that_names_the_cause(cast, body, words):
    status, _, message = cast.admin.refused("POST", "releases/", body)
    assert status == 400
    assert words in message


def test_the_answer_is_json_whatever_is_asked_for(cast):
    response = cast.viewer.send("GET", "releases/", headers={"Accept": "text/html"})
    assert response.json() == {"results": [], "next": None}


@pytest.mark.parametrize(("fault", "status"), [(OperationalError, 503), (KeyError, 500)])
def test_a_fault_of_the_server_is_logged_and_not_shown(cast, monkeypatch, caplog, fault, status):
    def broken(actor):
        raise fault("a private detail")

    monkeypatch.setattr(access, "releases", broken)
    answered, _, message = cast.viewer.refused("GET", "releases/")
    assert answered == status
    assert "private" not in message
    assert "a private detail" in caplog.text
