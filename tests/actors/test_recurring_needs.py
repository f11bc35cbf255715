"""Trouble that ends and happens again is a new entry, even if the old one was dismissed."""

import pytest
import trio

from moot.actors import Exit
from tests.support.helpers import external, read_page, settle

from .spenders import A_DOLLAR, spending
from .workers import Workers


@pytest.fixture
def agents():
    async def answer_for_a_dollar(handle, task, number):
        await handle.respond(task.id, "Done.")
        return Exit(usage=A_DOLLAR)

    workers = Workers()
    workers.work = answer_for_a_dollar
    return workers


async def needs(runtime):
    await settle()
    return (await runtime.call("status.needs"))["needs_you"]


async def dismiss(runtime, kind):
    """Dismisses the one entry that is listed, after seeing that its id lasts."""
    [entry] = await needs(runtime)
    await trio.sleep(60)
    assert [(need["kind"], need["id"]) for need in await needs(runtime)] == [(kind, entry["id"])]
    await runtime.call("status.dismiss", {"ids": [entry["id"]]})
    assert await needs(runtime) == []


async def test_a_queue_that_is_made_again_and_spends_its_budget_again(runtime):
    for _ in range(2):
        await runtime.create_queue("night", command=["work"], workers=1, budget="1usd")
        await runtime.add_tasks("night", "a\nb", lines=True)
        await dismiss(runtime, "over-budget")
        await runtime.delete_queue("night")


async def test_a_spent_budget_that_holds_back_the_next_nights_tasks(runtime):
    await runtime.create_queue("night", command=["work"], workers=1, budget="1usd")
    await runtime.add_tasks("night", "a")
    for _ in range(2):
        [id] = (await runtime.add_tasks("night", "b")).request_ids
        await dismiss(runtime, "over-budget")
        await runtime.cancel_request(id)
        await settle()


async def test_a_sessions_budget_that_is_set_again_or_meets_a_revival(runtime, agents):
    await agents.add("lead", spending(), budget="1usd")
    await runtime.send("lead", "go")
    await dismiss(runtime, "over-budget")
    await runtime.send("lead", "held back")
    await runtime.set_budget("lead", "1usd")
    assert await needs(runtime) == []

    await runtime.set_budget("lead", "none")
    await runtime.set_budget("lead", "1usd")
    await dismiss(runtime, "over-budget")

    await runtime.kill("lead")
    await runtime.send("lead", "again", revive=True)
    await dismiss(runtime, "over-budget")


async def test_a_queue_that_is_stuck_again_before_any_task_has_settled(runtime):
    await runtime.create_queue("q")
    await runtime.add_tasks("q", "a")
    await trio.sleep(60)
    await dismiss(runtime, "stuck-queue")
    await runtime.pause_queue("q")
    assert "paused" in (await needs(runtime))[0]["cause"]
    await dismiss(runtime, "stuck-queue")
    await runtime.resume_queue("q")
    assert "no workers" in (await needs(runtime))[0]["cause"]
    await dismiss(runtime, "stuck-queue")

    await runtime.delete_queue("q")
    await runtime.create_queue("q")
    await runtime.add_tasks("q", "a")
    await trio.sleep(60)
    await dismiss(runtime, "stuck-queue")


async def test_a_script_that_only_looks_in_makes_no_new_entry(runtime):
    await runtime.create_queue("q")
    await runtime.add_tasks("q", "a\nb", lines=True)
    await runtime.pause_queue("q")
    await trio.sleep(60)
    await dismiss(runtime, "stuck-queue")
    await runtime.take_task("q", wait=True, timeout=5)
    assert await needs(runtime) == []


async def test_a_program_that_ignores_its_mail_again(runtime, agents):
    async def sit(handle, launch):
        await trio.sleep_forever()

    agents.scripts["deaf"] = sit
    await runtime.call("run.open", {"name": "deaf", "command": ["shell"]})
    deaf = await runtime.acting_as("deaf")
    await settle()
    await deaf.set_state("awaiting")
    for _ in range(2):
        await runtime.send("deaf", "hello")
        await trio.sleep(3600)
        await dismiss(runtime, "needs-input")
        await read_page(deaf)
        await settle()


async def test_a_host_that_never_connected_is_missed_by_new_work(runtime):
    for _ in range(2):
        await runtime.new_session("far", command=["work"], host="attic", prompt="go")
        await dismiss(runtime, "host-away")
        await runtime.kill("far")
        await runtime.delete_session("far")


async def test_a_target_that_fails_to_answer_yet_again(runtime, agents):
    await agents.add("mute")
    await (await external(runtime, "asker")).request("mute", "Well?")
    for _ in range(3):
        await dismiss(runtime, "stuck-wait")
        await runtime.resume("mute")
