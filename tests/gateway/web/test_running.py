"""Queues, runs, usage, scheduled messages and projects."""

import re
from datetime import datetime, timedelta

from playwright.sync_api import expect

from tests.support.hosts import Machine
from tests.support.waiting import eventually

from .app import agent, on_every_screen
from .scene import a_night, failing_once, reporting


@on_every_screen
def test_a_queue_shows_its_progress_and_each_tasks_attempts(moot, operator, app):
    operator.create_queue("night", command=failing_once(moot, "worker"), workers=1)
    app.open("Queues", "night")
    app.press("Pause")
    app.shows("Paused. Held tasks go on.")
    app.write("Add a task to night", "Fetch the logo", "Add")
    app.shows("night is paused. “Resume” lets it go on.")
    operator.add_tasks("night", "Never mind. " * 20 + "The end.")
    app.press("Show all")
    app.shows("The end.")
    app.press("Cancel", app.message("Never mind"))
    app.shows("Cancelled.")
    app.press("Resume")
    task = app.message("Fetch the logo")
    expect(task).to_contain_text("Done at last")
    expect(task).to_contain_text("attempt 2 of 3")
    expect(task.get_by_role("listitem")).to_contain_text(["exited with code 3"])
    progress = app.page.locator("main").get_by_role("progressbar")
    expect(progress).to_have_attribute("aria-valuetext", "1 done, 1 cancelled")
    assert app.fits_the_screen()

    operator.pause_queue("night")
    operator.add_tasks("night", "\n".join(f"Chore {n}" for n in range(31)), lines=True)
    app.switch_to("Waiting 31")
    app.page.get_by_role("link", name="Later tasks").click()
    expect(app.bodies).to_have_text(["Chore 30"])
    operator.delete_queue("night")
    app.shows("There is no such queue")


@on_every_screen
def test_a_runs_output_is_live_and_the_run_is_interrupted_and_stopped(moot, operator, app):
    more = moot.folder / "more"
    more.touch()
    talk = f"grep -o 'Change course'; printf '\\033[31m<b>red</b>\\033[0m\\n'; exec tail -f {more}"
    operator.new_session("talker", command=[moot.script("talk", talk)])
    app.open("Sessions", "talker")
    app.switch_to("Output")
    app.shows("No output yet.")
    app.press("Wake")
    output = app.page.locator(".step")
    expect(output).to_have_text("<b>red</b>")
    more.write_text("10%\r100%\n")
    expect(output).to_have_text("<b>red</b>\n100%")

    app.write("Interrupt talker", "Change course", "Interrupt")
    expect(output).to_contain_text("Change course")
    app.shows("2 runs")
    app.press("Stop the run")
    expect(app.button("Wake")).to_be_visible()
    assert (operator.session("talker").state, operator.session("talker").runs) == ("awaiting", 2)
    operator.kill("talker")
    operator.delete_session("talker")
    expect(app.page.locator("main .about")).to_have_text("Deleted")


def test_long_output_opens_at_its_end_and_waits_for_a_reader_who_has_scrolled(moot, operator, app):
    more = moot.folder / "more"
    more.touch()
    flood = moot.script("flood", f"seq 200000; exec tail -f {more}")
    id = operator.new_session("flood", command=[flood], prompt="Go").id
    eventually(lambda: "200000" in operator.logs("flood", tail=10).text)
    app.open("Overview")
    app.page.goto(f"{app.page.url}#/sessions/{id}?tab=output")
    output, end = app.page.locator(".step"), app.page.get_by_text("Show the raw output")
    expect(end).to_be_in_viewport()
    lines = output.text_content().split("\n")
    assert lines == [str(n) for n in range(200001 - len(lines), 200001)]
    assert len(lines) < 50_000

    pane = app.page.locator(".console")
    pane.evaluate("pane => pane.scrollTo(0, 500)")
    more.write_text("later\n")
    app.shows("New output")
    assert pane.evaluate("pane => pane.scrollTop") == 500
    app.button("New output").click()
    expect(output).to_contain_text("200000\nlater")
    expect(end).to_be_in_viewport()


@on_every_screen
def test_usage_is_charted_over_time_and_listed_by_session(moot, operator, app):
    app.open("Usage")
    app.shows("No tokens reported")
    for name, command in ("dear", reporting(moot, 2.5)), ("cheap", reporting(moot, 0.5)):
        operator.new_session(name, command=command, prompt="Go")
    operator.new_session("silent", command=["true"], prompt="Go")
    app.shows("$3.00 and 600K tokens in 3 runs")
    app.shows("1 of 3 runs reported no cost.")
    spenders = app.page.locator("main").get_by_role("listitem")
    expect(spenders).to_have_text(["dear 1 run$2.50", "cheap 1 run$0.50"])
    bars = app.page.get_by_role("figure").get_by_role("button")
    expect(bars).to_have_count(24)
    bars.first.click()
    app.shows(": no runs")
    app.switch_to("30 days")
    app.switch_to("Tokens")
    expect(bars).to_have_count(30)
    expect(spenders.first).to_contain_text("500K tokens")
    assert app.fits_the_screen()


