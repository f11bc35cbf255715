"""An action applies to exactly what the person saw, and the page says what came of it."""

import json

import pytest
from playwright.sync_api import expect

from .app import agent, on_every_screen

# The page's clock stands still meanwhile, so a slow machine cannot turn two taps into slow ones.
_A_MOMENT_MS = 200


def centre(button):
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def tap(app, screen, point):
    (app.page.touchscreen.tap if screen == "phone" else app.page.mouse.click)(*point)


def stop_the_clock(app):
    expect(app.page.locator("[aria-disabled]")).to_have_count(0)
    app.page.clock.pause_at(app.page.evaluate("Date.now()") / 1000 + 5)


def until_it_has_caught_up(app, operator):
    """Its calls are answered in order, so whatever a tap has sent has been carried out by then."""
    app.page.clock.resume()
    operator.send("operator", "A sign")
    expect(app.page.get_by_role("navigation")).to_contain_text(f"{unread(operator)} unread")


def unread(operator):
    return operator.fleet_status().unread


@on_every_screen
@pytest.mark.parametrize("place", ["Jail", "Overview"])
def test_a_double_tap_releases_one_notice(moot, operator, app, screen, place):
    worker = agent(moot, operator, "worker")
    for text in ("one", "two"):
        operator.notify("worker", text, "pr", "eve")
    app.page.clock.install()
    app.open(place)
    for left in (1, 0):
        app.button("Read").first.click()
        expect(app.button("Read")).to_have_count(left)
    stop_the_clock(app)
    point = centre(app.button("Release to worker").first)
    tap(app, screen, point)
    app.shows("Released.")
    app.page.clock.run_for(_A_MOMENT_MS)
    tap(app, screen, point)
    until_it_has_caught_up(app, operator)
    app.shows("Released.")
    assert len(worker.read("inbox:").messages) == len(operator.jailed().jailed) == 1


@on_every_screen
def test_a_button_that_has_just_come_under_the_finger_takes_no_press(moot, operator, app, screen):
    ann, bob = agent(moot, operator, "ann"), agent(moot, operator, "bob")
    first = ann.ask_approval("Bash", json.dumps({"command": "ls"}))
    second = bob.ask_approval("Bash", json.dumps({"command": "rm"}))
    app.page.clock.install()
    app.open("Overview")
    expect(app.button("Approve")).to_have_count(2)
    stop_the_clock(app)
    point = centre(app.button("Approve").first)
    ann.cancel_request(first.request_id)
    expect(app.button("Approve")).to_have_count(1)
    assert centre(app.button("Approve")) == point
    app.page.clock.run_for(_A_MOMENT_MS)
    tap(app, screen, point)
    until_it_has_caught_up(app, operator)
    assert bob.wait_approval(second.request_id, timeout=0).verdict == "pending"
    app.press("Approve")
    assert bob.wait_approval(second.request_id).verdict == "approved"


@on_every_screen
def test_a_release_to_an_ended_session_warns_and_a_rejection_delivers_nothing(moot, operator, app):
    operator.new_session("worker", command=["true"])
    operator.kill("worker")
    operator.notify("worker", "**one** `two`", "pr", "eve")
    operator.notify("worker", "spam", "pr", "mallory")
    app.open("Jail")
    app.press("Reject", app.message("mallory"))
    app.shows("Rejected.")
    expect(app.message("mallory").get_by_role("button")).to_have_text(["Close"])
    app.press("Read")
    expect(app.page.locator("blockquote")).to_have_text("**one** `two`")
    app.press("Release to worker")
    expect(app.message("eve")).to_contain_text("worker has ended (killed), so nothing will read")
    expect(app.message("eve")).not_to_contain_text("--revive")
    assert [m.body for m in operator.conversation("worker").messages] == ["**one** `two`"]


@on_every_screen
def test_a_deleted_session_is_never_drawn_as_the_person(moot, operator, app):
    lead = agent(moot, operator, "lead")
    operator.new_session("doomed")
    lead.request("doomed", "Go")
    app.open("Requests")
    graph = app.page.get_by_role("figure")
    expect(graph).to_contain_text("doomed")
    drawn = app.page.evaluate_handle(
        """() => { const seen = [];
            new MutationObserver(() => seen.push(document.querySelector("main").innerText))
                .observe(document.body, {subtree: true, childList: true, characterData: true});
            return seen; }"""
    )
    operator.kill("doomed")
    operator.delete_session("doomed")
    expect(graph.filter(has_not_text="Deleted")).to_have_count(0)
    assert drawn.json_value()
    assert not any("You" in text for text in drawn.json_value())
