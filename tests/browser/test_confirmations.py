"""What a page says before a decision, under a hold, a policy and freezes."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.browser import button
from tests.support.receivers import Receiver
from tests.support.waiting import wait_for


@pytest.fixture
def web(admin, environment, kube):
    """The path of a Deployment with the label a=b, in the test's own environment."""
    kube.workload("Deployment", replicas=2)
    kube.patch("deployments", "web", {"metadata": {"labels": {"a": "b"}}})
    [found] = wait_for(lambda: admin("GET", f"workloads/?namespace={kube.namespace}")["results"])
    return f"/workloads/{found['id']}/"


def refused_as_old(page, submit, because="things have changed since you looked"):
    page.get_by_label("Comment").fill("As agreed")
    button(page, submit).click()
    expect(page.locator("#refusal")).to_contain_text(because)
    expect(page.get_by_label("Comment")).to_have_value("As agreed")


def test_the_pages_of_a_held_workload_say_what_would_happen_now(
    visit, admin, server, kube, environment, web
):
    target = {"cluster": server.cluster, "namespace": kube.namespace}
    hold = f"holds/{admin('POST', 'holds/', selector='a=b', plan='100%', **target)['id']}/"
    page = visit("admin", "/holds/new/")
    effects = page.locator("#effects")
    page.get_by_label("Namespace", exact=True).fill(kube.namespace)
    page.get_by_label("Label selector").fill("a = b")
    expect(page.locator("#refusal")).to_contain_text("already. An approver can change the plan")

    page.goto(f"/{hold}plan/")
    typed = "batches: [{replicas: 100%, approvals: 2}]"
    with Receiver() as prometheus:
        endpoint = f"{environment.path}endpoints/metrics/"
        admin("PUT", endpoint, kind="prometheus", url=prometheus.url)
        query = {"prometheus": "metrics", "query": "ratio", "max": 0.01}
        admin("PATCH", hold, plan={"batches": [1, "100%"], "checks": [query]})
        page.get_by_label("Plan file").fill(typed)
        expect(page.locator("#preview")).to_contain_text("2 approvals")
        refused_as_old(page, "Change the hold", "It now has batches of 1, 100%")
        expect(page.get_by_label("Plan file")).to_have_value(typed)
        removal = visit("admin", f"/rules/{endpoint}remove/")
        expect(removal.get_by_text("It is used by the hold on")).to_contain_text("a=b")
        button(page, "Change the hold").click()
        expect(page.locator("#plan")).to_contain_text("Batches of 100%")

    page.goto(f"{web}restart/")
    expect(effects).to_contain_text("with no gate")
    admin("PUT", f"{environment.path}policy/", policy={"approvers": 2})
    refused_as_old(page, "Restart every pod")
    expect(effects).to_contain_text(f"The policy of {environment.name} asks for 2 approvals")
    expect(effects).not_to_contain_text("no gate")

    page.goto(f"{web}detach/")
    kube.kubectl("set", "image", "deploy/web", "app=app:v2")
    [release] = wait_for(lambda: admin("GET", f"releases/?namespace={kube.namespace}")["results"])
    refused_as_old(page, "Detach")
    expect(effects).to_contain_text(f"Release {release['id']} (app:v2) is abandoned")

    admin("POST", f"releases/{release['id']}/rollback/")
    server.wait_for_release(release["id"], state="rolled_back")
    page.goto(web)
    kube.kubectl("set", "image", "deploy/web", "app=app:v2")
    expect(page.locator("#notice")).to_contain_text("rolled back")
    page.goto(f"/{hold}lift/")
    expect(effects).to_contain_text("template (app:v2) is replaced by the stable one (app:v1)")
    button(page, "Lift the hold").click()
    image = "jsonpath={.spec.template.spec.containers[0].image}"
    wait_for(lambda: kube.kubectl("get", "deploy/web", "-o", image).stdout == "app:v1")


def test_a_release_started_in_two_freezes_waits_for_the_last_and_lists_name_its_environment(
    visit, admin, server, kube, environment, web
):
    now = datetime.now(UTC)
    for reason, hours in {"Sale": (-1, 2), "Stocktaking": (1, 5)}.items():
        start, end = (f"{now + timedelta(hours=each):%Y-%m-%d %H:%M}" for each in hours)
        scope = {"team": server.team, "environment": environment.name}
        admin("POST", "freezes/", reason=reason, start=start, end=end, zone="UTC", **scope)
    frozen = f"Frozen until {now + timedelta(hours=5):%a %d %b %H:%M} UTC: Sale; Stocktaking"

    page = visit("admin", f"{web}release/")
    page.get_by_label("Image of app").fill("app:v2")
    page.get_by_label("Short form").check()
    page.get_by_label("Batch sizes").fill("1,100%")
    expect(page.locator("#preview td.number")).to_have_text(["1", "2"])
    expect(page.locator("#preview")).to_contain_text(frozen)
    expect(page.locator("#preview")).not_to_contain_text("begins now")
    button(page, "Start the release: it waits until the freeze ends").click()
    expect(page.locator("#status")).to_contain_text(frozen)
    expect(button(page, "Promote…")).to_be_disabled()
    expect(page.locator("#others-why")).to_contain_text("Not while the release is frozen")
    assert kube.images() == {"app:v1": 2}

    for path in ("/", "/workloads/"):
        page.goto(f"{path}?q={kube.namespace}")
        expect(page.locator(".releases .name")).to_contain_text(environment.name)
