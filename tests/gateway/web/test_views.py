import re

from playwright.sync_api import expect

from .app import agent, on_every_screen


@on_every_screen
def test_the_tree_follows_the_fleet_live(moot, operator, app):
    app.open()
    app.shows("No sessions yet")
    lead = agent(moot, operator, "lead")
    operator.new_session("loner")
    lead.new_session("worker")
    expect(app.sessions).to_have_text(["lead", "worker", "loner"])
    operator.set_state("needs-input", "worker")
    expect(app.page.locator('[aria-level="2"]')).to_contain_text("Needs input")
    lead.request("worker", "done?")
    app.shows("waits on worker")

    app.button("Children of lead").click()
    expect(app.sessions).to_have_text(["lead", "loner"])
    app.field("Filter by name or state").fill("needs")
    expect(app.sessions).to_have_text(["lead", "worker"])
    app.field("Filter by name or state").fill("")
    operator.kill("lead")
    operator.delete_session("lead")
    expect(app.sessions).to_have_text(["loner", "worker"])
    app.go("Overview")
    app.shows("Waits for a person")


def test_requests_are_pictured_with_their_cycle_and_the_operator_answers(moot, operator, app):
    one, two, three = (agent(moot, operator, name) for name in ("one", "two", "three"))
    app.open("Requests")
    app.shows("No open requests")
    one.request("two", "a")
    two.request("three", "b")
    three.request("one", "c")
    asked = three.request("operator", "may I?")
    parties = app.page.get_by_role("figure").get_by_role("link")
    waits = ["one.*on two", "two.*on three", "three.*on one, operator", "operator"]
    expect(parties).to_have_text([re.compile(f"^{wait}") for wait in waits])
    lefts = [party.bounding_box()["x"] for party in parties.all()]
    assert lefts == sorted(set(lefts))

    app.field("Answer three").fill("yes")
    operator.kill("two")
    app.shows("Its target was killed")
    app.page.keyboard.press("Enter")
    expect(app.message("may I?").filter(has_text="Answered.")).to_be_visible()
    assert three.wait_requests([asked.request_id]).outcomes[0].answer == "yes"


@on_every_screen
def test_a_room_has_its_stream_and_its_context_with_history(moot, operator, app):
    worker = agent(moot, operator, "worker")
    operator.create_room("release")
    worker.join("release")
    app.open("Rooms", "release")
    app.shows("Nothing has been posted")
    worker.post("release", "ready")
    app.write("Post to release", "ship it", "Post")
    app.shows("It wakes worker.")
    expect(app.bodies).to_have_text(["ready", "ship it"])

    app.switch_to("Context")
    app.shows("The context is empty.")
    worker.append_context("release", "Friday")
    app.write("Add a line to the context", "no, Monday", "Add")
    context = app.page.locator(".context")
    expect(context).to_have_text("Friday\nno, Monday")
    app.page.get_by_role("button", name="Revision 1 worker").click()
    expect(context).to_have_text("Friday")
    assert operator.context("release").text == "Friday\nno, Monday"
    assert app.fits_the_screen()


@on_every_screen
def test_a_jailed_notice_is_read_and_then_released(moot, operator, app):
    worker = agent(moot, operator, "worker")
    app.open("Jail")
    app.shows("The jail is empty")
    operator.notify("worker", "please merge", "pr", "stranger")
    expect(app.message("stranger")).not_to_contain_text("please merge")
    app.button("Read").click()
    app.shows("please merge")
    assert not worker.read("inbox:").messages

    app.press("Release to worker")
    expect(app.message("stranger")).to_contain_text("Released.")
    app.shows("The jail is empty")
    assert [message.body for message in worker.read("inbox:").messages] == ["please merge"]


