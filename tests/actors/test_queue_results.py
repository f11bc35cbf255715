"""The morning after: the alert for a queue that has settled, and retrying what failed."""

import pytest
import trio

from moot.actors import Exit
from moot.actors.attention import alerts
from moot.actors.supervisor.batches import BATCH
from tests.support.helpers import configure, external, refused
from tests.support.virtual import open_virtual
from tests.support.virtual_git import FOLDER, in_a_virtual_repository

from .spenders import A_DOLLAR
from .test_alerts import ALERTS, Pager
from .test_coding_queues import Coders, write_and_answer


@pytest.fixture
def pager(monkeypatch):
    pager = Pager()
    monkeypatch.setattr(alerts, "_run", pager.run)
    return pager


@pytest.fixture
def agents():
    with in_a_virtual_repository():
        yield Coders()


def results(pager):
    return [alert["body"] for alert in pager.taken if "settled" in alert]


async def do_one(runtime, *, failed=False):
    await runtime.respond((await runtime.take_task("q")).task.request_id, "Over", failed=failed)


async def test_each_night_has_one_alert_with_its_own_figures(runtime, agents, pager):
    async def work(handle, launch, files, id):
        if "hard" in launch.prompt and "Use the ladder" not in launch.prompt:
            await handle.respond(id, "Too high", failed=True)
            return Exit(usage=A_DOLLAR)
        return await write_and_answer(id, exit=Exit(usage=A_DOLLAR))(handle, launch, files, id)

    agents.work = work
    await configure(runtime, ALERTS)
    await runtime.create_queue("q", agent="claude", cwd=FOLDER)
    await runtime.add_tasks("q", "one\ntwo\nhard", lines=True)
    await trio.sleep(86400)
    assert (await runtime.retry_task(name="q", failed=True, note="Use the ladder")).count == 1
    await trio.sleep(86400)
    tokens = A_DOLLAR.input_tokens + A_DOLLAR.output_tokens
    assert results(pager) == [
        f"q has settled: 2 landed, 1 failed. It cost $3.00 and {3 * tokens:,} tokens.\n"
        "moot queue show q\nmoot queue retry q --failed",
        f"q has settled: 1 landed, 0 failed. It cost $1.00 and {tokens:,} tokens.\n"
        "moot queue show q",
    ]
    assert not (await runtime.call("status.show"))["needs_you"]


async def test_the_cost_includes_a_run_that_ends_after_its_answer(runtime, agents, pager):
    agents.work = write_and_answer(exit=Exit(usage=A_DOLLAR), then=lambda: trio.sleep(20))
    await configure(runtime, f'{ALERTS}\ndelay = "0"')
    await runtime.create_queue("q", command=["work"])
    await runtime.add_tasks("q", "job")
    await trio.sleep(3600)
    assert [alert["settled"]["cost_usd"] for alert in pager.taken] == [1]


async def test_a_result_outlasts_restarts_and_is_not_for_a_later_target(
    tmp_path, autojump_clock, pager
):
    async with open_virtual(tmp_path) as runtime:
        await runtime.create_queue("q")
        await runtime.add_tasks("q", "old")
        await do_one(runtime, failed=True)
        await trio.sleep(3600)
        await configure(runtime, ALERTS)
        await runtime.add_tasks("q", "new")
        await do_one(runtime)
    for pager.code in (1, 0, 0):
        async with open_virtual(tmp_path):
            await trio.sleep(3600)
    assert results(pager) == [
        "q has settled: 1 done, 0 failed. No cost was reported.\nmoot queue show q"
    ]


@pytest.mark.parametrize(("gap", "most"), [(10, 1), (120, 6)])
async def test_one_task_at_a_time_causes_no_flood(runtime, pager, gap, most):
    await configure(runtime, ALERTS)
    await runtime.create_queue("q")
    for _ in range(25):
        await runtime.add_tasks("q", "job")
        await do_one(runtime)
        await trio.sleep(gap)
    await trio.sleep(3600)
    assert len(pager.taken) <= most
    assert sum(alert["settled"]["done"] for alert in pager.taken) == 25


async def test_all_failed_tasks_are_retried_with_their_dependants(runtime):
    await runtime.create_queue("q")
    [root] = (await runtime.add_tasks("q", "root")).request_ids
    await runtime.add_tasks("q", "leaf\n" * (BATCH + 1), lines=True, after=[root])
    await do_one(runtime, failed=True)
    [lost] = (await runtime.add_tasks("q", "lost")).request_ids
    await runtime.add_tasks("q", "hopeless", after=[lost])
    await runtime.cancel_tasks("q", [BATCH + 3])
    await trio.sleep(1)
    stranger = await external(runtime, "stranger")
    assert (await stranger.retry_task(name="q", failed=True, note="Mine")).count == 0
    with refused("invalid"):
        await runtime.retry_task(name="q", failed=True, numbers=[1])
    for _ in range(2):  # the second is a repeat
        retried = await runtime.retry_task(name="q", failed=True, note="Gently", key="k")
        assert (retried.count, retried.skipped) == (BATCH + 2, 1)
    assert (await runtime.queue("q")).queue.waiting == BATCH + 2
    assert (await runtime.take_task("q")).task.note == "Gently"
    assert (await runtime.take_task("q")).task is None  # the others still wait for its answer


async def test_a_long_task_leaves_room_in_the_prompt_for_the_note(runtime, agents):
    async def give_up(handle, launch, files, id):
        await handle.respond(id, "No. " * 2000, failed=True)

    agents.work = give_up
    await runtime.create_queue("q", command=["work"])
    await runtime.add_tasks("q", "Do all of this. " * 5000)
    await runtime.wait_queue("q")
    await runtime.retry_task(name="q", numbers=[1], note=(note := "Use the ladder. " * 30 + "End"))
    await runtime.wait_queue("q")
    assert note in agents.launches[-1].prompt
