"""The overview: each thing that needs the person is dealt with where it is listed."""

import json
import re

from playwright.sync_api import expect

from moot.actors.base.backoff import PROVIDER_ERROR
from tests.support.invisible import HIDING
from tests.support.waiting import eventually

from .app import agent, on_every_screen
from .scene import failing_once, reporting, wait_for_need
from .traffic import bodies, call_many, intercept


@on_every_screen
def test_the_persons_questions_come_first_and_an_answer_is_confirmed(moot, operator, app):
    ann, bob = agent(moot, operator, "ann"), agent(moot, operator, "bob")
    for number in range(13):
        bob.request("ann", f"chore {number}")
    operator.set_state("needs-input", "bob")
    asked = ann.request("operator", "Which branch? " + "It is a long story. " * 20 + "The end.")
    app.open("Requests")
    expect(app.page.get_by_role("link", name="Requests")).to_contain_text("1 for you")
    expect(app.message("Which branch?")).to_be_in_viewport()
    app.go("Overview")
    expect(app.page.get_by_role("article")).to_contain_text(["The end.", "Waits for a person"])
    expect(app.page).to_have_title("(2) Overview · moot")

    app.write("Answer ann", "main", "Answer")
    expect(app.message("Which branch?")).to_contain_text("Answered.")
    assert ann.wait_requests([asked.request_id]).outcomes[0].answer == "main"
    assert not any("Which branch?" in body for body in bodies(operator))


@on_every_screen
def test_an_answer_to_a_question_that_is_cancelled_keeps_its_text(moot, operator, app):
    ann = agent(moot, operator, "ann")
    asked = ann.request("operator", "Which branch?")
    app.open("Overview")
    app.field("Answer ann").fill("A long answer")
    ann.cancel_request(asked.request_id)
    app.shows("The question is closed")
    expect(app.button("Answer")).to_be_disabled()
    app.go("Inbox")
    app.go("Overview")
    expect(app.field("Answer ann")).to_have_value("A long answer")
    app.button("Discard the text").click()
    expect(app.page.get_by_role("article")).to_have_count(0)


@on_every_screen
def test_an_approval_shows_its_exact_source_and_is_approved_or_denied(moot, operator, app):
    calls = {"ann": f"rm **a** `b` {HIDING} " + "x" * 3000, "bob": "ls", "eve": "make"}
    sessions = {name: agent(moot, operator, name) for name in calls}
    ids = {
        name: session.ask_approval("Bash", json.dumps({"command": calls[name]})).request_id
        for name, session in sessions.items()
    }
    sources = [approval.text for approval in operator.approvals().approvals]
    app.open("Overview")
    expect(app.button("Approve")).to_have_count(3)
    assert app.page.locator("blockquote").all_text_contents() == sources
    assert app.fits_the_screen()

    ann, bob, eve = app.page.get_by_role("article").all()
    app.press("Approve", ann)
    expect(ann).to_contain_text("Approved.")
    app.press("Say why not…", bob)
    app.field("Why not").fill("Not there")
    app.press("Deny", bob)
    expect(bob).to_contain_text("Denied.")
    app.press("Deny", eve)
    expect(eve).to_contain_text("Denied.")
    decisions = [sessions[name].wait_approval(id) for name, id in ids.items()]
    verdicts = [(decision.verdict, decision.reason) for decision in decisions]
    assert verdicts == [("approved", ""), ("denied", "Not there"), ("denied", "")]


@on_every_screen
def test_whoever_is_stuck_is_listed_with_why_until_that_is_mended(moot, operator, app):
    lead = agent(moot, operator, "lead")
    operator.new_session("doomed")
    app.open("Overview")
    app.shows("Nothing needs you.")
    hopeless = lead.request("doomed", "Go")
    operator.delegate("Go", name="frail", command=failing_once(moot, "frail"))
    operator.kill("doomed")
    killed = app.message("doomed was killed on purpose")
    expect(killed).to_contain_text("lead")
    expect(killed.get_by_role("button", name="Revive")).to_have_count(0)
    expect(app.message("Crashed")).to_contain_text("exited with code 3")

    app.press("Revive frail", app.message("frail has ended"))
    app.shows("Revived.")
    eventually(lambda: "Done at last" in bodies(operator))
    app.press("Dismiss", killed)
    app.shows("What you dismissed still stands.")
    app.press("Show 1 dismissed")
    app.press("Cancel the request", killed)
    app.shows("Nothing needs you.")
    assert f"The operator cancelled {hopeless.request_id}." in bodies(lead)[-1]


@on_every_screen
def test_a_run_that_ends_without_answering_is_listed(moot, operator, app):
    lead = agent(moot, operator, "lead")
    operator.new_session("mute", command=["true"])
    app.open("Overview")
    lead.request("mute", "Go")
    expect(app.message("Gets no answer")).to_contain_text("mute")
    expect(app.button("Wake mute")).to_be_visible()
    expect(app.page.get_by_text("Nothing needs you")).to_have_count(0)


@on_every_screen
def test_a_long_cause_can_be_read_whole(moot, operator, app):
    operator.new_session("frail", command=["/no/such" + "/deeply-nested-folder" * 8])
    operator.send("frail", "Go")
    cause = wait_for_need(operator, "crashed").cause
    assert len(cause) > 150
    app.open("Overview")
    for heading in ("Overview", "frail"):
        expect(app.heading(heading)).to_be_visible()
        shown = app.page.locator("main").get_by_text(cause)
        expect(shown).to_be_in_viewport(ratio=1)
        assert app.fits_the_screen()
        app.page.goto(app.page.url.partition("#")[0] + output_of(operator, "frail"))


