"""Endpoints and required checks, from the rules page and from a file; and the plot."""

import re
from pathlib import Path

import pytest
from django.db import transaction
from django.template import Context, Template

from dashboard.engine.measuring import Reading
from dashboard.models import AuditEvent
from dashboard.services.accounts import users
from dashboard.services.checks import check_results, check_runs, endpoints
from dashboard.services.common import vault
from dashboard.services.common.access import CONSOLE
from dashboard.services.common.errors import BadInput
from dashboard.services.installation import config_apply
from dashboard.services.policy import rules
from tests.support.checks import QUERY, a_run
from tests.support.pages import a_release, signed_in, text, value

MANUAL = Path(__file__).parents[3] / "docs/checks.md"
ENDPOINT = {"name": "m", "kind": "prometheus", "url": "https://p.example.com/s3cr3t"}


def test_an_admin_sets_up_checks_and_no_credential_is_shown_or_follows_a_new_address(shop):
    for role in ("admin", "approver"):
        users.add_user(CONSOLE, role, team="shop", role=role)
    admin, place = signed_in("admin"), f"/rules/environments/{shop.pk}"

    def seen(path):
        return {"expect": value(admin.get(f"{place}/{path}"), "expect")}

    given = ENDPOINT | {"token": "s3cr3t", "headers": "X-Key: s3cr3t"} | seen("endpoints/")
    checks = {"checks": "- {prometheus: m, query: up, min: 1}"} | seen("checks/")
    assert signed_in("approver").post(f"{place}/endpoints/", given).status_code == 403
    assert "which prod lacks" in text(admin.post(f"{place}/checks/", checks))
    refused = admin.post(f"{place}/endpoints/", given | {"name": "no name"})
    assert admin.post(f"{place}/endpoints/", given).status_code == 302
    assert signed_in("approver").post(f"{place}/checks/", checks).status_code == 403
    assert admin.post(f"{place}/checks/", checks).status_code == 302
    assert admin.post(f"{place}/endpoints/m/remove/").status_code == 409

    page = admin.get("/rules/")
    assert "m (at least 1 in 3 measurements, 30s apart)" in text(page)
    assert "token, headers" in text(page)
    stored = [*AuditEvent.objects.values(), *shop.endpoints.values()]
    assert (refused.status_code, refused["Cache-Control"]) == (400, "no-store")
    assert "s3cr3t" not in f"{admin.get(f'{place}/endpoints/?name=m').text}{page.text}{stored}"
    other = {"url": "https://other.example.com"} | seen("endpoints/?name=m")
    admin.post(f"{place}/endpoints/", ENDPOINT | other)
    assert vault.unseal(shop.endpoints.get().sealed)["headers"] == {}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"url": "ftp://s3cr3t"}, "http:// or https://"),
        ({"token": "s3cr3t\r\nX: y"}, "one line"),
        ({"token": "s3cr3t", "username": "u"}, "Give only one of:"),
        ({"password": "s3cr3t"}, "needs a user name"),
        ({"headers": {"Host": "s3cr3t"}}, "sets the header Host itself"),
        ({"headers": {"Bearer s3cr3t": "x"}}, "only letters"),
        ({"secret": "s3cr3t"}, "Only a hook"),
        ({"kind": "hook", "secret": "s3cr3t"}, "24 to 64 bytes"),
    ],
)
def test_a_bad_endpoint_is_refused_without_repeating_it(shop, given, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        endpoints.save(CONSOLE, shop, **ENDPOINT | given)
    assert "s3cr3t" not in refusal.value.message


def test_the_manuals_file_applies_once_and_binds_open_releases(shop, monkeypatch):
    source = re.search(r"```yaml\n(teams:.*?)```", MANUAL.read_text(), re.DOTALL)[1].encode()
    release = a_release(shop)
    with pytest.raises(BadInput, match="token: the variable PROMETHEUS_TOKEN is not set"):
        config_apply.apply(CONSOLE, source, dry_run=False)
    monkeypatch.setenv("PROMETHEUS_TOKEN", "s3cr3t")
    monkeypatch.setenv("HOOK_SECRET", "s3cr3t00" * 4)
    changes = [c.split(": ")[1] for c in config_apply.apply(CONSOLE, source, dry_run=False).changes]
    assert changes == ["add endpoint metrics", "add endpoint ci", "require checks restarts"]
    assert config_apply.apply(CONSOLE, source, dry_run=False).changes == []
    assert [check.name for check in rules.intent_of(release).required] == ["restarts"]
    release.refresh_from_db()
    assert [check.name for check in check_results.guarding(release)[2]] == ["restarts"]
    assert "s3cr3t" not in str([*AuditEvent.objects.values()])


def test_the_plot_puts_each_measurement_on_its_side_of_the_threshold(shop):
    run = a_run(shop, QUERY | {"failureLimit": 5})
    with transaction.atomic():
        for reading in [(True, "0.5", 0.5), (False, "no data"), (False, "<b>2</b>", 2.0)]:
            check_runs.note(run, Reading(*reading))
    tag = Template("{% load checks %}{% check_results release %}")
    page = tag.render(Context({"release": run.release}))
    (limit,) = re.findall(r'class="limit" d="M\d+ (\d+)', page)
    good, missing, bad = map(int, re.findall(r'class="(?:good|bad)" d="M\d+ (\d+)', page))
    assert bad < int(limit) < good < missing
    assert "1 of 3 good measurements. Latest: &lt;b&gt;2" in page
    assert tag.render(Context({"release": a_release(shop, "plain")})).strip() == ""
