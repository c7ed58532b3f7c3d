import pytest
from playwright.sync_api import expect

from tests.support.browser import button, set_hidden, without_reloading

SECOND, THIRD = "Approve batch 2: 1 more pod", "Approve batch 3: 2 more pods"


@pytest.fixture
def release(start):
    return start()


@pytest.fixture
def page(visit, release):
    """An approver's page, at the gate before batch 2."""
    page = visit("approver", f"/releases/{release}/")
    expect(button(page, SECOND)).to_be_enabled()
    return page


def approvers(server, release):
    rows = server.api("viewer").get(f"audit/?release={release}").json()["results"]
    return {row["batch"]: row["actor"] for row in rows if row["action"] == "approve"}


def test_a_half_typed_comment_survives_live_updates_to_the_very_end(page, colleague):
    page.locator("#pod-list-1 summary").click()
    page.get_by_label("Write to the timeline").fill("another thought")
    comment = page.get_by_label("Comment")
    comment.press_sequentially("half thought")
    for _ in "thought":
        page.keyboard.press("ArrowLeft")

    with without_reloading(page):
        for action, state in [
            ("pause", "Paused"),
            ("resume", "Awaiting"),
            ("promote", "Succeeded"),
        ]:
            colleague(action)
            expect(page.locator("#status")).to_contain_text(state)

    page.keyboard.type("a ")
    expect(comment).to_have_value("half a thought")
    expect(page.get_by_label("Write to the timeline")).to_have_value("another thought")
    expect(page.locator("#pod-list-1 li")).to_be_visible()


def test_a_dialog_shields_the_page_and_keeps_its_focus_through_live_updates(page, colleague):
    button(page, "Roll back…").click()
    button(page, SECOND).click(force=True)
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)

    button(page, "Roll back…").click()
    button(page, "Roll back").focus()
    colleague("pause")
    expect(page.locator("#status")).to_contain_text("Paused")

    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_contain_text("approver rolled it back")
    expect(page.locator("#history")).not_to_contain_text("Approved")


def test_a_stale_tab_cannot_approve(page, colleague, server, release, kube):
    page.get_by_label("Comment").fill("Seen an hour ago")
    set_hidden(page, True)
    colleague("approve", batch=2)
    server.wait_for_release(release, reason="Batch 3 needs 1 approval")

    with page.expect_response("**/approve/") as answer:
        button(page, SECOND).click()

    assert answer.value.status == 409
    expect(page.locator("#refusal")).to_have_text("Batch 3 is awaiting approval, not 2")
    expect(page.locator("#refusal")).to_be_focused()
    expect(page.get_by_label("Comment")).to_have_value("Seen an hour ago")
    assert approvers(server, release) == {2: "second-approver"}
    assert kube.images()["app:v2"] == 2


def test_a_button_that_changed_its_meaning_waits_to_be_looked_at(page, colleague, server, release):
    colleague("approve", batch=2)
    expect(button(page, THIRD)).to_be_visible()
    expect(page.locator("#changed")).to_contain_text(SECOND)

    with without_reloading(page):
        button(page, THIRD).click(force=True)
        button(page, "I have looked again").click()
    assert approvers(server, release) == {2: "second-approver"}

    button(page, THIRD).click()
    expect(page.locator("#batch-3")).to_contain_text("Approved by approver")


def test_a_lost_connection_shows_then_recovers_and_catches_up(page, colleague):
    with without_reloading(page):
        page.context.set_offline(True)
        expect(page.get_by_text("Connection lost")).to_be_visible()
        colleague("pause")
        page.context.set_offline(False)
        expect(page.locator("#status")).to_contain_text("Paused")
        expect(page.get_by_text("Connection lost")).to_be_hidden()


def test_the_list_stays_narrowed_and_live_without_fetching_itself(visit, release, colleague, kube):
    page = visit("approver")
    row = page.locator(f"#release-{release}")
    expect(row).to_contain_text("Awaiting approval")
    page.route(lambda url: "/live/" not in url, lambda route: None)  # never answered

    page.get_by_label("Search releases").fill(kube.namespace)
    page.get_by_label("Section").select_option("Needs attention")
    expect(page.get_by_text("No release matches")).to_be_visible()
    colleague("pause")

    expect(page.locator(".releases li")).to_have_count(1)
    expect(row).to_contain_text("Paused")


def test_ten_open_tabs_do_not_hang_the_site_and_a_hidden_one_rests(page, colleague):
    set_hidden(page, True)
    tabs = [page.context.new_page() for _ in range(9)]
    for tab in tabs:
        tab.goto(page.url)
    colleague("pause")
    for tab in tabs:
        expect(tab.locator("#status")).to_contain_text("Paused")
    expect(page.locator("#status")).to_contain_text("Awaiting approval")

    set_hidden(page, False)
    expect(page.locator("#status")).to_contain_text("Paused")

    button(tabs[-1], "Sign out").click()
    expect(button(tabs[-1], "Sign in")).to_be_visible()
    colleague("resume")
    expect(page.get_by_text("You are signed out")).to_be_visible()
