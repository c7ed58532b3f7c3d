"""A settings form that a colleague's change has overtaken is refused, and keeps what was typed."""

from playwright.sync_api import expect

from tests.support.browser import button
from tests.support.receivers import Receiver


def refused(page, submit, typed, because):
    for label, text in typed.items():
        page.get_by_label(label, exact=True).fill(text)
    button(page, submit).click()
    expect(page.locator("#refusal")).to_contain_text(because)
    for label, text in typed.items():
        expect(page.get_by_label(label, exact=True)).to_have_value(text)


def save(page, submit):
    button(page, submit).click()
    expect(page.locator("#refusal")).to_have_count(0)


def test_old_forms_for_an_environments_rules(visit, admin, environment):
    rules = f"/rules/{environment.path}"
    policy, checks = f"{environment.path}policy/", f"{environment.path}checks/"
    page = visit("admin", rules)
    newer = admin("PUT", policy, policy={"approvers": 3})
    refused(page, "Save the policy", {"Approvals expire after": "4"}, "The expiry needs a unit")
    typed = {"People who must approve": "2", "Approvals expire after": "4h", "Comment": "Audit"}
    refused(page, "Save the policy", typed, "It is now: 3 approvals")
    assert admin("GET", policy) == newer
    save(page, "Save the policy")
    row = page.get_by_role("listitem").filter(has_text=f"Policy of {environment.name}")
    expect(row).to_contain_text("2 approvals")
    expect(row).to_contain_text("expire after 4h")

    page.goto(f"{rules}checks/")
    newer = admin("PUT", checks, checks=[{"name": "theirs", "maxRestarts": 0}])
    typed = {"Checks": "- name: mine\n  maxRestarts: 5"}
    refused(page, "Save the checks", typed, "now requires theirs")
    assert admin("GET", checks) == newer
    save(page, "Save the checks")
    assert [check["name"] for check in admin("GET", checks)["checks"]] == ["mine"]

    with Receiver() as prometheus:
        endpoints = f"{environment.path}endpoints/"
        page.goto(f"{rules}endpoints/")
        newer = admin("PUT", f"{endpoints}metrics/", kind="prometheus", url=prometheus.url)
        typed = {"Name": "metrics", "Address": prometheus.url, "Bearer token": "t0ken"}
        refused(page, "Save the endpoint", typed, "an endpoint metrics that this form did not show")
        assert admin("GET", endpoints)["results"] == [newer]
        save(page, "Replace the endpoint")
        assert "token" in admin("GET", endpoints)["results"][0]["credentials"]


def test_old_forms_for_namespaces_and_a_user(visit, admin, environment, kube):
    page = visit("admin", f"/settings/{environment.path}")
    theirs, mine = f"{kube.namespace}-theirs", f"{kube.namespace}-mine"
    admin("PATCH", environment.path, namespaces=[theirs])
    refused(page, "Save the namespaces", {"Namespaces": mine}, f"Its namespaces are now {theirs}")
    assert admin("GET", environment.path)["namespaces"] == [theirs]
    save(page, "Save the namespaces")
    assert admin("GET", environment.path)["namespaces"] == [mine]

    user = f"users/{admin('POST', 'users/', name=f'user-{kube.namespace}')['id']}/"
    page.goto(f"/settings/{user}")
    admin("PATCH", user, active=False)
    typed = {"New password": "a phrase that nobody guesses"}
    refused(page, "Set the password", typed, "They are now deactivated")


def test_an_old_channel_form_and_a_second_test_message(visit, admin, server, kube):
    with Receiver() as receiver:
        receiver.drips = True  # so the first test message stays on its way
        new = {"team": server.team, "name": kube.namespace, "address": receiver.url}
        pk = admin("POST", "channels/", kind="webhook", **new)["id"]
        channel = f"channels/{pk}/"
        try:
            page = visit("admin", f"/notifications/{pk}/")
            admin("PATCH", channel, remind_minutes=15)
            refused(page, "Save", {"Remind after (minutes)": "90"}, "is due after 15 min")
            assert admin("GET", channel)["remind_minutes"] == 15
            save(page, "Save")
            assert admin("GET", channel)["remind_minutes"] == 90

            button(page, "Send a test").click()
            expect(page.locator("#deliveries li")).to_contain_text(["Test"])
            button(page, "Send a test").click()
            expect(page.get_by_text("still waiting to be delivered, so no second")).to_be_visible()
            expect(page.get_by_role("heading", level=1)).to_have_text(kube.namespace)
            expect(page.locator("#deliveries li").filter(has_text="Test")).to_have_count(1)
        finally:
            admin("DELETE", channel)
