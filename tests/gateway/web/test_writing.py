"""What is typed is never lost, is sent once, and goes where the person meant it to."""

from playwright.sync_api import expect

from .app import agent, on_every_screen
from .traffic import bodies, hold_back

pytestmark = on_every_screen


def answer_to(asker, request):
    return asker.wait_requests([request.request_id], timeout=60).outcomes[0].answer


def test_no_key_is_lost_while_a_post_is_on_its_way(operator, app):
    operator.create_room("plan")
    release = hold_back(app, "room.post")
    app.open("Rooms", "plan")
    app.write("Post to plan", "first @nobody", "Post")
    app.page.keyboard.type("sec")
    app.shows("Sending…")
    release()
    app.shows("These reached nobody")
    app.page.keyboard.type("ond")
    expect(app.field("Post to plan")).to_have_value("second")
    app.button("Post").click()
    expect(app.bodies).to_have_text(["first @nobody", "second"])


def test_a_message_that_is_edited_during_an_outage_is_sent_once(moot, operator, app):
    worker = agent(moot, operator, "worker")
    app.open("Sessions", "worker")
    app.shows("No direct messages")
    moot.kill_daemon()
    app.shows("Reconnecting")
    app.write("Message worker", "deploy on Friday")
    app.go("Inbox")
    app.shows("Loading…")
    app.page.go_back()
    app.shows("Not sent yet")
    app.button("Edit").click()
    expect(app.field("Message worker")).to_have_value("deploy on Friday")
    app.write("Message worker", "deploy on Monday")

    moot("daemon", "start")
    app.shows("Sent.")
    assert bodies(worker) == ["deploy on Monday"]


def test_a_message_that_was_on_its_way_outlasts_a_reload(moot, operator, app):
    worker = agent(moot, operator, "worker")
    hold_back(app, "msg.send")
    app.open("Sessions", "worker")
    app.write("Message worker", "once")
    app.shows("Sending…")
    expect(app.button("Edit")).to_have_count(0)
    app.page.reload()
    app.shows("Sent.")
    assert bodies(worker) == ["once"]


def test_a_reply_under_a_question_answers_it(moot, operator, app):
    api = agent(moot, operator, "api")
    first, second = (api.request("operator", text) for text in ("Which port?", "May I deploy?"))
    app.open("Inbox")
    app.message("Which port?").get_by_role("link", name="Answer it").click()
    app.write("Answer api", "7400", "Answer")
    app.shows("Answered.")
    assert answer_to(api, first) == "7400"
    expect(app.message("7400").locator(".origin")).to_have_text("api: Which port?")

    app.field("Send as").select_option(label="A message. api goes on waiting")
    app.write("Message api", "one moment")
    expect(app.message("one moment")).to_be_visible()
    expect(app.message("May I deploy?")).to_contain_text("pending")
    app.field("Send as").select_option(label="The answer to “May I deploy?”")
    app.write("Answer api", "yes", "Answer")
    assert answer_to(api, second) == "yes"
    expect(app.field("Message api")).to_be_visible()
    assert bodies(operator) == []
    assert app.fits_the_screen()


def test_what_is_being_typed_keeps_its_purpose_when_questions_come_and_go(moot, operator, app):
    api = agent(moot, operator, "api")
    app.open("Sessions", "api")
    app.field("Message api").fill("hello")
    first = api.request("operator", "Drop the table?")
    expect(app.field("Send as")).to_have_value("")
    app.field("Message api").fill("")
    app.field("Answer api").press_sequentially("ye")

    api.request("operator", "Wipe the disk?")
    api.call("request.cancel", {"request_id": first.request_id})
    app.shows("That question is no longer open")
    app.page.keyboard.type("s")
    app.page.keyboard.press("Control+Enter")
    expect(app.button("Answer")).to_be_disabled()
    app.page.reload()
    app.shows("That question is no longer open")
    expect(app.field("Answer api")).to_have_value("yes")
    assert bodies(api) == []


def test_an_approval_is_shown_as_it_is_and_no_reply_answers_it(moot, operator, app):
    api = agent(moot, operator, "api")
    api.call("approval.ask", {"tool": "Bash", "input": '{"command": "echo **a** `b`"}'})
    app.open("Sessions", "api")
    expect(app.bodies).to_contain_text("echo **a** `b`")
    expect(app.bodies).not_to_contain_text("moot approve")
    expect(app.field("Message api")).to_be_visible()
    app.link("Approve or deny").click()
    expect(app.page.get_by_role("button", name="Approve")).to_be_visible()


def test_a_warning_names_the_pages_own_control(operator, app):
    operator.new_session("worker", command=["cat"])
    operator.kill("worker")
    app.open("Sessions", "worker")
    app.write("Message worker", "anyone?")
    outcome = app.page.locator(".outcome")
    expect(outcome).to_contain_text("Stored. worker has ended (killed)")
    expect(outcome).to_contain_text("tick “Revive it”")
    expect(outcome).not_to_contain_text("--revive")


def test_revoking_leaves_no_title_and_no_draft(moot, operator, app):
    agent(moot, operator, "worker").request("operator", "well?")
    app.open("Sessions", "worker")
    app.field("Answer worker").fill("a secret")
    operator.call("web.revoke")
    app.shows("This browser has been signed out.")
    expect(app.page).to_have_title("moot")
    assert app.page.evaluate("sessionStorage.length") == 0
