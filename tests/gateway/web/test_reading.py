"""The reader's place is kept, only what was seen is marked, and threads can be followed."""

import re

from playwright.sync_api import expect

from .app import agent, on_every_screen
from .traffic import bodies, call_many, calls_of

pytestmark = on_every_screen


def fill_inbox(moot, name, count):
    call_many(moot, "msg.send", [{"to": name, "body": f"note {n}."} for n in range(count)])


def fill_room(moot, room, numbers):
    call_many(moot, "room.post", [{"room": room, "body": f"post {n}."} for n in numbers])


def scroll_to(app, text):
    """Returns a function that checks that the message is still there, to the pixel."""
    message = app.message(text)
    message.evaluate("card => card.scrollIntoView({block: 'start'})")
    expect(app.button("Newest messages")).to_be_visible()

    def offset():
        return message.evaluate(
            """(card) => card.getBoundingClientRect().y -
                card.closest(".timeline").getBoundingClientRect().y"""
        )

    before = offset()

    def is_in_place():
        expect(message).to_be_in_viewport()
        assert abs(offset() - before) <= 1

    return is_in_place


def test_mark_as_read_takes_from_an_agent_only_what_was_on_the_screen(moot, operator, app):
    worker = agent(moot, operator, "worker")
    fill_inbox(moot, "worker", 120)
    app.open("Sessions", "worker")
    app.shows(re.compile(r"Mark \d+ of 120"))
    is_in_place = scroll_to(app, "note 75.")
    operator.send("worker", "STOP")
    app.press(re.compile(r"Mark \d+ of 121"))
    expect(app.message("note 76.")).not_to_contain_text("Unread")
    is_in_place()

    left = bodies(worker)
    assert {"STOP", "note 0.", "note 69.", "note 95."} <= set(left)
    assert "note 119." not in left
    worker.ack("inbox:", all=True)
    expect(app.message("Unread")).to_have_count(0)
    is_in_place()


def test_marking_all_of_ones_own_inbox_says_how_much_was_not_seen(moot, operator, app):
    fill_inbox(moot, "operator", 121)
    app.open("Inbox")
    app.press(re.compile(r"Mark all 121, 11\d unseen"))
    expect(app.button("Mark as read")).to_be_disabled()
    assert bodies(operator) == []


def test_the_place_outlasts_other_views_an_outage_and_a_reload(moot, operator, app):
    operator.create_room("plan")
    fill_room(moot, "plan", range(130))
    app.open("Rooms", "plan")
    app.button("Load older messages").click()
    is_in_place = scroll_to(app, "post 40.")
    app.switch_to("Context")
    app.shows("The context is empty.")
    app.switch_to("Stream")
    is_in_place()
    app.go("Inbox")
    app.page.go_back()
    is_in_place()

    moot.kill_daemon()
    app.shows("Reconnecting")
    moot("daemon", "start")
    expect(app.page.get_by_text("Reconnecting")).to_be_hidden()
    is_in_place()
    app.page.reload()
    is_in_place()
    app.button("Newest messages").click()
    expect(app.message("post 129.")).to_be_in_viewport()


def test_a_busy_room_keeps_the_page_small_and_the_reader_in_place(moot, operator, app):
    operator.create_room("busy")
    fill_room(moot, "busy", range(50))
    calls = calls_of(app)
    app.open("Rooms", "busy")
    is_in_place = scroll_to(app, "post 5.")
    app.field("Post to busy").fill("half a thought")
    fill_room(moot, "busy", range(50, 3000))
    expect(app.button("Load newer messages")).to_be_attached()
    is_in_place()
    expect(app.field("Post to busy")).to_be_focused()
    assert app.bodies.count() <= 300

    app.button("New messages").click()
    expect(app.message("post 2999.")).to_be_in_viewport()
    assert calls.count("msg.read") < 30  # all the posts would take 60
    fill_room(moot, "busy", range(3000, 4400))
    expect(app.message("post 4399.")).to_be_in_viewport()
    assert app.page.locator("main *").count() < 2500


def test_the_mail_of_others_does_not_make_a_conversation_fetch_again(moot, operator, app):
    worker, other = agent(moot, operator, "worker"), agent(moot, operator, "other")
    worker.send("other", "the first")
    calls = calls_of(app)
    app.open("Sessions", "worker")
    app.shows("the first")
    operator.send("other", "not for worker")
    other.send("operator", "nor is this")
    expect(app.page).to_have_title(re.compile(r"^\(1\)"))
    assert calls.count("msg.list") == 1

    other.ack("inbox:", all=True)
    expect(app.message("Unread")).to_have_count(0)
    worker.send("other", "second")
    app.shows("second")


