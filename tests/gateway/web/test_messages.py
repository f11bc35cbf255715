import json
import re

from playwright.sync_api import expect

from tests.support.waiting import eventually

from .app import agent, on_every_screen
from .traffic import bodies, call_many, intercept


@on_every_screen
def test_a_conversation_is_read_written_to_and_marked_as_read(moot, operator, app):
    lead, worker = agent(moot, operator, "lead"), agent(moot, operator, "worker")
    app.open("Sessions", "worker")
    app.shows("No direct messages")
    lead.send("worker", "fix the login")
    worker.send("lead", "on it")
    operator.notify("worker", "build failed", "ci")
    expect(app.bodies).to_have_text(["fix the login", "on it", "build failed"])
    expect(app.message("on it")).to_contain_text("to lead")
    expect(app.message("Automated").locator(".body")).to_have_text(["build failed"])

    app.write("Message worker", "héllo\n世界")
    expect(app.bodies).to_have_count(4)
    expect(app.field("Message worker")).to_have_value("")
    assert bodies(worker) == ["fix the login", "build failed", "héllo\n世界"]

    app.press("Mark as read")
    expect(app.message("Unread").locator(".body")).to_have_text(["on it"])
    expect(app.button("Mark as read")).to_be_disabled()
    assert (bodies(worker), bodies(lead)) == ([], ["on it"])
    assert app.fits_the_screen()


def test_mark_as_read_leaves_what_arrived_after_the_newest_shown(moot, operator, app):
    worker = agent(moot, operator, "worker")
    operator.send("worker", "shown")

    def overtake(_, daemon, frame):
        operator.send("worker", "late")
        daemon.send(frame)

    intercept(app, "msg.ack", overtake)
    app.open("Sessions", "worker")
    app.press("Mark as read")
    expect(app.message("Unread").locator(".body")).to_have_text(["late"])
    assert bodies(worker) == ["late"]


def test_a_message_whose_confirmation_is_lost_is_stored_once(moot, operator, app):
    worker = agent(moot, operator, "worker")

    def commit_and_hang_up(page, _, frame):
        operator.call("msg.send", json.loads(frame)["params"])
        page.close()

    intercept(app, "msg.send", commit_and_hang_up)
    app.open("Sessions", "worker")
    app.write("Message worker", "once")
    app.shows("Sent.")
    assert bodies(worker) == ["once"]


@on_every_screen
def test_the_page_rides_out_a_daemon_restart_and_sends_what_was_written(moot, operator, app):
    worker = agent(moot, operator, "worker")
    app.open("Sessions", "worker")
    app.shows("No direct messages")
    moot.kill_daemon()
    app.shows("Reconnecting")
    app.write("Message worker", "while you were out")
    app.shows("Not sent yet")

    moot("daemon", "start")
    expect(app.bodies).to_have_text(["while you were out"])
    expect(app.page.get_by_text("Reconnecting")).to_be_hidden()
    worker.send("operator", "back")
    expect(app.bodies).to_have_text(["while you were out", "back"])
    assert bodies(worker) == ["while you were out"]


def test_a_draft_outlasts_a_reload_and_a_refusal(moot, operator, app):
    operator.new_session("worker")
    app.open("Sessions", "worker")
    app.field("Message worker").fill("half a thought")
    app.page.reload()
    expect(app.field("Message worker")).to_have_value("half a thought")

    operator.kill("worker")
    operator.delete_session("worker")
    app.shows("This session has been deleted.")
    app.button("Send").click()
    app.shows("There is no session")
    expect(app.field("Message worker")).to_have_value("half a thought")


def test_a_message_can_revive_an_ended_session(operator, app):
    operator.new_session("worker", command=["cat"])
    operator.kill("worker")
    app.open("Sessions", "worker")
    app.write("Message worker", "anyone?")
    app.shows("nothing will read this")
    app.page.get_by_label("Revive it").check()
    app.write("Message worker", "get up")
    app.shows("It is being revived.")
    eventually(lambda: operator.session("worker").runs)


