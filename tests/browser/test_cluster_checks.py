"""Adding a cluster, what its check calls ready, and its forms on an old page."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import button
from tests.support.managed import inline
from tests.support.receivers import Receiver


@pytest.fixture
def name(admin, kube):
    """For a cluster that is removed after the test, with its environments."""
    yield kube.namespace
    for cluster in admin("GET", f"clusters/?name={kube.namespace}")["results"]:
        admin("DELETE", f"clusters/{cluster['id']}/")


def add(page, name, kubeconfig, team=""):
    page.get_by_label("Cluster name").fill(name)
    page.get_by_label("Kubeconfig").fill(kubeconfig)
    page.get_by_label("Team", exact=True).select_option(team)
    button(page, "Add and check the cluster").click()
    expect(page.get_by_text(f"Cluster {name} is added")).to_be_visible()


def test_blank_namespaces_give_the_team_all_of_them(visit, admin, server, sandbox, name):
    # The sandbox's namespaces all have an owner, so this cluster is at another address.
    with Receiver() as elsewhere:
        config = json.loads(inline(sandbox))
        config["clusters"][0]["cluster"]["server"] = f"https://{elsewhere.address}"
        add(visit("admin", "/settings/clusters/"), name, json.dumps(config), server.team)
    [given] = admin("GET", f"environments/?cluster={name}")["results"]
    assert (given["team"], given["namespaces"]) == (server.team, ["*"])


def test_missing_credentials_are_not_ready_and_an_old_page_does_not_replace_newer_ones(
    visit, admin, sandbox, name
):
    page = visit("admin", "/settings/clusters/")
    add(page, name, inline(sandbox, token=""))
    expect(page.get_by_role("alert")).to_contain_text("has no credentials")
    expect(page.get_by_text("Ready for releases")).to_have_count(0)

    [cluster] = admin("GET", f"clusters/?name={name}")["results"]
    working = inline(sandbox)
    admin("PATCH", f"clusters/{cluster['id']}/", kubeconfig=working)
    button(page, "Replace the credentials").click()
    expect(page.locator("#refusal")).to_contain_text("Either paste a kubeconfig or upload one")
    page.get_by_label("Kubeconfig").fill(working)
    button(page, "Replace the credentials").click()
    expect(page.locator("#refusal")).to_contain_text("changed after this page was loaded")
    expect(page.get_by_label("Kubeconfig")).to_have_value(working)
    button(page, "Replace the credentials").click()
    expect(page.locator("#check")).to_contain_text("Ready for releases")


def test_a_missing_namespace_is_not_ready(visit, admin, server, environment, kube):
    missing = f"{kube.namespace}-typo"
    admin("PATCH", environment.path, namespaces=[kube.namespace, missing])
    [cluster] = admin("GET", f"clusters/?name={server.cluster}")["results"]
    page = visit("admin", f"/settings/clusters/{cluster['id']}/check/")
    rows = page.locator("#check > ol > li").filter(has_text=kube.namespace)
    expect(rows.locator(".state")).to_have_text(["Ready for releases", "Has a problem"])
    expect(rows.last).to_contain_text(f"The cluster has no namespace {missing}")
