"""Real agent CLIs, run from the web app."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.gateway.web.app import SCREENS, App
from tests.gateway.web.chromium import launch_chromium
from tests.support.needs import need
from tests.support.waiting import TIMEOUT

from .model import run, say
from .permissions import each_asking_agent, made, touch
from .worker import at_rest


@pytest.fixture
def app(moot):
    expect.set_options(timeout=TIMEOUT * 1000)
    with sync_playwright() as playwright:
        phone = launch_chromium(playwright, need("chromium")).new_context(**SCREENS["phone"])
        app = App(phone.new_page(), moot.client())
        yield app
    assert app.errors == []


@each_asking_agent
def test_an_agent_is_woken_approved_and_denied_from_a_phone(moot, model, app, agent):
    model.script(agent, touch(agent, "first"), touch(agent, "second"))
    moot("session", "new", "worker", "--agent", agent, "--approvals", "ask")
    app.open("Sessions", "worker")
    app.write("Message worker", "Make two files.")
    app.shows("It is being woken.")
    app.go("Overview")
    app.shows("touch first")
    assert "Make two files." in model.texts(agent)[0]
    assert made(moot) == set()
    app.button("Approve").click()
    app.shows("touch second")
    app.button("Say why not…").click()
    app.write("Why not", "One is enough", "Deny")
    app.shows("Nothing needs you.")
    assert at_rest(moot).runs == 1
    assert made(moot) == {"first"}
    assert "One is enough" in model.texts(agent)[-1]


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_an_agents_output_reads_as_steps(moot, model, app, agent):
    model.script(agent, run("moot session list"), say("All is well."))
    moot("session", "new", "worker", "--agent", agent, "--prompt", "Look around.")
    at_rest(moot)
    app.open("Sessions", "worker")
    app.page.get_by_role("link", name="Output").click()
    expect(app.page.locator(".step.used")).to_contain_text("moot session list")
    expect(app.page.locator(".step.got")).to_contain_text("worker")
    expect(app.page.locator(".step.said, .step.streamed")).to_have_text("All is well.")
    assert not any('{"type"' in text for text in app.page.locator(".plain").all_inner_texts())
    app.page.get_by_role("link", name="Show the raw output").click()
    app.shows('{"type"')