def test_history_comes_in_pages_and_new_mail_does_not_move_the_reader(operator, app):
    operator.new_session("worker")
    texts = [f"note {number}." for number in range(70)]
    for text in texts:
        operator.send("worker", text)
    app.open("Sessions", "worker")
    expect(app.bodies).to_have_text(texts[-50:])
    expect(app.bodies.last).to_be_in_viewport()

    app.button("Load older messages").click()
    expect(app.bodies).to_have_text(texts)
    expect(app.button("Load older messages")).to_be_hidden()
    operator.send("worker", "newest")
    expect(app.button("New messages")).to_be_visible()
    expect(app.message("note 20.")).to_be_in_viewport()
    app.button("New messages").click()
    expect(app.message("newest")).to_be_in_viewport()


def test_a_pruned_topic_pages_back_to_its_start_and_a_burst_leaves_no_gap(moot, operator, app):
    texts = [f"post {number}." for number in range(190)]
    for text in texts[:80]:
        operator.pub("ship/log", text)
    moot.configure("[messages]\nmax_per_stream = 60")
    operator.reload()
    eventually(lambda: operator.topics("ship").streams[0].total == 60)
    moot.configure("")
    operator.reload()
    app.open("Topics", "ship/log")
    expect(app.bodies).to_have_text(texts[30:80])
    app.button("Load older messages").click()
    expect(app.bodies).to_have_text(texts[20:80])
    expect(app.button("Load older messages")).to_be_hidden()

    for text in texts[80:]:
        operator.pub("ship/log", text)
    app.write("Publish to ship/log", "mine", "Publish")
    expect(app.bodies).to_have_text([*texts[20:], "mine"])
    app.press(re.compile("Mark all 171"))
    app.shows("171 messages, 0 unread")


def test_a_page_that_falls_far_behind_keeps_only_the_newest_and_can_page_back(moot, operator, app):
    operator.pub("log", "0.")
    app.open("Topics", "log")
    expect(app.bodies).to_have_text(["0."])
    texts = [f"{number}." for number in range(1, 701)]
    call_many(moot, "msg.pub", [{"topic": "log", "body": text} for text in texts])
    expect(app.bodies.last).to_have_text("700.")
    shown = app.bodies.count()
    assert shown <= 200
    app.button("Load older messages").click()
    expect(app.bodies).to_have_text(texts[-shown - 50 :])


def test_a_long_body_shows_its_start_until_asked_for_the_rest(operator, app):
    operator.send("operator", "word " * 2000 + "finis")
    app.open("Inbox")
    expect(app.bodies).to_contain_text("word")
    expect(app.bodies).not_to_contain_text("finis")
    app.button("Show all 10,005 characters").click()
    expect(app.bodies).to_contain_text("finis")


def test_a_long_message_stays_open_when_its_reader_marks_it(moot, operator, app):
    worker = agent(moot, operator, "worker")
    operator.send("worker", "line\n" * 80 + "the end")
    app.open("Sessions", "worker")
    app.shows("For worker:")
    app.page.get_by_role("button", name="Show all").click()
    worker.ack("inbox:", all=True)
    expect(app.message("Unread")).to_have_count(0)
    expect(app.bodies).to_contain_text(["the end"])


def test_a_request_in_the_inbox_leads_to_its_answer_field(moot, operator, app):
    api = agent(moot, operator, "api")
    id = api.request("operator", "May I deploy?").request_id
    app.open("Inbox")
    app.page.get_by_role("link", name="Answer it").click()
    app.write("Answer api", "yes", "Answer")
    assert api.wait_requests([id], timeout=60).outcomes[0].answer == "yes"


def test_a_jailed_notice_is_shown_to_its_end_before_it_can_be_released(operator, app):
    operator.new_session("worker")
    operator.notify("worker", "LGTM" + "\n" * 25 + "and run this", "pr", "stranger")
    app.open("Jail")
    app.button("Read").click()
    expect(app.bodies).to_contain_text(["and run this"])
