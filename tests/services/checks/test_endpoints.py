"""Testing, replacing and removing an endpoint, and forms that have grown old."""

from datetime import timedelta

import pytest
from django.db.models import F

from dashboard.models import AuditEvent
from dashboard.outbound.endpoint_probe import try_endpoint
from dashboard.plans.dump import dump_plan
from dashboard.plans.parse import parse_plan
from dashboard.services.accounts import users
from dashboard.services.checks import endpoint_tests, endpoints
from dashboard.services.common import vault
from dashboard.services.common.access import CONSOLE
from dashboard.services.common.errors import Conflict
from dashboard.services.releases import saved_plans
from tests.support.checks import result
from tests.support.pages import a_release, buttons, ended, signed_in, text, value

URL = "https://ci.example.com"
PLAN = {"batches": [1, "100%"], "checks": [{"hook": "ci"}]}


@pytest.fixture
def admin(shop):
    users.add_user(CONSOLE, "admin", team="shop", role="admin")
    return signed_in("admin")


def tried(shop, name):
    try_endpoint(endpoint_tests.request(CONSOLE, shop, name).pk)
    return endpoint_tests.latest(endpoints.find(shop, name))


@pytest.mark.parametrize(
    ("status", "state"),
    [(204, "passed"), (405, "passed"), (401, "unclear"), (404, "unclear"), (502, "failed")],
)
def test_a_hook_is_tested_without_being_called(shop, receiver, status, state):
    endpoints.save(CONSOLE, shop, "ci", "hook", receiver.url, token="t", secret="a" * 32)
    receiver.status = status
    test = tried(shop, "ci")
    assert (test.state, f"answered {status}" in test.text) == (state, True)
    [request] = receiver.received
    assert (request.method, request.body) == ("OPTIONS", b"")
    assert request.headers["Authorization"] == "Bearer t"
    assert request.headers["Webhook-Signature"]


def test_prometheus_is_tested_with_a_query_that_passes_the_guard(shop, receiver, settings):
    saved = endpoints.save(CONSOLE, shop, "metrics", "prometheus", receiver.url)
    assert "something other than a query's result" in tried(shop, "metrics").text
    receiver.body = result(1)
    assert tried(shop, "metrics").state == "passed"
    settings.OUTBOUND_ALLOW = []
    assert "ROLLOUTWEB_OUTBOUND_ALLOW" in tried(shop, "metrics").text
    assert endpoints.version_of(shop.endpoints.get()) == endpoints.version_of(saved)


def test_a_test_lapses_without_a_worker_and_says_nothing_of_a_replacement(shop, receiver):
    endpoints.save(CONSOLE, shop, "ci", "hook", receiver.url)
    first, again = (endpoint_tests.request(CONSOLE, shop, "ci") for _ in range(2))
    assert first.tested_at == again.tested_at
    shop.endpoints.update(tested_at=F("tested_at") - timedelta(minutes=2))
    try_endpoint(first.pk)
    assert "Is the outbound worker running?" in endpoint_tests.latest(shop.endpoints.get()).text
    assert receiver.received == []

    under_way = endpoint_tests.request(CONSOLE, shop, "ci")
    endpoints.save(CONSOLE, shop, "ci", "hook", URL)
    endpoint_tests.report(under_way, "passed", "of the old address")
    assert endpoint_tests.latest(shop.endpoints.get()) is None


def test_removal_names_what_uses_the_endpoint_and_an_old_page_removes_nothing(shop, admin):
    endpoints.save(CONSOLE, shop, "ci", "hook", URL)
    path = f"/rules/environments/{shop.pk}/endpoints/ci/remove/"
    old = admin.get(path)
    assert "No hold, open release, saved plan or required check of prod uses it" in text(old)
    for name, plan in {"web": PLAN, "other": "100%"}.items():
        hold = {"namespace": "shop", "kind": "Deployment", "name": name}
        shop.holds.create(**hold, plan=dump_plan(parse_plan(plan)))
    release = a_release(shop, plan=PLAN)
    a_release(shop, "done", plan=PLAN, **ended())
    saved_plans.store(CONSOLE, shop.team, parse_plan(PLAN | {"name": "careful"}))
    uses = (
        f"used by the hold on Deployment shop/web; the open release {release.pk} of "
        "Deployment shop/web; the saved plan careful"
    )
    with pytest.raises(Conflict, match=uses):
        endpoints.remove(CONSOLE, shop, "ci")
    with pytest.raises(Conflict, match=uses):
        endpoints.save(CONSOLE, shop, "ci", "prometheus", URL)
    refused = admin.post(path, {"expect": value(old, "expect")})
    assert (refused.status_code, f"{uses}." in text(refused)) == (409, True)

    endpoints.save(CONSOLE, shop, "ci", "hook", f"{URL}/newer")
    refused = admin.post(path, {"expect": value(refused, "expect")})
    assert refused.status_code == 409
    endpoints.require_checks(CONSOLE, shop, PLAN["checks"])
    assert buttons(admin.get(path))["Remove the endpoint"] is False
    endpoints.require_checks(CONSOLE, shop, [])
    assert admin.post(path, {"expect": value(refused, "expect")}).status_code == 302
    assert AuditEvent.objects.get(action="endpoint_removed").summary.endswith(uses)


@pytest.mark.parametrize("opened_to", ["add", "replace"])
def test_an_old_form_replaces_no_newer_endpoint(shop, admin, opened_to):
    path = f"/rules/environments/{shop.pk}/endpoints/"
    if opened_to == "replace":
        endpoints.save(CONSOLE, shop, "ci", "hook", URL)
    old = admin.get(path, {"name": "ci"})
    endpoints.save(CONSOLE, shop, "ci", "hook", URL, token="newer")
    typed = {"name": "ci", "kind": "hook", "url": f"{URL}/mine"}
    refused = admin.post(path, typed | {"expect": value(old, "expect")})
    assert "that this form did not show (Hook, …example.com/…, token," in text(refused)
    assert vault.unseal(shop.endpoints.get().sealed)["url"] == URL
    assert admin.post(path, typed | {"expect": value(refused, "expect")}).status_code == 302
    assert vault.unseal(shop.endpoints.get().sealed)["url"] == typed["url"]


@pytest.mark.parametrize("typed", ["- maxRestarts: 5", "- maxRestarts: [a mistake"])
def test_an_old_form_erases_no_newer_required_check(shop, admin, typed):
    path = f"/rules/environments/{shop.pk}/checks/"
    old = admin.get(path)
    endpoints.require_checks(CONSOLE, shop, [{"name": "newer", "maxRestarts": 0}])
    refused = admin.post(path, {"checks": typed, "expect": value(old, "expect")})
    assert "prod now requires newer (no pod restarts)" in text(refused)
    assert (refused.status_code, typed in refused.text) == (409, True)
    assert admin.post(path, {"expect": value(refused, "expect")}).status_code == 302
