"""What a page draws and fetches does not grow with the fleet."""

import json
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from moot.actors.base.home import Home
from moot.storage.records import Session
from moot.storage.store import Store

from .app import agent

CALLS_FOR_A_CHANGE = 10


@pytest.fixture
def operator(moot):
    """Of a daemon that starts with 1,999 sessions, which would take long to make one by one."""
    moot.home.mkdir(mode=0o700)
    with closing(Store.for_writing(Home(str(moot.home)).database)) as store:
        store.begin(time.time())
        for number in range(1999):
            names = (f"id-{number}", f"w{number}", f"w{number}")
            store.sessions.add(Session(*names, "external", store.stamp, store.now))
        store.commit()
    return moot.client()


def test_a_page_of_2000_sessions_draws_few_and_fetches_only_what_changes(moot, operator, app):
    lead = agent(moot, operator, "lead")
    for number in range(60):
        lead.request(f"w{number}", "Go")
        operator.set_state("needs-input", f"w{number}")
    sent, received = [], []

    def listen(socket):
        socket.on("framesent", lambda frame: sent.append(json.loads(frame)))
        socket.on("framereceived", lambda frame: received.append(json.loads(frame)))

    app.page.on("websocket", listen)
    app.open("Overview")
    app.shows("2,000 live")
    app.shows("24 of 60 requests")
    expect(app.page.get_by_role("article")).to_have_count(30)
    assert app.page.locator("*").count() < 5000

    untouched = app.sessions.nth(5).element_handle()
    del sent[:], received[:]
    operator.new_session("newcomer")
    operator.kill("w1998")
    operator.delete_session("w1998")
    operator.set_state("working", "w0")
    app.shows("59 things to deal with")
    expect(app.page.locator(".tree .row").first).to_contain_text("w0Working")
    listings = {frame["id"] for frame in sent if frame["method"] == "session.list"}
    lists = [frame["result"]["sessions"] for frame in received if frame["id"] in listings]
    fetched = {session["name"] for sessions in lists for session in sessions}
    assert {"newcomer", "w0"} <= fetched <= {"newcomer", "w0", "w1998", "lead"}
    assert len(sent) <= 4 * CALLS_FOR_A_CHANGE
    assert untouched.evaluate("row => row.isConnected")

    app.field("Filter by name or state").fill("newcomer")
    expect(app.sessions).to_have_text(["newcomer"])
    app.field("Filter by name or state").fill("w199")
    expect(app.sessions).to_have_text(["w199", *(f"w199{digit}" for digit in range(8))])
    app.field("Filter by name or state").fill("")
    app.button("Show more (1,750)").click()
    expect(app.sessions).to_have_count(500)