@on_every_screen
def test_a_message_is_scheduled_and_anyones_is_withdrawn(moot, operator, app):
    ann = agent(moot, operator, "ann")
    app.open("Scheduled")
    app.shows("Nothing is scheduled")
    ann.schedule("ann", "A reminder", delay=3600)
    due = (datetime.now().astimezone() + timedelta(days=1)).replace(second=0, microsecond=0)
    app.field("To").fill("ann")
    app.field("Due").fill(f"{due:%Y-%m-%dT%H:%M}")
    app.write("Message", "Good morning", "Schedule")
    app.shows("Scheduled for ann.")
    expect(app.bodies).to_have_text(["A reminder", "Good morning"])
    assert app.fits_the_screen()
    app.press("Withdraw", app.message("A reminder"))
    app.shows("Withdrawn.")
    [left] = operator.scheduled(all=True).scheduled
    assert (left.body, datetime.fromisoformat(left.due_at)) == ("Good morning", due)


@on_every_screen
def test_a_project_narrows_the_lists_but_hides_nothing_that_needs_the_person(moot, operator, app):
    app.open()
    expect(app.field("Project")).to_have_count(0)
    operator.init_project("/srv/shop")
    for prefix in ("", "shop::"):
        agent(moot, operator, f"{prefix}ann").request("operator", "May I?")
        operator.create_queue(f"{prefix}night")
        operator.create_room(f"{prefix}hall")
        operator.pub(f"{prefix}news", "May it be")
    rows = app.page.locator(".list .row-title").filter(has_not_text="_system.")
    expect(rows).to_have_text(["ann", "shop::ann"])
    app.field("Project").select_option("shop")
    expect(rows).to_have_text(["shop::ann"])
    app.page.reload()
    for section, name in ("Queues", "night"), ("Rooms", "hall"), ("Topics", "news"):
        app.go(section)
        expect(rows).to_have_text([f"shop::{name}"])
    app.field("Project").select_option("default")
    expect(rows).to_have_text(["news"])
    app.go("Overview")
    expect(app.message("May I?")).to_have_count(2)


@on_every_screen
def test_a_folded_parent_shows_that_a_descendant_needs_input(moot, operator, app):
    operator.new_session("lead")
    operator.new_session("child", parent="lead")
    operator.new_session("grandchild", parent="child")
    app.open()
    app.button("Children of child").click()
    app.button("Children of lead").click()
    operator.set_state("needs-input", "grandchild")
    expect(app.page.get_by_text("1 below needs input")).to_be_in_viewport(ratio=1)
    app.page.reload()
    expect(app.sessions).to_have_text(["lead"])
    operator.set_state("working", "grandchild")
    expect(app.page.get_by_text("below needs input")).to_have_count(0)


@on_every_screen
def test_a_read_only_page_shows_everything_and_offers_no_change(moot, operator, app):
    a_night(moot, operator)
    operator.create_room("hall")
    operator.append_context("hall", "Friday")
    operator.post("hall", "Hello all")
    moot.client("lead").pub("news", "Read all about it")
    operator.kill("payments")
    payments = f"sessions/{operator.session('payments').id}"
    app.open("Overview", read_only=True)
    app.shows("Read-only")
    places = {
        "overview": "git push",
        payments: "Mend the refunds.",
        f"{payments}?tab=output": "a read-only page does not show it",
        "inbox": "Two reports still read it",
        "requests": "Its target was killed",
        "queues/night": "Fetch the old logo",
        "rooms/hall": "Hello all",
        "topics/news": "Read all about it",
        "jail": "stranger",
        "scheduled": "Send me the changelog",
        "usage": "Who used most",
    }
    main = app.page.locator("main")
    for place, text in places.items():
        app.page.evaluate("place => location.hash = `#/${place}`", place)
        expect(main.get_by_text(text).first).to_be_visible()
        expect(main.locator("textarea, input:not(.filter)").filter(visible=True)).to_have_count(0)
        buttons = main.locator("button:not(.bars *)").filter(visible=True).all_inner_texts()
        assert set(buttons) <= {"Read", "Stream", "Context", "Source"}, place
        assert app.fits_the_screen(), place


@on_every_screen
def test_a_host_is_listed_with_its_sessions_and_is_a_need_once_it_is_away(moot, operator, app):
    moot.configure('[liveness]\nhost_lease = "2s"')
    operator.reload()
    app.open("Hosts")
    app.shows("No hosts")
    gpu = Machine(moot, "gpu").start_host()
    command = ["sh", "-c", "echo Training; exec sleep 600"]
    operator.new_session("trainer", command=command, host="gpu", prompt="Go")
    expect(app.message("gpu")).to_contain_text(re.compile("Present.*1 run.*trainer"))
    assert app.fits_the_screen()
    app.message("gpu").get_by_role("link", name="trainer").click()
    app.shows("Training")
    gpu.kill_host()
    app.go("Overview")
    expect(app.message("Host away")).to_contain_text("gpu")
    app.link("Show the hosts").click()
    expect(app.heading("Hosts")).to_be_visible()
    expect(app.message("gpu")).to_contain_text("Away")
