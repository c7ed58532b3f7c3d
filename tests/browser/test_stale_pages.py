"""Pages that were left open, dialogs, and clicks that come twice."""

import re
from functools import partial

import pytest
from playwright.sync_api import expect

from tests.support.browser import button, set_hidden
from tests.support.server import PASSWORD

SECOND, THIRD = "Approve batch 2: 1 more pod", "Approve batch 3: 2 more pods"


@pytest.fixture
def release(start, server):
    release = start()
    server.wait_for_release(release, reason="Batch 2 needs 1 approval")
    return release


def actions(server, release, actor="approver"):
    rows = server.api("viewer").get(f"audit/?release={release}").json()["results"]
    return [row["action"] for row in rows if row["actor"] == actor]


def sign_in_from(banner, name):
    with banner.page.context.expect_page() as opened:
        banner.get_by_role("link", name="Sign in").click()
    opened.value.get_by_label("User name").fill(name)
    opened.value.get_by_label("Password").fill(PASSWORD)
    button(opened.value, "Sign in").click()
    expect(button(opened.value, "Sign out")).to_be_visible()


def test_a_tab_last_seen_with_a_disabled_button_does_not_approve_a_later_batch(
    visit, start, server, kube
):
    release = start({"batches": [{"replicas": 1, "approvals": 1}, "50%", "100%"]})
    approve = partial(server.api("second-approver").post, f"releases/{release}/approve/")
    kube.patch("deployments", "web", {"spec": {"minReadySeconds": 500}})  # batch 1 cannot be ready
    approve({"batch": 1})
    page = visit("approver", f"/releases/{release}/")
    expect(page.locator("#do-approve")).to_have_text("Approve batch 2")
    set_hidden(page, True)
    kube.patch("deployments", "web", {"spec": {"minReadySeconds": 0}})
    server.wait_for_release(release, reason="Batch 2 needs 1 approval")
    approve({"batch": 2})
    server.wait_for_release(release, reason="Batch 3 needs 1 approval")

    set_hidden(page, False)
    button(page, THIRD).click(force=True)

    expect(page.locator("#changed")).to_contain_text("It said “Approve batch 2”")
    assert actions(server, release) == []


def test_a_dialog_keeps_the_keyboard_and_what_it_asked(visit, release, server, colleague):
    page = visit("approver", f"/releases/{release}/")
    button(page, "Roll back…").click()
    expect(page.locator("#cancel-rollback")).to_be_focused()
    for _ in range(6):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate("document.activeElement.matches('body, dialog, dialog *')")
    page.keyboard.press("Escape")

    button(page, "Promote…").click()
    colleague("approve", batch=2)
    button(page, "Skip the last gate").click()

    expect(page.locator("#refusal")).to_contain_text("changed since you saw it")
    assert actions(server, release) == ["refused"]


def test_an_old_resume_leaves_a_later_pause_and_its_link_can_be_clicked(visit, release, colleague):
    colleague("pause")
    page = visit("approver", f"/releases/{release}/")
    set_hidden(page, True)
    colleague("resume")
    colleague("pause", comment="See https://tickets.example.com/7.")

    button(page, "Resume the release").click()

    expect(page.locator("#refusal")).to_contain_text("nothing was done")
    expect(page.locator("#status")).to_contain_text("second-approver paused the release: See")
    for place in ("#status", "#events"):
        link = page.locator(place).get_by_role("link", name="tickets.example.com").last
        expect(link).to_have_attribute("href", "https://tickets.example.com/7")
    page.goto(f"/releases/{release}/record/")
    expect(page.locator("dd").get_by_role("link", name="tickets.example.com")).to_be_visible()


def test_a_double_click_approves_once_and_shows_no_error(visit, release, server):
    page = visit("approver", f"/releases/{release}/")
    set_hidden(page, True)  # or the button would change between the clicks
    expect(button(page, SECOND)).to_be_enabled()
    unanswered = []

    def answer_only_the_second(route):
        if unanswered:
            return route.continue_()
        unanswered.append(route.fetch(max_redirects=0))
        return route.fulfill(status=204)  # the page stays, as while an answer is on its way

    page.route("**/approve/", answer_only_the_second)
    with page.expect_response("**/approve/"):
        button(page, SECOND).click(no_wait_after=True)
    button(page, SECOND).click()

    expect(page.locator("#batch-2")).to_contain_text("Approved by approver")
    expect(page.locator("#refusal")).to_have_count(0)
    assert actions(server, release) == ["approve"]


def test_a_page_works_on_after_signing_in_again_from_its_banner(visit, release):
    page = visit("approver", f"/releases/{release}/")
    page.context.clear_cookies(name="rolloutweb_session")
    set_hidden(page, True)
    set_hidden(page, False)
    sign_in_from(page.locator("#signed-out"), "approver")

    button(page, "Pause").click()

    expect(page.locator("#status")).to_contain_text("approver paused the release")


def test_a_comment_outlasts_a_session_that_has_expired(visit, release):
    page = visit("approver", f"/releases/{release}/")
    page.get_by_label("Comment").fill("Errors are up")
    page.context.clear_cookies(name="rolloutweb_session")
    button(page, "Pause").click()
    page.get_by_label("User name").fill("approver")
    page.get_by_label("Password").fill(PASSWORD)
    button(page, "Sign in").click()

    expect(page.get_by_label("Comment")).to_have_value("Errors are up")
    button(page, "Pause").click()
    expect(page.locator("#status")).to_contain_text("approver paused the release: Errors are up")
    expect(page.get_by_label("Comment")).to_have_value("")


