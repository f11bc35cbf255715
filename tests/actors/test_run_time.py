"""What counts as run time, and the workers that moot stops without being given a limit."""

import os
from contextlib import asynccontextmanager

import pytest
import trio

from moot.actors import Exit, Usage
from moot.actors.base.session_logs import SessionLog
from moot.actors.runtime.opening import services_of
from tests.support.helpers import configure, external, settle, state_of
from tests.support.virtual import EPOCH, open_virtual
from tests.support.virtual_hosts import Host

from .workers import Workers, echo

MINUTE, HOUR = 60, 3600
WORKING = ("working", "")
# Each of these limits the session `q-1` to ten minutes.
each_timeout = pytest.mark.parametrize("timeout", ["session", "setting", "worker", "member"])


class Survivors(Workers):
    """Workers whose runs outlive the runtime."""

    async def rejoin(self, launch):
        self.scripts[launch.session.name] = hang
        self._scopes.pop(launch.run_id)
        return await self.start(launch)


class Laptop:
    def __init__(self, home, agents, clock):
        self.home, self.agents, self.clock = home, agents, clock
        self.slept = 0

    def now(self):
        return EPOCH + trio.current_time() + self.slept

    @asynccontextmanager
    async def running(self):
        async with open_virtual(self.home, self.agents, clock=self.now) as self.agents.runtime:
            yield self.agents.runtime

    def suspend(self, seconds):
        """Trio's clock stands still."""
        self.slept += seconds

    def freeze(self, seconds):
        """Every clock goes on."""
        self.clock.jump(seconds)


@pytest.fixture
def agents():
    return Survivors()


@pytest.fixture
def laptop(tmp_path, agents, autojump_clock):
    return Laptop(tmp_path, agents, autojump_clock)


async def hang(*_):
    await trio.sleep_forever()


async def ask(handle):
    return (await handle.ask_approval("Bash", "{}")).request_id


async def ask_and_wait(handle, *_):
    await handle.wait_approval(await ask(handle))
    await handle.set_state("working")


async def start_timed_work(runtime, agents, timeout):
    agents.work = hang
    if timeout == "setting":
        await configure(runtime, '[sessions]\nrun_timeout = "10m"')
    if timeout in ("session", "setting"):
        await agents.add("q-1", hang, prompt="Go", run_timeout=600 * (timeout == "session"))
    else:
        workers = {"agent": "claude"} if timeout == "worker" else {}
        await runtime.create_queue("q", attempts=1, run_timeout=600, **workers)
        if timeout == "member":
            await (await agents.add("q-1", hang)).join_queue("q")
        await runtime.add_tasks("q", "Work")
    await settle()


async def has_timed_out(runtime, timeout):
    if timeout in ("session", "setting"):
        return "run_timeout" in (await runtime.session("q-1")).cause
    return "run timeout" in (await runtime.queue("q")).tasks[0].cause


async def assert_it_times_out_in(seconds, runtime, timeout):
    await trio.sleep(seconds - 25)
    assert not await has_timed_out(runtime, timeout)
    await trio.sleep(30)
    assert await has_timed_out(runtime, timeout)


@each_timeout
@pytest.mark.parametrize("how", [Laptop.suspend, Laptop.freeze])
async def test_time_asleep_is_not_run_time_even_after_a_restart(
    laptop, autojump_clock, agents, timeout, how
):
    async with laptop.running() as runtime:
        await start_timed_work(runtime, agents, timeout)
        await trio.sleep(4 * MINUTE)
        how(laptop, 8 * HOUR)
        await trio.sleep(MINUTE)
    async with laptop.running() as runtime:
        await assert_it_times_out_in(5 * MINUTE, runtime, timeout)


