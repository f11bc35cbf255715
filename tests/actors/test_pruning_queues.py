"""What goes with a queue, what keeps one from being pruned, and the cap on all logs together."""

import os

import pytest
import trio
from attrs import evolve

from moot.actors import Exit
from moot.actors.base.session_logs import SessionLog
from moot.actors.runtime.opening import services_of
from tests.support.helpers import bodies, configure, external, refused, settle

from .spenders import A_DOLLAR, spending
from .workers import Workers

HOUR = 3600


@pytest.fixture
def agents():
    async def work(handle, task, number):
        if task.excerpt == "delegate":
            workers.scripts["child"] = spending()
            await handle.new_session("child")
        await handle.respond(task.id, f"Answer to {task.excerpt}", failed=task.excerpt == "bad")
        return Exit(usage=A_DOLLAR)

    workers = Workers()
    workers.work = work
    return workers


async def test_a_queue_stays_while_its_budget_covers_a_session(runtime, agents):
    await runtime.create_queue("q", command=["work"], budget="1usd")
    await runtime.add_tasks("q", "delegate")
    await trio.sleep(2 * HOUR)
    assert (await runtime.prune(HOUR, dry_run=True)).queues == ()
    assert (await runtime.prune(HOUR)).sessions == ("q-1",)
    await runtime.send("child", "Spend some more.")
    await settle()
    assert agents.prompts("child") == []

    await runtime.kill("child")
    await trio.sleep(2 * HOUR)
    assert (await runtime.prune(HOUR, dry_run=True)).queues == ("q",)
    assert (await runtime.prune(HOUR)).queues == ("q",)


async def test_a_new_queue_has_nothing_to_do_with_the_sessions_of_its_namesake(runtime, agents):
    await runtime.create_queue("q", command=["work"])
    await runtime.add_tasks("q", "delegate")
    await settle()
    await runtime.delete_queue("q")
    await runtime.create_queue("q", command=["work"], budget="1usd")
    for _ in range(2):
        await runtime.send("child", "Spend.")
        await settle()
    assert len(agents.prompts("child")) == 2
    assert (await runtime.queue("q")).queue.budget.spent == "0usd"


async def test_a_queue_takes_its_mail_requests_and_run_records_with_it(runtime):
    friend = await external(runtime, "friend")
    await friend.send("operator", "before")
    await runtime.create_queue("old", command=["work"])
    [done, _] = (await runtime.add_tasks("old", "good\nbad", lines=True)).request_ids
    await runtime.create_queue("kept", command=["work"])
    await runtime.add_tasks("kept", "early")
    await settle()
    await friend.respond((await runtime.request("friend", "Well?")).request_id, "after")
    await trio.sleep(2 * HOUR)
    await runtime.add_tasks("kept", "late")
    await settle()

    planned = await runtime.prune(HOUR, dry_run=True)
    assert planned.queues == ("old",)
    assert evolve(await runtime.prune(HOUR), dry_run=True, freed_bytes=0) == planned
    left = ["before", "Answer to early", "after", "Answer to late"]
    assert await bodies(runtime, all=True) == await bodies(runtime) == left
    status = await runtime.call("status.show")
    assert (status["unread"], status["usage"]["runs"]) == (4, 2)
    assert "Retention" not in (await runtime.page(peek=True)).text
    assert not (await runtime.search("good")).messages
    with refused("unknown-request"):
        await runtime.wait_requests([done])


async def test_the_oldest_logs_are_emptied_when_all_together_pass_the_cap(runtime, agents):
    async def sit(handle, launch):
        await trio.sleep_forever()

    await configure(runtime, "[sessions]\nmax_logs_mib = 2")
    await agents.add("running", sit, prompt="go")
    names = ["running", "oldest", "older", "newest"]
    for name in names[1:]:
        await runtime.new_session(name)
    for age, name in enumerate(names):
        log = SessionLog(services_of(runtime).home, (await runtime.session(name)).id)
        log.append(b"x" * 900_000)
        for entry in os.scandir(log.folder):
            os.utime(entry, (age, age))
    await trio.sleep(HOUR)
    await runtime.pub("anything", "A write starts a pass.")
    await settle()
    skipped = [(await runtime.logs(name)).skipped for name in names]
    assert skipped == [0, 900_000, 900_000, 0]