def test_a_form_outlasts_a_server_that_is_down_and_a_session_that_has_expired(
    visit, admin, environment
):
    page = visit("admin", f"/rules/{environment.path}")
    page.get_by_label("Approvals expire after").fill("4h")
    page.context.set_offline(True)
    button(page, "Save the policy").click()
    expect(page.locator("#unanswered")).to_be_visible()
    page.context.set_offline(False)
    page.context.clear_cookies(name="rolloutweb_session")
    button(page, "Save the policy").click()
    expect(page.locator("#unanswered")).to_be_hidden()
    sign_in_from(page.locator("#unsent"), "viewer")
    with page.expect_response(lambda answer: "/signed-in/" in answer.url and answer.status == 401):
        button(page, "Save the policy").click()
    page.context.clear_cookies(name="rolloutweb_session")
    sign_in_from(page.locator("#unsent"), "admin")
    expect(page.locator("#unsent")).to_be_hidden()
    assert admin("GET", f"{environment.path}policy/")["policy"]["approval_expiry"] == 0

    button(page, "Save the policy").click()

    expect(page.get_by_role("heading", name="Rules")).to_be_visible()
    assert admin("GET", f"{environment.path}policy/")["policy"]["approval_expiry"] == 4 * 3600


def test_a_reason_that_never_arrived_is_still_there(visit, release):
    path = f"/releases/{release}/reject/"
    page = visit("approver", path)
    page.get_by_label("Reason").fill("Errors are up")
    page.context.set_offline(True)
    button(page, "Reject and roll back").click()
    expect(page.get_by_label("Reason")).to_have_count(0)  # the browser's own error page
    page.context.set_offline(False)

    page.goto(path)

    expect(page.get_by_label("Reason")).to_have_value("Errors are up")


def test_the_second_click_of_a_double_click_does_nothing_on_the_next_page(visit, release, server):
    page = visit("approver", f"/releases/{release}/")
    second = {"type": "mousePressed", "button": "left", "clickCount": 2}
    button(page, "Pause").scroll_into_view_if_needed()
    box = button(page, "Pause").bounding_box()
    second |= {"x": box["x"] + 5, "y": box["y"] + 5}
    mouse = page.context.new_cdp_session(page)
    mouse.send("Input.dispatchMouseEvent", second)
    mouse.send("Input.dispatchMouseEvent", second | {"type": "mouseReleased"})
    expect(button(page, "Pause")).to_be_focused()

    button(page, SECOND).click()

    expect(page.locator("#batch-2")).to_contain_text("Approved by approver")
    assert actions(server, release) == ["approve"]


def test_a_form_that_is_on_its_way_is_not_sent_again(visit, release):
    page = visit("approver", f"/releases/{release}/reject/")
    page.get_by_label("Reason").fill("No")
    sent = []

    def leave_the_page_as_it_is(route):
        sent.append(route.request.method)
        route.fulfill(status=204)

    page.route("**/reject/", leave_the_page_as_it_is)
    with page.expect_response("**/reject/"):
        button(page, "Reject and roll back").click(no_wait_after=True)
    button(page, "Reject and roll back").click()
    page.get_by_role("link", name="Cancel").click()

    expect(button(page, SECOND)).to_be_enabled()
    assert sent == ["POST"]


def test_a_rollback_dialog_stays_true_if_a_batch_begins_behind_it(visit, start, server, kube):
    release = start({"batches": [{"replicas": 1, "approvals": 1}, "100%"]})
    page = visit("approver", f"/releases/{release}/")
    button(page, "Roll back…").click()
    set_hidden(page, True)
    server.api("second-approver").post(f"releases/{release}/approve/", {"batch": 1})
    server.wait_for_release(release, reason="Batch 2 needs 1 approval")

    expect(page.get_by_role("dialog")).to_contain_text("If a batch begins before you confirm, that")
    button(page, "Roll back").click()

    server.wait_for_release(release, state="rolled_back")
    assert kube.images() == {"app:v1": 4}


@pytest.mark.parametrize("decision", ["reject", "override"])
def test_a_question_that_was_left_open_is_asked_again(visit, release, server, colleague, decision):
    page = visit("admin", f"/releases/{release}/{decision}/")
    page.get_by_label("Reason").fill("Thought it over")
    colleague("approve", batch=2)
    server.wait_for_release(release, reason="Batch 3 needs 1 approval")
    if decision == "override":
        colleague("pause", comment="Errors are up")

    page.locator("main button").click()

    expect(page.locator("#refusal")).to_contain_text("changed since you saw it")
    now = (
        "Reject batch 3"
        if decision == "reject"
        else "release stays paused until someone resumes it"
    )
    expect(page.locator("main")).to_contain_text(now)
    expect(page.get_by_label("Reason")).to_have_value("Thought it over")
    assert actions(server, release, "admin") == ["refused"]
    if decision == "override":
        page.locator("main button").click()
        expect(page.locator("#status")).to_contain_text("second-approver paused the release")
        expect(page.locator("main")).to_contain_text("Thought it over")
        expect(page.locator("main")).not_to_contain_text(re.compile("shipped", re.IGNORECASE))