@each_timeout
async def test_a_night_of_waiting_for_approvals_is_not_run_time(
    laptop, autojump_clock, agents, timeout
):
    async with laptop.running() as runtime:
        await start_timed_work(runtime, agents, timeout)
        await trio.sleep(4 * MINUTE)
        first, second = [await ask(await runtime.acting_as("q-1")) for _ in range(2)]
        await trio.sleep(15 * MINUTE)
        laptop.suspend(4 * HOUR)  # which must not be given back twice
        await runtime.approve(first)
    await trio.sleep(4 * HOUR)
    async with laptop.running() as runtime:
        await trio.sleep(15 * MINUTE)
        await runtime.deny(second)
        await assert_it_times_out_in(6 * MINUTE, runtime, timeout)


@pytest.mark.parametrize("end", ["expired", "cancelled", "withdrawn"])
async def test_the_count_goes_on_however_the_approval_ends(runtime, agents, end):
    await configure(runtime, '[sessions]\napproval_timeout = "20m"')
    await start_timed_work(runtime, agents, "worker")
    id = await ask(worker := await runtime.acting_as("q-1"))
    await trio.sleep(20 * MINUTE if end == "expired" else 15 * MINUTE)
    if end == "cancelled":
        await worker.cancel_request(id)
    elif end == "withdrawn":
        await worker.set_state("awaiting")
    await assert_it_times_out_in(10 * MINUTE, runtime, "worker")


@pytest.mark.parametrize(("before", "after"), [("", "10m"), ("5m", "10m"), ("1h", "10m")])
async def test_a_reload_changes_the_limit_of_a_live_run(runtime, agents, before, after):
    await configure(runtime, f'[sessions]\nrun_timeout = "{before}"')
    await agents.add("q-1", hang, prompt="Go")
    await trio.sleep(4 * MINUTE)
    await configure(runtime, f'[sessions]\nrun_timeout = "{after}"')
    await runtime.send("q-1", "Any change of the session brings its limit up to date.")
    await assert_it_times_out_in(6 * MINUTE, runtime, "setting")


async def test_other_tasks_start_while_workers_wait_for_approvals_but_not_all(runtime, agents):
    async def work(handle, task, number):
        if task.excerpt == "ask":
            await ask_and_wait(handle)
        await echo(handle, task, number)

    agents.work = work
    await runtime.create_queue("q", agent="claude", workers=2)
    await runtime.add_tasks("q", "ask\nask\nplain\n" + "ask\n" * 12, lines=True)
    await trio.sleep(MINUTE)
    queue = (await runtime.queue("q")).queue
    assert (queue.done, queue.held, queue.waiting) == (1, 12, 2)
    while pending := (await runtime.approvals()).approvals:
        await runtime.approve(pending[0].request_id)
        await trio.sleep(5)
    assert [task.attempts for task in (await runtime.queue("q")).tasks] == [1] * 15
    assert (await runtime.wait_queue("q")).queue.done == 15


async def test_a_child_that_waits_for_an_approval_makes_room_up_to_a_bound(runtime, agents):
    await configure(runtime, "[sessions]\nmax_running = 1")
    lead = await external(runtime, "lead")
    for number in range(13):
        agents.scripts[f"child-{number}"] = ask_and_wait
        await lead.new_session(f"child-{number}", prompt="Go" if number < 2 else "")
        await settle()
    for number in range(2, 13):
        await lead.send(f"child-{number}", "Go")
    await trio.sleep(MINUTE)
    assert len(agents.launches) == 11


@pytest.mark.parametrize("program", [{"agent": "claude"}, {"agent": "own"}, {"command": ["make"]}])
async def test_a_silent_worker_is_replaced_unless_it_is_a_plain_command(runtime, agents, program):
    async def work(handle, task, number):
        await trio.sleep(HOUR if number == 1 else 0)
        await echo(handle, task, number)

    agents.work = work
    await configure(runtime, '[agents.own]\ncommand = ["own"]')
    await runtime.create_queue("q", **program)
    await runtime.add_tasks("q", "a")
    assert (await runtime.wait_queue("q")).queue.done == 1
    [task] = (await runtime.queue("q")).tasks
    assert ["no sign of life" in cause for cause in task.tries] == [True] * ("agent" in program)


