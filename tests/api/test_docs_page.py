import pytest
from django.conf import settings
from playwright.sync_api import expect

from tests.support.browser import PATIENCE, chromium, faults_of


@pytest.mark.browser
def test_the_docs_make_a_call_under_the_sites_policy_with_nothing_from_elsewhere(server):
    with chromium() as browser:
        page, requested, errors = browser.new_page(), [], []
        page.set_default_timeout(PATIENCE)
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        headers = page.goto(f"{server.url}/api/v1/docs/").headers
        assert headers["content-security-policy"] == settings.CONTENT_SECURITY_POLICY

        page.get_by_text("Your own account").click()
        page.get_by_text("Show the token's user and roles").click()
        page.get_by_role("button", name="Try it out").wait_for()
        assert faults_of(page) == []

        page.get_by_role("button", name="Authorize", exact=True).click()
        page.locator(".modal-ux input").fill(server.users["releaser"].token)
        page.get_by_role("button", name="Apply credentials").click()
        page.get_by_role("button", name="Close", exact=True).last.click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"name": "releaser"')

    assert errors == []
    assert [url for url in requested if not url.startswith((server.url, "blob:"))] == []
