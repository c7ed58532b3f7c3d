"""Chromium, for tests. Without one they fail; they are never skipped."""

import os
import shutil
from contextlib import contextmanager

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import Error, expect, sync_playwright

from tests.support.server import PASSWORD

PATIENCE = 60_000
# Halfway from light to dark, a colour has no contrast.
_NO_TRANSITIONS = """() => {
    const sheet = new CSSStyleSheet();
    sheet.replaceSync("*, ::before, ::after { transition: none !important }");
    document.adoptedStyleSheets = [sheet];
}"""
# The rules that a change of colours or of width can break.
_VISUAL = ["color-contrast", "link-in-text-block", "scrollable-region-focusable"]
# The headless shell needs a quarter less CPU time in these tests.
_PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser"]
_SESSIONS = {}
_HOW = (
    "Install Chromium (`apt-get install chromium`, or `playwright install --with-deps chromium`), "
    "or set ROLLOUTWEB_CHROMIUM to its path."
)


@contextmanager
def chromium():
    """While it is open, this thread runs an event loop, in which Django's ORM refuses to work."""
    on_path = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(
                executable_path=os.environ.get("ROLLOUTWEB_CHROMIUM") or on_path
            )
        except Error as error:
            pytest.fail(f"The browser did not start. {_HOW}\n{error}", pytrace=False)
        yield browser
        browser.close()


class Visitors:
    """Signs people in, each in a profile of their own, and collects script and policy errors."""

    def __init__(self, browser, server):
        self._browser, self._server, self._contexts = browser, server, []
        self.errors = []

    def __call__(self, name, path="/", **options):
        context = self._browser.new_context(base_url=self._server.url, **options)
        self._contexts.append(context)
        context.set_default_timeout(PATIENCE)
        context.on("weberror", lambda error: self.errors.append(str(error.error)))
        context.on("console", self._note)
        # Checking a password is slow by design, so a session serves for as long as it lasts.
        context.add_cookies(_SESSIONS.get(name, []))
        page = context.new_page()
        page.goto(path)
        if "/login/" not in page.url:
            return page
        page.get_by_label("User name").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("button", name="Sign out").wait_for()
        _SESSIONS[name] = context.cookies()
        return page

    def close(self):
        for context in self._contexts:
            context.close()

    def _note(self, message):
        if "Content Security Policy" in message.text:
            self.errors.append(message.text)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def faults_of(page):
    """What axe-core finds serious on a light desktop or a dark phone, and any sideways scroll."""
    options = {"resultTypes": ["violations"], "iframes": False, "preload": False}
    page.evaluate(_NO_TRANSITIONS)
    page.set_viewport_size({"width": 1280, "height": 800})
    page.emulate_media(color_scheme="light")
    page.evaluate(Axe().axe_script)
    run = "options => axe.run(options).then(results => results.violations)"
    violations = page.evaluate(run, options)
    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    violations += page.evaluate(run, options | {"runOnly": _VISUAL})
    faults = [
        f"{violation['id']}: {node['html'][:120]}"
        for violation in violations
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"][:3]
    ]
    width = page.evaluate("document.documentElement.scrollWidth")
    return faults + [f"{width} px wide"] * (width > 375)


@contextmanager
def without_reloading(page):
    page.evaluate("window.sameDocument = true")
    yield
    assert page.evaluate("window.sameDocument"), "the page was loaded again"


def set_hidden(page, hidden):
    """A headless browser's tabs are always visible, so this plays the browser's part."""
    page.evaluate(
        """hidden => {
            Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        hidden,
    )
