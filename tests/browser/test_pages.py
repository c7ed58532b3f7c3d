"""Every page, on one set of data."""

import json

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from dashboard.web import urls
from tests.support.browser import button, faults_of, without_reloading
from tests.support.cluster import Kube
from tests.support.group_routes import MATRIX as GROUPS
from tests.support.pipeline_routes import MATRIX as PIPELINES
from tests.support.routes import MATRIX, names_in
from tests.support.server import Api
from tests.support.settings_routes import MATRIX as SETTINGS
from tests.support.version_routes import MATRIX as VERSIONS
from tests.support.waiting import wait_for

NOT_HTML = {"healthz", "readyz", "live", "plan-export", "audit-export", "report-export"}


@pytest.fixture(scope="module")
def showcase(server, sandbox):
    with Kube(sandbox) as kube:
        sizes = {"web": 3, "crashing": 1, "held": 1, "free": 1, "routed": 1}
        kube.apply(kube.service_manifest("routed"), "owner")
        for name, replicas in sizes.items():
            kube.apply(kube.manifest("Deployment", name, replicas), "owner")
        for name, replicas in sizes.items():
            kube.wait_ready("Deployment", name, replicas)
        code = f"from tests.browser.showcase import furnish; furnish({kube.namespace!r})"
        ids = json.loads(server.installation.python(code))
        api = Api(server.url, ids["token"])
        gated = api.wait_for_release(ids["release"], state="awaiting_approval")
        api.wait_for_release(ids["routed"], state="awaiting_approval")

        def has_crashed():
            pods = api.get(f"releases/{ids['crashing']}/").json()["batches"][0]["pods"]
            return next((pod["name"] for pod in pods if pod["restarts"]), None)

        first = gated["batches"][0]["pods"][0]["name"]
        yield ids | {"pod": first, "crashing-pod": wait_for(has_crashed)}


def pages(ids):
    """A route is a page if it answers an admin's GET. The matrices refuse to overlook a route."""
    for name in (route.name for route in urls.urlpatterns):
        if name in SETTINGS:
            arguments, form, _ = SETTINGS[name]
            is_page = form is None
        else:
            argument, answers, _ = (MATRIX | GROUPS | PIPELINES | VERSIONS)[name]
            arguments, is_page = names_in(argument), answers[-1] == 200
        if is_page and name not in NOT_HTML:
            yield reverse(name, args=[ids[argument] for argument in arguments])


def test_no_page_has_a_serious_violation_or_is_wider_than_a_phone(visit, showcase):
    page, ids = visit(showcase["person"]), showcase
    states = [f"/releases/{ids[name]}/" for name in ("crashing", "ended", "huge", "routed")]
    states += [f"/releases/{ids['crashing']}/pods/{ids['crashing-pod']}/"]
    states += [f"/releases/{ids['huge']}/batches/1/", f"/workloads/{ids['free']}/"]
    states += [f"/audit/changes/?environment={ids['environment']}"]
    faults = {}
    for path in [*pages(ids), *states]:
        assert page.goto(path).status == 200, path
        faults[path] = faults_of(page)

    assert page.goto("/releases/0/").status == 404
    faults["not found"] = faults_of(page)
    page.goto(f"/releases/{ids['release']}/")
    button(page, "Roll back…").click()
    faults["dialog"] = faults_of(page)
    page.goto("/settings/")
    page.get_by_label("Token name").fill("laptop")
    button(page, "Create a token").click()
    expect(page.locator("#secret")).to_be_visible()
    faults["new token"] = faults_of(page)

    assert {where: found for where, found in faults.items() if found} == {}

    page.evaluate("document.body.append(document.createElement('input'))")
    assert any(fault.startswith("label") for fault in faults_of(page)), "the scan can fail"


