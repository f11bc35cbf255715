"""Sessions whose processes the daemon cannot watch, and which have to be heard from."""

import pytest
import trio

from moot.actors.kernel.nurseries import open_background
from moot.actors.runtime.opening import services_of
from tests.support.virtual import open_virtual
from tests.support.virtual_hosts import Host, handle_with, needs, outcome_of


async def test_a_lease_holds_through_calls_and_waits_and_then_lapses(runtime):
    await runtime.new_session("w", lease=30)
    worker = await runtime.acting_as("w")
    asked = await runtime.request("w", "Scrape")
    for _ in range(10):
        await trio.sleep(29)
        await worker.whoami()
    await worker.wait(["silence"], timeout=1000)
    left = trio.current_time()
    notice = (await outcome_of(runtime, asked.request_id)).notice
    assert (notice.session, notice.reason, "30s" in notice.detail) == ("w", "unreachable", True)
    assert 29 < trio.current_time() - left < 31
    assert "unreachable" in await needs(runtime)
    await worker.whoami()
    await trio.sleep(1)
    assert await needs(runtime) == {}
    assert (await outcome_of(runtime, asked.request_id)).notice.reason == "unreachable"


async def test_a_lapse_takes_its_task_back_and_it_gets_no_other(runtime):
    await runtime.create_queue("q")
    await runtime.new_session("w", lease=30)
    worker = await runtime.acting_as("w")
    await worker.join_queue("q")
    [task] = (await runtime.add_tasks("q", "Scrape")).request_ids
    await trio.sleep(100)
    [waiting] = (await runtime.queue("q")).tasks
    assert (waiting.state, waiting.attempts) == ("waiting", 1)
    assert (await outcome_of(runtime, task)).notice.reason == "unattended"


async def test_a_session_that_holds_its_lease_open_costs_no_timer(runtime):
    await runtime.new_session("w", lease=1)
    async with open_background() as nursery:
        nursery.start_soon((await runtime.acting_as("w")).wait, ["silence"])
        await trio.sleep(5)
        assert await services_of(runtime).storage.read(lambda s: s.timers.earliest(9)) == []


@pytest.mark.parametrize("downtime", [0, 3, 1000])
async def test_a_restart_gives_a_fresh_lease(tmp_path, autojump_clock, downtime):
    async with open_virtual(tmp_path) as runtime:
        await runtime.new_session("w", lease=30)
        asked = await runtime.request("w", "Scrape")
        await trio.sleep(29)
    await trio.sleep(downtime)
    async with open_virtual(tmp_path) as runtime:
        started = trio.current_time()
        assert (await outcome_of(runtime, asked.request_id)).notice.reason == "unreachable"
        assert 29 < trio.current_time() - started < 31


async def test_a_pid_of_another_machine_is_not_checked_here(runtime):
    gpu = await Host.make(runtime, "gpu", "a")
    token = (await runtime.create_token("laptops", "enrol")).token
    w = await (await handle_with(runtime, token, gpu.machine)).register(id="w", pid=2**22 + 1)
    asked = await runtime.request("w", "Hello?")
    notice = (await outcome_of(runtime, asked.request_id)).notice
    assert (notice.session, notice.reason, "20m" in notice.detail) == ("w", "unreachable", True)
    async with gpu.present():
        [process] = gpu.processes
        assert await outcome_of(runtime, asked.request_id) is None
        await gpu.call("process_died", session_id=w.id, pid=process["pid"])
        assert (await outcome_of(runtime, asked.request_id)).notice.reason == "exited"


async def test_a_process_that_registered_after_a_kill_is_forgotten_when_it_dies(runtime):
    gpu = await Host.make(runtime, "gpu", "a")
    token = (await runtime.create_token("laptops", "enrol")).token
    laptop = await handle_with(runtime, token, gpu.machine)
    await laptop.register(id="w")
    await runtime.kill("w")
    w = await laptop.register(id="w", pid=7)
    assert (w.pid, w.reason) == (7, "killed")
    async with gpu.present():
        await gpu.call("process_died", session_id=w.id, pid=7)
    w = await runtime.session("w")
    assert (w.pid, w.reason, w.cause) == (0, "killed", "")
