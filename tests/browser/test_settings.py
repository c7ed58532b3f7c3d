from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support import oidc
from tests.support.browser import PATIENCE, button
from tests.support.server import Api, Installation


def sign_in_at_the_provider(page):
    page.get_by_role("link", name="Continue with single sign-on").click()
    page.get_by_placeholder("sub").fill("s1")
    button(page, "Authorize").click()


@pytest.mark.processes
def test_a_person_signs_in_at_an_openid_provider_and_gets_their_groups_role(browser, tmp_path):
    with oidc.provider() as provider, browser.new_context() as context:
        provider.knows("s1", preferred_username="o'neil@example.com", groups=["developers"])
        installation = Installation(
            tmp_path / "data", ROLLOUTWEB_PASSWORD_LOGIN="off", **provider.env
        ).migrated()
        # The provider's page links to a style sheet on the internet.
        context.route(
            lambda url: urlsplit(url).hostname not in ("localhost", "127.0.0.1"),
            lambda route: route.abort(),
        )
        context.set_default_timeout(PATIENCE)
        with installation.start(tmp_path / "serve.log", "serve", "--port", 0) as running:
            page = context.new_page()
            page.goto(f"{running.url}/settings/teams/")
            expect(page.get_by_label("Password")).to_have_count(0)
            sign_in_at_the_provider(page)

            expect(page).to_have_url(f"{running.url}/settings/teams/")
            expect(page.get_by_role("listitem")).to_contain_text("you are releaser")
            expect(page.locator("form.account")).to_contain_text("o'neil@example.com")

            provider.knows("s1", _claim_names={"groups": "src1"})
            button(page, "Sign out").click()
            sign_in_at_the_provider(page)
            expect(page.get_by_role("alert")).to_contain_text("confirmed, and are unchanged")
        assert provider.env["ROLLOUTWEB_OIDC_CLIENT_SECRET"] not in running.output


def test_an_operator_sets_up_a_team_with_a_cluster_and_a_pipeline(visit, server, sandbox, kube):
    page = visit("admin", "/settings/teams/")
    page.get_by_label("Team name").fill("books")
    button(page, "Create the team").click()
    page.get_by_label("Account name").fill("books-ci")
    button(page, "Add the CI account").click()
    page.get_by_label("Token name").fill("deploy")
    button(page, "Create a token").click()
    pipeline = Api(server.url, page.locator("#secret").inner_text())
    page.get_by_role("link", name="I have copied it").click()
    team = page.url

    page.get_by_role("link", name="Clusters", exact=True).click()
    page.get_by_label("Cluster name").fill("uploaded")
    page.get_by_label("Or upload it").set_input_files(sandbox.kubeconfig)
    page.get_by_label("Team", exact=True).select_option("books")
    page.get_by_label("Namespaces").fill(kube.namespace)
    button(page, "Add and check the cluster").click()
    expect(page.get_by_role("alert")).to_contain_text("is the same cluster as sandbox")
    page.get_by_label("Or upload it").set_input_files(sandbox.kubeconfig)
    page.get_by_label("Team", exact=True).select_option("")
    page.get_by_label("Namespaces").fill("")
    button(page, "Add and check the cluster").click()
    expect(page.locator("#check")).to_contain_text("Ready for releases")
    assert pipeline.get("environments/").json()["results"] == []

    button(page, "Remove uploaded").click()
    button(page, "Remove the cluster").click()
    expect(page.get_by_text("Cluster uploaded is removed")).to_be_visible()
    page.goto(team)
    button(page, "Revoke deploy").click()
    button(page, "Revoke the token").click()
    expect(page.get_by_text("Token deploy is revoked")).to_be_visible()
    assert pipeline.get("environments/").status == 401