def test_a_failing_pod_opens_to_its_logs_while_a_draft_waits_and_is_then_sent(visit, showcase):
    page = visit(showcase["person"], f"/releases/{showcase['crashing']}/")
    page.get_by_label("Write to the timeline").fill("Looking at <the> logs")
    page.get_by_label("Comment").fill("Roll back?")

    page.locator(".problem").get_by_role("link", name=showcase["crashing-pod"]).click()
    page.get_by_role("link", name="app, previous run").click()
    expect(page.get_by_role("region", name="Log of app")).to_contain_text("exit status 1")
    expect(page.locator("#pod-events")).to_contain_text("Warning: BackOff")
    page.get_by_role("link", name="Back to the release").click()

    button(page, "Add comment").click()
    expect(page.locator("#events blockquote")).to_have_text("Looking at <the> logs")
    expect(page.get_by_label("Write to the timeline")).to_be_empty()
    expect(page.get_by_label("Comment")).to_have_value("Roll back?")


def test_a_blue_green_release_is_switched_and_then_finished_early(visit, showcase):
    page = visit(showcase["person"], f"/releases/{showcase['routed']}/")
    button(page, "Approve batch 2: switch 100% of traffic").click()
    expect(page.locator("#keeping-old")).to_contain_text("a rollback is one switch back")
    expect(page.locator("#changed")).to_be_hidden()

    button(page, "Finish now: remove the old pods").click()
    expect(page.locator("#status h2")).to_have_text("Succeeded")


def test_searches_apply_as_they_are_typed_and_stay_in_the_address(visit, showcase):
    page = visit(showcase["person"])
    with without_reloading(page):
        page.get_by_label("Search releases").press_sequentially("hug")
        page.get_by_label("Section").select_option("Recently ended")
        page.wait_for_url("**/?q=hug&show=ended")
        expect(page.locator(".releases strong")).to_have_text(["huge"])
    page.reload()
    expect(page.get_by_label("Search releases")).to_have_value("hug")

    page.get_by_role("link", name="huge #").click()
    page.get_by_role("link", name="4 more").click()
    expect(page.locator("#pods li")).to_have_count(7)
    page.get_by_label("Search pods").fill("huge-1234")
    expect(page.locator("#pods li")).to_have_text(["huge-1234 ready · on node-34"])


def test_the_plan_editor_previews_as_one_types_and_keeps_the_text(visit, showcase):
    page = visit(showcase["person"], f"/plans/{showcase['plan']}/edit/")
    targets, text = page.locator("#preview td.number"), page.get_by_label("Plan file")
    with without_reloading(page):
        page.get_by_label("Try it with this many replicas").fill("200")
        expect(targets).to_have_text(["1", "60", "200"])
        text.fill("batches: [7%, 100%]\ndeadlin: 5m")
        expect(page.locator("#refusal")).to_contain_text("line 2")
        expect(text).to_be_focused()

        page.context.set_offline(True)
        text.fill("batches: [7%")
        expect(page.get_by_text("The server did not answer")).to_be_visible()
        page.context.set_offline(False)
        page.keyboard.type(", 100%]")
        expect(targets).to_have_text(["14", "200"])
        expect(page.get_by_text("The server did not answer")).to_be_hidden()
    button(page, "Save the plan").click()
    expect(page.locator("summary")).to_contain_text("careful: 7%, 100%")

    page.get_by_role("link", name="Add a plan").click()
    upload = {"name": "plan.yaml", "mimeType": "text/yaml", "buffer": b"batches: [3, 100%]"}
    page.get_by_label("Or upload a file").set_input_files(upload)
    expect(targets).to_have_text(["3", "10"])


def test_an_earlier_version_is_released_again_from_the_workloads_history(visit, showcase):
    page = visit(showcase["person"], f"/workloads/{showcase['free']}/")
    page.get_by_role("link", name="Release this version again").click()
    expect(page.locator("#preview .image")).to_have_text("app app:v1 → app:v0")

    button(page, "Start the release: batch 1 waits at its gate").click()
    expect(page.locator("#history")).to_contain_text(f"version of release {showcase['ended']}")
