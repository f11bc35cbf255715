"""The web app as a person uses it: by the labels on its controls.

The page says what came of an action at once, but its lists follow up to a second later, and a new
view comes a moment after its link is clicked. Playwright waits for an element that is missing, but
fails at once on one too many. So a test first waits for a sign of the very state that it acts on.
"""

import re

import pytest
from playwright.sync_api import expect

from tests.support.waiting import TIMEOUT

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 360, "height": 720}, "is_mobile": True, "has_touch": True},
}

on_every_screen = pytest.mark.parametrize("screen", SCREENS)


class App:
    def __init__(self, page, operator):
        self.page = page
        self.errors = []
        self.bodies = page.locator("main .body")
        self.sessions = page.locator(".tree .row-title")
        self._operator = operator
        page.set_default_timeout(TIMEOUT * 1000)
        page.on("pageerror", lambda error: self.errors.append(error.stack))

    def open(self, section="Sessions", entry="", **link):
        self.page.goto(self._operator.call("web.link", link)["url"])
        expect(self.heading("Overview")).to_be_visible()
        if section != "Overview":
            self.go(section, entry)

    def go(self, section, entry=""):
        link = self.page.get_by_role("navigation").get_by_role("link", name=section)
        expect(self.page.get_by_role("navigation")).to_be_visible()
        if not link.is_visible():
            self.button("More").click()
        link.click()
        expect(self.page).to_have_title(re.compile(f"{section} · moot$"))
        if entry:
            self.page.locator(".list .row-title").get_by_text(entry, exact=True).click()
        expect(self.heading(entry or section)).to_be_visible()

    def heading(self, name):
        return self.page.get_by_role("heading", name=name, exact=True, level=1)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def press(self, name, within=None):
        """For a button that changes something, or is in a list of things to deal with.

        An update can move it between Playwright's last look and its click, and the page ignores
        such a click on purpose. So this checks that a click can reach it, and then does not aim.
        """
        button = (within or self.page).get_by_role("button", name=name, exact=True)
        expect(button).to_have_count(1)
        button.click(trial=True)
        button.dispatch_event("click")

    def switch_to(self, tab):
        self.link(tab).click()
        expect(self.link(tab)).to_have_attribute("aria-current", "page")

    def write(self, label, text, verb="Send"):
        self.field(label).fill(text)
        form = self.page.locator("form").filter(has=self.field(label))
        form.get_by_role("button", name=verb, exact=True).click()

    def message(self, text):
        return self.page.get_by_role("article").filter(has_text=text)

    def shows(self, text):
        expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()

    def fits_the_screen(self):
        widest = self.page.evaluate(
            """Math.max(...[...document.querySelectorAll("html, .scroller")].map(
                (pane) => pane.scrollWidth - pane.clientWidth))"""
        )
        return widest <= 0


def agent(moot, operator, name, **options):
    """Makes a session, and returns a handle that acts as it."""
    operator.new_session(name, **options)
    return moot.client(name)