async def test_a_worker_that_hangs_after_a_verdict_stalls(runtime, agents):
    agents.work = hang
    await runtime.create_queue("q", agent="claude")
    await runtime.add_tasks("q", "a")
    await settle()
    id = await ask(await runtime.acting_as("q-1"))
    await trio.sleep(25 * MINUTE)
    await runtime.deny(id)
    assert agents.tried == ["a"]
    await trio.sleep(21 * MINUTE)
    assert agents.tried == ["a", "a"]


async def test_time_asleep_is_no_silence(laptop, autojump_clock, agents):
    agents.work = hang
    async with laptop.running() as runtime:
        await runtime.create_queue("q", agent="claude")
        await runtime.add_tasks("q", "a")
        await trio.sleep(10 * MINUTE)
        laptop.suspend(10 * MINUTE)
        await trio.sleep(9 * MINUTE)
        assert await state_of(runtime, "q-1") == WORKING
        await trio.sleep(2 * MINUTE)
        assert agents.tried == ["a", "a"]


@pytest.mark.parametrize(
    ("agent", "line", "stalls"),
    [
        ("claude", '{"type":"system","subtype":"api_retry","attempt":1,"max_retries":15}', True),
        ("claude", '{"type":"assistant","message":"\\"type\\":\\"keep_alive\\""}', False),
        ("codex", '{"type":"error","message":"Reconnecting... 1/50 (high demand)"}', True),
        ("gemini", "Attempt 1 failed with status 500.\n    at f (a.js) {\n  status: 500\n}", True),
        ("own", "ping 1", True),
    ],
)
async def test_heartbeats_neither_put_a_stall_off_nor_end_it(runtime, agents, agent, line, stalls):
    await configure(runtime, '[agents.own]\ncommand = ["own"]\nheartbeat_pattern = "^ping"')
    await agents.add("w", hang, agent=agent, prompt="Go")
    log = SessionLog(services_of(runtime).home, (await runtime.session("w")).id)

    async def has_stalled_after_printing(text):
        log.append(f"{text}\n".encode())
        os.utime(f"{log.folder}/{0:015}.log", (EPOCH + trio.current_time(),) * 2)
        await trio.sleep(5 * MINUTE)
        return [need.kind for need in (await runtime.fleet_status()).needs_you] == ["stalled"]

    seen = [await has_stalled_after_printing(text) for text in ["Working", *[line] * 9]]
    assert seen[-2:] == [stalls] * 2
    assert not await has_stalled_after_printing("Working again")


@pytest.mark.parametrize("program", [{"agent": "claude"}, {"command": ["make"]}])
async def test_a_worker_that_has_answered_is_soon_stopped(laptop, autojump_clock, agents, program):
    async def start(launch):
        await Survivors.start(agents, launch)
        return Exit(143, usage=Usage(cost_usd=1))

    async def work(handle, task, number):
        await handle.respond(task.id, "Done")
        await hang()

    agents.work, agents.start = work, start
    async with laptop.running() as runtime:
        await runtime.create_queue("q", workers=1, **program)
        await runtime.add_tasks("q", "a\nb", lines=True)
        await settle()
        laptop.suspend(HOUR)
        await trio.sleep(20)
        assert agents.tried == ["a"]
        await trio.sleep(2 * MINUTE)
        shown = await runtime.queue("q")
        assert [(task.answer, task.attempts) for task in shown.tasks] == [("Done", 1)] * 2
        assert (agents.running, shown.queue.usage.cost_usd) == (0, 2)
        assert await state_of(runtime, "q-2") == ("ended", "finished")


async def test_a_worker_whose_host_sleeps_keeps_its_task_and_still_has_a_limit(runtime):
    gpu = await Host.make(runtime, "gpu", "a")
    async with gpu.present():
        await runtime.create_queue("q", agent="claude", hosts=["gpu"], run_timeout=600, attempts=1)
        await runtime.add_tasks("q", "Work")
        await gpu.order()
    await trio.sleep(HOUR)
    async with gpu.present():
        await assert_it_times_out_in(10 * MINUTE, runtime, "worker")
