"""Which work keeps the daemon watched and the machine awake, and which absences are outages."""

import math
import os
import time

import psutil
import pytest
import trio

from moot.actors import Exit
from moot.actors.base import outages
from moot.actors.base.home import Home
from moot.actors.base.outages import StoredOutage
from moot.actors.runtime.opening import services_of
from moot.cli.daemon import guard, watcher
from moot.storage.errors import MootError
from tests.support.helpers import external, settle

WEEK = 7 * 86400


async def due(runtime):
    await settle()
    return await services_of(runtime).storage.read(lambda s: s.open_work.seconds_until_due())


async def test_tasks_are_open_work_unless_their_queue_is_paused(runtime):
    await runtime.create_queue("q")
    assert await due(runtime) is None
    await runtime.add_tasks("q", "later", delay=WEEK)
    assert await due(runtime) == pytest.approx(WEEK, abs=60)
    await runtime.pause_queue("q")
    assert await due(runtime) is None
    await runtime.resume_queue("q")
    await runtime.add_tasks("q", "now")
    await runtime.take_task("q")
    assert await due(runtime) == 0


async def test_tasks_that_nobody_takes_wait_for_a_person(runtime):
    await runtime.create_queue("q")
    await runtime.add_tasks("q", "now")
    await trio.sleep(3600)
    assert await due(runtime) == math.inf


@pytest.mark.parametrize(("failure", "expected"), [("usage-limit", WEEK / 2), ("account", None)])
async def test_a_queue_that_waits_for_a_reset_has_open_work(runtime, agents, failure, expected):
    async def fail(handle, launch):
        return Exit(1, failure=failure, resets_at=services_of(runtime).clock.wall() + WEEK / 2)

    agents.scripts["q-1"] = fail
    agents.manages = lambda session: True
    await runtime.create_queue("q", workers=1, command=["true"])
    await runtime.add_tasks("q", "now")
    await trio.sleep(10)
    assert await due(runtime) == (expected and pytest.approx(expected, abs=600))


async def test_a_scheduled_message_is_open_until_it_is_delivered(runtime):
    await external(runtime, "ann")
    await runtime.schedule("ann", "hello", delay=600)
    assert await due(runtime) == pytest.approx(600, abs=60)
    await trio.sleep(600)
    assert await due(runtime) is None


async def test_a_run_and_its_retry_are_open_work(runtime, agents):
    may_fail = trio.Event()

    async def script(handle, launch):
        await may_fail.wait()
        return Exit(1, provider_error="rate-limit")

    await agents.add("a", script)
    assert await due(runtime) is None
    await runtime.send("a", "go")
    assert await due(runtime) == 0
    may_fail.set()
    assert 0 < await due(runtime) <= 5
    await runtime.kill("a")
    assert await due(runtime) is None


@pytest.mark.parametrize(
    ("state", "before_boot", "kinds"),
    [
        ("working", -1, ["crash"]),
        ("working", WEEK, ["reboot"]),
        ("idle", 60, []),
        ("stopped-with-work", 60, ["reboot"]),
        ("stopped-with-work", WEEK, []),
        ("stopped-with-work", -1, []),
    ],
)
def test_the_last_heartbeat_tells_what_happened(tmp_path, state, before_boot, kinds):
    home = Home(tmp_path)
    outages.write_heartbeat(home, state)
    os.utime(home.heartbeat, (0, psutil.boot_time() - before_boot))
    outages.end_outage(home)
    outages.end_outage(home)
    assert [outage.kind for outage in outages.read_outages(home)] == kinds


async def test_a_report_during_start_up_does_not_shorten_the_outage(tmp_path):
    home, last_alive = Home(tmp_path), int(time.time()) - 5
    outages.write_heartbeat(home, "working")
    os.utime(home.heartbeat, (0, last_alive))
    protection = guard.Guard(home, None)
    protection.report(None)
    async with protection.protecting(lambda: ""):
        assert [outage.start for outage in outages.read_outages(home)] == [last_alive]


@pytest.mark.parametrize(("due_in", "kinds"), [(0, ["sleep"]), (WEEK, []), (None, [])])
async def test_sleep_is_an_outage_if_it_delayed_work(tmp_path, due_in, kinds):
    now = 1000
    protection = guard.Guard(Home(tmp_path), None, lambda: now)
    async with protection.protecting(lambda: ""):
        for seconds in (0, 10, 3600, 10):
            now += seconds
            protection.report(due_in)
    assert [outage.kind for outage in outages.read_outages(Home(tmp_path))] == kinds


@pytest.mark.parametrize(("due_in", "awake"), [(0, True), (3600, True), (WEEK, False)])
async def test_only_work_that_is_due_soon_keeps_the_machine_awake(
    tmp_path, monkeypatch, due_in, awake
):
    wanted = []
    monkeypatch.setattr(guard.KeepAwake, "set", lambda _, value: wanted.append(value))
    protection = guard.Guard(Home(tmp_path), None, trio.current_time)
    async with protection.protecting(lambda: ""):
        protection.report(due_in)
        assert wanted == [awake]


def test_restarts_back_off_from_where_the_last_crashes_left_off(tmp_path, monkeypatch):
    home, now, delays = Home(tmp_path), time.time(), []
    for ago in (3600, 40, 20):
        outages.record_outage(home, StoredOutage("crash", now - ago, now - ago + 1, True))

    def wait(_, delay):
        delays.append(delay)
        return len(delays) < 9

    def fail(*_):
        raise MootError("unreachable", "It died.")

    monkeypatch.setattr(watcher, "_wait_for_next_attempt", wait)
    monkeypatch.setattr(watcher, "spawn_daemon", fail)
    (tmp_path / "watcher").write_text(str(os.getpid()))
    watcher._restart_until_dismissed(home, on_purpose=True)
    assert delays == [4, 4, 4, 8, 15, 30, 60, 60, 60]
    assert (tmp_path / "daemon.log").read_text().count("It died.") == 1


async def test_outages_age_out_and_are_bounded(runtime):
    services = services_of(runtime)
    now = services.clock.wall()
    for ago in [*[WEEK] * outages.MOST_OUTAGES, 600]:
        outages.record_outage(services.home, StoredOutage("crash", now - ago, now - ago + 5, True))
    assert [outage.seconds for outage in (await runtime.fleet_status()).outages] == [5]
    whole = await runtime.fleet_status(since=2 * WEEK)
    assert (len(whole.outages), whole.more) == (outages.MOST_OUTAGES, ("outages",))