def test_a_redraw_between_press_and_release_loses_no_click(moot, operator, app):
    operator.pub("builds", "one")
    app.open("Topics")
    app.page.locator(".row", has_text="builds").hover()
    app.page.mouse.down()
    operator.pub("builds", "two")
    app.shows("2 messages")
    app.page.mouse.up()
    expect(app.bodies).to_have_text(["one", "two"])


def test_interleaved_threads_are_told_apart_followed_and_answered_in(moot, operator, app):
    api = agent(moot, operator, "api")
    port, tls = (api.pub("design", text).id for text in ("Which port?", "Use TLS?"))
    for thread, text in (port, "7400"), (tls, "of course"), (port, "or 7401"):
        api.pub("design", text, thread_id=thread)
    app.open("Topics", "design")
    quotes = ["api: Which port?", "api: Use TLS?", "api: Which port?"]
    expect(app.page.locator(".origin")).to_have_text(quotes)

    app.link("2 replies").click()
    app.write("Reply in this thread", "7400 it is", "Publish")
    expect(app.bodies).to_have_text(["Which port?", "7400", "or 7401", "7400 it is"])
    assert bodies(api, "design", all=True, thread_id=port)[-1] == "7400 it is"
    app.link("All messages").click()
    expect(app.link("3 replies")).to_be_visible()


def test_a_message_in_the_inbox_is_replied_to_in_its_thread(moot, operator, app):
    api = agent(moot, operator, "api")
    report = api.send("operator", "The build is red.")
    api.send("operator", "Something else.")
    app.open("Inbox")
    app.message("is red").get_by_role("link", name="Reply").click()
    app.write("Reply to api in this thread", "Fix it.")
    expect(app.bodies).to_have_text(["The build is red.", "Fix it."])
    assert bodies(api, thread_id=report.id) == ["Fix it."]


def test_every_message_has_an_address(moot, operator, app):
    operator.new_session("worker")
    fill_inbox(moot, "worker", 60)
    app.open("Sessions", "worker")
    address = app.message("note 20.").get_by_label("Link to this message").evaluate("a => a.href")
    call_many(moot, "msg.send", [{"to": "worker", "body": "later"}] * 200)
    app.page.goto("about:blank")
    app.page.goto(address)
    expect(app.page.locator("article[aria-current] .body")).to_have_text("note 20.")
    expect(app.message("note 20.")).to_be_in_viewport()
    expect(app.bodies).to_have_count(70)
    app.button("Load newer messages").click()
    expect(app.bodies).to_have_count(120)

    app.page.goto(address.partition("at=")[0] + "at=msg_0000000000000001")
    app.shows("That message is no longer here.")
    operator.kill("worker")
    operator.delete_session("worker")
    app.shows("This session has been deleted.")
    app.page.goto(address)
    app.shows("There is no such session")


def test_long_topic_names_differ_and_the_filter_and_place_are_kept(moot, operator, app):
    names = [f"review/authentication-service/run-2026-03-02-{n:04}/chat" for n in range(200)]
    call_many(moot, "msg.pub", [{"topic": name, "body": "x"} for name in names])
    app.open("Topics")
    titles, filter = app.page.locator(".list .row-title"), app.field("Filter topics")
    title = titles.filter(has_text="0085")
    assert title.evaluate("title => title.scrollWidth <= title.clientWidth")
    title.scroll_into_view_if_needed()  # the page hears of it a frame later, which a click awaits
    title.click()
    heading = app.page.locator("main h1")
    assert heading.evaluate("title => title.scrollWidth <= title.clientWidth")
    app.page.go_back()
    expect(title).to_be_in_viewport()
    app.go("Inbox")
    app.page.go_back()
    expect(title).to_be_in_viewport()

    filter.fill("0085 AUTH")
    filter.press("Escape")
    expect(filter).not_to_be_focused()
    app.go("Inbox")
    app.page.go_back()
    expect(filter).to_have_value("0085 AUTH")
    expect(titles).to_have_text([names[85]])


def test_all_members_of_a_room_can_be_read_until_it_is_deleted(moot, operator, app):
    names = [f"reviewer-of-service-{number}" for number in range(6)]
    operator.create_room("plan")
    for name in names:
        agent(moot, operator, name).join("plan")
    app.open("Rooms", "plan")
    app.switch_to("Members")
    expect(app.page.locator("main .row-title")).to_have_text(names)
    assert app.fits_the_screen()
    operator.call("room.delete", {"room": "plan"})
    app.shows("This room has been deleted.")
