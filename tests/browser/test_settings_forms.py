import json

from playwright.sync_api import expect

from rolloutweb.sandbox.identity import free_port
from tests.support.browser import button, faults_of
from tests.support.managed import inline
from tests.support.server import PASSWORD, Api


def test_a_refused_cluster_keeps_its_kubeconfig_and_a_broken_one_can_be_removed(visit, sandbox):
    config = json.loads(inline(sandbox))
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{free_port()}"
    page = visit("admin", "/settings/clusters/")
    page.get_by_label("Cluster name").fill("not a name")
    page.get_by_label("Kubeconfig").fill(json.dumps(config))
    button(page, "Add and check the cluster").click()
    expect(page.get_by_role("alert")).to_contain_text("is not a valid cluster name")
    expect(page.get_by_label("Kubeconfig")).to_have_value(json.dumps(config))
    page.get_by_label("Cluster name").fill("broken")
    page.get_by_label("Kubeconfig").fill('kind: Config\nusers: "open')
    button(page, "Add and check the cluster").click()
    expect(page.get_by_role("alert")).to_contain_text("line 2: not valid YAML")
    page.get_by_label("Kubeconfig").fill(json.dumps(config))
    button(page, "Add and check the cluster").click()
    expect(page.get_by_role("alert")).to_contain_text("is unreachable")

    page.goto(page.url.removesuffix("check/"))
    expect(page.get_by_text("has not been reached yet")).to_be_visible()
    button(page, "Remove broken").click()
    button(page, "Remove the cluster").click()
    expect(page.get_by_text("Cluster broken is removed")).to_be_visible()


def test_removing_an_admin_names_and_revokes_their_ci_tokens_and_an_old_tab_is_refused(
    visit, server
):
    operator = server.api("admin")
    team = operator.post("teams/", {"name": "leavers"}).json()["id"]
    for name in ("approver", "releaser"):
        operator.post(f"teams/{team}/members/", {"user": name, "role": "admin"})
    operator.post(f"teams/{team}/ci-accounts/", {"name": "leavers-ci"})
    made = server.api("approver").post("tokens/", {"name": "deploy job", "user": "leavers-ci"})
    pipeline = Api(server.url, made.json()["token"])

    page = visit("admin", f"/settings/teams/{team}/")
    old = page.context.new_page()
    old.goto(page.url)
    page.get_by_label("User name").fill("Approver")
    button(page, "Add the member").click()
    expect(page.get_by_role("alert")).to_contain_text("approver is admin in leavers already")
    for opener in ("Save the role of approver", "Remove approver"):
        page.keyboard.press("Escape")
        button(page, opener).click()
        expect(page.get_by_role("dialog")).to_contain_text("deploy job of leavers-ci")
    assert faults_of(page) == []
    button(page, "Remove the member").click()
    expect(page.get_by_text("are revoked: deploy job of leavers-ci")).to_be_visible()
    assert pipeline.get("me/").status == 401

    old.get_by_label("Role of approver", exact=True).select_option("viewer")
    button(old, "Save the role of approver").click()
    button(old, "Change the role").click()
    expect(old.get_by_role("alert")).to_contain_text("They are no longer in the team")
    assert operator.request("DELETE", f"teams/{team}/").status == 204


def test_a_common_password_is_refused(visit):
    page = visit("admin", "/settings/users/")
    page.get_by_label("User name").fill("newcomer")
    page.get_by_label("Password").fill("password123")
    button(page, "Add the user").click()
    expect(page.get_by_role("alert")).to_contain_text("too common")
    expect(page.get_by_label("User name")).to_have_value("newcomer")


def test_signing_out_in_two_tabs_and_in_again_ends_on_the_releases(browser, server):
    def sign_in(page):
        page.get_by_label("User name").fill("VIEWER")
        page.get_by_label("Password").fill(PASSWORD)
        button(page, "Sign in").click()
        expect(page).to_have_url(f"{server.url}/")

    with browser.new_context(base_url=server.url) as context:
        first, second = context.new_page(), context.new_page()
        first.goto("/")
        sign_in(first)
        second.goto("/settings/")
        for page in (first, second):
            button(page, "Sign out").click()
            expect(page).to_have_url(f"{server.url}/login/")
        sign_in(second)