def output_of(operator, name):
    return f"#/sessions/{operator.session(name).id}?tab=output"


@on_every_screen
def test_a_budget_is_raised_and_the_page_says_if_that_was_too_little(moot, operator, app, screen):
    operator.new_session("dear", command=reporting(moot, 6), budget="5usd", prompt="Go")
    app.open("Overview")
    app.shows("Its budget of 5usd is spent")
    operator.send("dear", "More")
    field = app.field("New total, such as 10usd")
    app.write("New total, such as 10usd", "lots", "Set")
    app.shows("'lots' is not a budget")
    app.write("New total, such as 10usd", "5.5USD", "Set")
    app.shows("That is spent too")
    expect(field).to_have_count(2)
    field.filter(visible=True).fill("$20")
    if screen == "phone":  # where Enter starts a new line
        app.button("Set").filter(visible=True).tap()
    else:
        app.page.keyboard.press("Enter")
    app.shows("The budget is 20usd")
    eventually(lambda: operator.session("dear").runs == 2)


@on_every_screen
def test_a_failed_task_is_retried_and_a_stalled_run_is_interrupted(moot, operator, app):
    moot.configure('[liveness]\nstall = "1s"')
    operator.reload()
    operator.create_queue("night", command=failing_once(moot, "worker"), attempts=1)
    operator.add_tasks("night", "Fetch the logo")
    hang = moot.script("hang", "grep -q 'Try another way' || exec sleep 600")
    operator.new_session("hung", command=[hang], prompt="Go")
    app.open("Overview")
    app.press("Retry", app.message("Failed task").filter(has_text="Fetch the logo"))
    app.shows("Put back in its queue.")
    eventually(lambda: operator.queue("night").queue.done)
    expect(app.button("Retry")).to_have_count(0)
    app.write("Interrupt hung", "Try another way", "Interrupt")
    eventually(lambda: (hung := operator.session("hung")).runs == 2 and hung.state == "awaiting")


@on_every_screen
def test_a_paused_queue_is_resumed_and_a_session_that_was_given_up_is_woken(moot, operator, app):
    moot.configure('[liveness]\ngrace = "1ms"')
    operator.reload()
    operator.create_queue("night", command=[moot.script("worker", "moot session return Done")])
    operator.pause_queue("night")
    operator.add_tasks("night", "Fetch the logo")
    operator.new_session("limited", command=["true"])
    failure = {"session": "limited", "state": "awaiting", "error": "quota"}
    call_many(moot, "session.set_state", [failure] * (len(PROVIDER_ERROR) + 1))
    app.open("Overview")

    app.shows("night is paused. “Resume” lets it go on.")
    app.press("Resume")
    app.shows("Resumed.")
    eventually(lambda: operator.queue("night").queue.done)
    app.shows("its model provider failed (quota)")
    app.press("Wake", app.message("Provider error"))
    app.shows("It gets a run.")
    app.shows("Nothing needs you.")
    eventually(lambda: operator.session("limited").runs)


@on_every_screen
def test_a_card_catches_up_with_a_session_that_the_page_hears_of_later(moot, operator, app):
    def overtake(_, daemon, frame):
        operator.delegate("Go", name="frail", command=failing_once(moot, "frail"))
        wait_for_need(operator, "stuck-wait")
        daemon.send(frame)

    intercept(app, "status.needs", overtake)  # the sessions have been asked for by then
    app.open("Overview")
    expect(app.button("Revive frail")).to_be_visible()


@on_every_screen
def test_without_a_connection_the_page_neither_reassures_nor_acts(moot, operator, app):
    agent(moot, operator, "ann")
    app.open("Overview")
    app.shows("Nothing needs you.")
    moot.kill_daemon()
    app.shows("The page cannot tell what needs you now.")
    moot("daemon", "start")
    operator.notify("ann", "hello", "pr", "eve")
    app.button("Read").click()
    expect(app.button("Release to ann")).to_be_visible()
    moot.kill_daemon()
    app.shows("Reconnecting")
    app.press("Release to ann")
    app.shows("Nothing was done")
    moot("daemon", "start")
    expect(app.page.get_by_text("Reconnecting")).to_have_count(0)
    assert len(operator.jailed().jailed) == 1


@on_every_screen
def test_an_alerts_link_opens_its_entry_whenever_it_is_followed(moot, operator, app):
    alerts = moot.folder / "alerts"
    command = json.dumps([moot.script("alert", f"cat > {alerts}.new; mv {alerts}.new {alerts}")])
    operator.init_project("/srv/shop")
    ann, bob = agent(moot, operator, "ann"), agent(moot, operator, "shop::bob")
    for number in range(35):
        ann.request("operator", f"Question {number}")
    asked = bob.request("operator", "The one")
    moot.configure(f'[alerts]\ncommand = {command}\ndelay = "0"')
    operator.reload()
    alert = json.loads(eventually(lambda: alerts.exists() and alerts.read_text()))
    assert alert["needs_you"][0]["link"] in alert["body"]
    link = alert["needs_you"][-1]["link"]

    app.page.goto(link)
    app.shows("Sign in to moot")
    app.open("Overview")
    entry = app.page.locator("article[aria-current]")
    expect(entry).to_contain_text("The one")
    expect(entry).to_be_in_viewport()

    app.go("Sessions")
    app.field("Project").select_option("default")
    operator.dismiss([link.rpartition("/")[2]])
    app.page.goto(link)
    expect(entry).to_contain_text(re.compile("Dismissed.*The one"))
    expect(entry).to_be_in_viewport()

    operator.respond(asked.request_id, "Yes")
    app.page.reload()
    expect(app.page.get_by_text("That entry no longer needs you.")).to_be_in_viewport()
