"""Budgets that stop queues."""

import pytest
import trio

from moot.actors import Exit
from tests.support.helpers import bodies, external, outcome_of, refused, settle

from .spenders import A_DOLLAR, spending
from .workers import Workers


@pytest.fixture
def agents():
    workers = Workers()
    workers.work = answer_for_a_dollar
    return workers


async def answer_for_a_dollar(handle, task, number):
    await handle.respond(task.id, "Done.")
    return Exit(usage=A_DOLLAR)


async def add(handle, count):
    added = await handle.call("queue.add", {"name": "q", "body": "job\n" * count, "lines": True})
    await settle()
    return added["request_ids"]


async def counts(runtime):
    queue = (await runtime.queue("q")).queue
    return queue.done, queue.waiting, queue.over_budget


async def test_a_spent_budget_stops_a_queue_until_it_is_raised(runtime, agents):
    await runtime.create_queue("q", command=["work"], workers=1, budget="2usd")
    asker = await external(runtime, "asker")
    ids = await add(asker, 5)
    assert await counts(runtime) == (2, 3, True)
    await add(runtime, 1)
    await trio.sleep(60)
    for handle in (asker, runtime):
        [notice] = [body for body in await bodies(handle) if body != "Done."]
        assert "over-budget" in notice
    for id in ids[2:]:
        assert (await outcome_of(asker, id)).notice.reason == "over-budget"
    stuck = await runtime.wait_queue("q")
    assert (stuck.status, "moot queue budget q AMOUNT" in stuck.detail) == ("stuck", True)
    assert "moot queue budget q AMOUNT" in (await runtime.resume_queue("q")).warning
    status = await runtime.call("status.show")
    assert [need["command"] for need in status["needs_you"]] == ["moot queue budget q AMOUNT"]
    [spender] = status["usage"]["biggest"]
    assert (spender["name"], spender["is_queue"], spender["cost_usd"]) == ("q", True, 2)
    with refused("forbidden"):
        await asker.set_queue_budget("q", "none")

    await runtime.prune(0)
    assert (await runtime.set_queue_budget("q", "3usd")).budget.spent == "2usd"
    await settle()
    assert await counts(runtime) == (3, 3, True)
    await runtime.set_queue_budget("q", "6usd")
    await settle()
    assert await counts(runtime) == (6, 0, False)
    assert (await runtime.resume_queue("q")).warning  # it is spent, though no task waits
    await runtime.set_queue_budget("q", "7usd")
    assert not (await runtime.resume_queue("q")).warning
    assert (await runtime.call("status.show"))["needs_you"] == []

    await runtime.delete_queue("q")
    assert (await runtime.create_queue("q")).usage is None


async def test_a_task_that_runs_out_of_budget_uses_no_attempt(runtime, agents):
    async def say_nothing(handle, task, number):
        return Exit(usage=A_DOLLAR)

    agents.work = say_nothing
    await runtime.create_queue("q", command=["work"], attempts=1, budget="1usd")
    await add(runtime, 1)
    assert (await counts(runtime), len(agents.launches)) == ((0, 1, True), 1)
    agents.work = answer_for_a_dollar
    await runtime.set_queue_budget("q", "none")
    await settle()
    assert await counts(runtime) == (1, 0, False)


async def test_a_workers_children_spend_the_queues_budget_even_when_it_is_gone(runtime, agents):
    async def leave_a_child(handle, task, number):
        agents.scripts["child"] = spending()
        await handle.new_session("child")
        await handle.respond(task.id, "Done.")

    agents.work = leave_a_child
    await runtime.create_queue("q", command=["work"], budget="1usd")
    await add(runtime, 1)
    await runtime.delete_session("q-1")
    for _ in range(2):
        await runtime.send("child", "Go on.")
        await settle()
    assert len(agents.prompts("child")) == 1
    await runtime.delete_queue("q")
    await settle()
    assert len(agents.prompts("child")) == 2


async def test_a_queue_is_no_way_out_of_a_sessions_budget(runtime, agents):
    lead = await external(runtime, "lead", budget="2usd")
    await lead.new_session("front")
    await lead.create_queue("q", command=["work"], workers=1, parent="front", budget="99usd")
    await lead.kill("front")
    await lead.delete_session("front")
    await add(lead, 4)
    await trio.sleep(60)
    assert (await counts(runtime), len(agents.launches)) == ((2, 2, True), 2)
    await runtime.set_budget("lead", "9usd")
    await settle()
    assert await counts(runtime) == (4, 0, False)


async def test_members_spend_a_queues_budget_and_one_over_its_own_is_passed_by(runtime, agents):
    await runtime.create_queue("q", attempts=1, budget="2usd")
    for name, budget in (("poor", "0usd"), ("rich", "none")):
        await runtime.new_session(name, command=["work"], budget=budget)
        await (await runtime.acting_as(name)).join_queue("q")
    await add(runtime, 3)
    assert await counts(runtime) == (2, 1, True)
    assert [launch.session.name for launch in agents.launches] == ["rich", "rich"]


async def test_prune_spares_a_budget_that_still_has_someone_under_it(runtime):
    await external(runtime, "lead", budget="1usd")
    await external(runtime, "child", parent="lead")
    await runtime.kill("lead")
    await trio.sleep(60)
    assert (await runtime.prune(1)).sessions == ()
    await runtime.delete_session((await runtime.kill("child")).id)
    assert (await runtime.prune(1)).sessions == ("lead",)
