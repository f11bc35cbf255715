import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.needs import need
from tests.support.waiting import TIMEOUT

from .app import SCREENS, App
from .chromium import launch_chromium

expect.set_options(timeout=TIMEOUT * 1000)


# Not for the whole session: Playwright keeps an asyncio loop running in this thread.
@pytest.fixture(scope="package")
def chromium():
    path = need("chromium")
    with sync_playwright() as playwright:
        yield launch_chromium(playwright, path)


@pytest.fixture
def operator(moot):
    return moot.client()


@pytest.fixture
def screen():
    return "desktop"


@pytest.fixture
def new_app(chromium, operator, screen):
    """Makes a browser that has never been signed in. Any uncaught error fails the test."""
    apps = []

    def new():
        apps.append(App(chromium.new_context(**SCREENS[screen]).new_page(), operator))
        return apps[-1]

    yield new
    for app in apps:
        app.page.context.close()
    assert [error for app in apps for error in app.errors] == []


@pytest.fixture
def app(new_app):
    return new_app()