@on_every_screen
def test_search_finds_pages_and_filters_and_leads_to_the_conversation(moot, operator, app):
    worker = agent(moot, operator, "worker")
    for number in range(50):
        worker.pub("review/login", f"cookie {number}")
    operator.send("worker", "the Cookie is strict")
    operator.send("worker", "something else")
    app.open("Search")
    app.field("Search messages").fill('"( NEAR *')
    app.shows("No message has those words")
    app.field("Search messages").fill("cookie")
    app.button("Load more results").click()
    expect(app.page.locator("mark")).to_have_count(51)
    app.field("Sender").fill("operator")
    expect(app.bodies).to_have_text(["the Cookie is strict"])
    assert app.fits_the_screen()

    app.message("strict").get_by_role("link", name="worker").click()
    expect(app.bodies).to_have_text(["the Cookie is strict", "something else"])
    app.page.go_back()
    expect(app.field("Search messages")).to_have_value("cookie")


def test_the_keyboard_alone_reaches_a_session_and_writes_to_it(moot, operator, app):
    operator.new_session("first")
    second = agent(moot, operator, "second")
    app.open()
    keys = app.page.keyboard
    for key, name in ("j", "first"), ("j", "second"), ("k", "first"), ("j", "second"):
        keys.press(key)
        expect(app.field(f"Message {name}")).to_be_visible()
    keys.type("cjk")
    keys.press("Shift+Enter")
    keys.type("2/?\n")
    app.shows("Sent.")
    assert second.read("inbox:").messages[0].body == "jk\n2/?"

    keys.press("Escape")
    keys.press("f")
    expect(app.field("Filter by name or state")).to_be_focused()
    keys.press("Escape")
    keys.press("?")
    expect(app.page.get_by_role("dialog")).to_be_visible()
    keys.press("Escape")
    keys.press("6")
    app.shows("No rooms")
    keys.press("/")
    expect(app.field("Search messages")).to_be_focused()


@on_every_screen
def test_markup_in_any_field_shows_as_text(moot, operator, app):
    name, topic = "<b>&amp;\"'", "a<i/&lt;\"'"
    markup = "<img src=x onerror=alert(1)></div><b>bold</b>" + "w" * 120
    evil = agent(moot, operator, name, title=markup)
    evil.send("operator", markup + "\u202e\x1b", thread_id=markup, reply_to=topic)
    evil.request("operator", markup)
    evil.pub(topic, markup)
    operator.create_room(name, markup)
    evil.post(name, markup)
    evil.append_context(name, markup)
    operator.notify(name, markup, "pr", name)

    def shows_as_text(text=markup):
        expect(app.page.locator("main").get_by_text(text).last).to_be_attached()
        expect(app.page.locator("b, i, img:not(.logo)")).to_have_count(0)
        assert app.fits_the_screen()

    app.open("Inbox")
    shows_as_text(markup + r"\u202e\u001b")
    for place in ("Sessions", name), ("Requests",), ("Topics", topic), ("Rooms", name):
        app.go(*place)
        expect(app.bodies.first).to_contain_text(markup)
        shows_as_text()
    app.switch_to("Context")
    expect(app.page.locator(".context")).to_have_text(markup)
    app.go("Jail")
    app.button("Read").click()
    shows_as_text()
    app.go("Search")
    app.field("Search messages").fill("<b>bold</b>")
    shows_as_text()


def test_the_page_loads_only_from_the_gateway_and_only_waits_while_the_fleet_is_quiet(
    operator, app
):
    urls, calls = [], []
    app.page.on("request", lambda request: urls.append(request.url))
    app.page.on("websocket", lambda socket: socket.on("framesent", lambda f: calls.append(f)))
    app.page.clock.install()
    app.open()
    app.shows("No sessions yet")
    settled = len(calls)
    app.page.clock.run_for(15_000)
    app.page.evaluate("0")
    assert settled
    assert [call for call in calls[settled:] if '"fleet.watch"' not in call] == []
    origin = operator.call("web.link")["url"].partition("#")[0]
    assert [url for url in urls if not url.startswith(origin)] == []


def test_the_app_covers_every_project(moot, operator, app):
    operator.init_project("/srv/shop")
    operator.new_session("reviewer")
    operator.new_session("shop::reviewer")
    operator.pub("shop::ship/chat", "news of the shop")
    app.open()
    expect(app.sessions).to_have_text(["reviewer", "shop::reviewer"])
    app.page.get_by_role("link", name="Topics").click()
    app.page.get_by_role("link", name="shop::ship/chat").click()
    app.shows("news of the shop")
