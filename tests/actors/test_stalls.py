"""Sessions that hang, and those who watch over others."""

import os
from pathlib import Path

import pytest
import trio

from moot.actors import Exit
from moot.actors.base.no_mail_file import NoMailFile
from moot.actors.base.session_logs import SessionLog
from moot.actors.runtime.opening import services_of
from tests.support.helpers import bodies, configure, external, outcome_of, refused, settle
from tests.support.virtual import EPOCH, open_virtual

MINUTE = 60


async def stalled(runtime):
    needs = (await runtime.fleet_status()).needs_you
    return [need.session for need in needs if need.kind == "stalled"]


async def agent_cli(runtime, name):
    """A hand-started agent in the middle of a turn."""
    await runtime.register(name=name, conversation=f"talk-of-{name}")
    handle = await runtime.acting_as(name)
    await handle.set_state("working")
    return handle


async def hang(handle, launch):
    await trio.sleep_forever()


async def crash(handle, launch):
    return Exit(3)


async def test_silence_is_listed_and_only_an_agent_clis_askers_are_told(runtime, agents):
    lead, model = await external(runtime, "lead"), await agent_cli(runtime, "model")
    await agents.add("script", hang)
    to_model, to_script = [(await lead.request(n, "Go")).request_id for n in ("model", "script")]
    await trio.sleep(20 * MINUTE - 1)
    assert await stalled(runtime) == []
    await trio.sleep(2)
    assert sorted(await stalled(runtime)) == ["model", "script"]
    notice = (await outcome_of(lead, to_model)).notice
    assert (notice.reason, notice.trust) == ("stalled", "advisory")
    assert await outcome_of(lead, to_script, timeout=3600) is None
    assert await outcome_of(lead, to_model, timeout=3600) is None

    await model.whoami()
    await settle()
    assert await stalled(runtime) == ["script"]
    assert [request.notices for request in (await lead.requests()).requests] == [(), ()]


async def test_a_hook_that_stops_in_its_shell_counts_as_activity(runtime):
    model = await agent_cli(runtime, "model")
    await model.call("session.report", {"state": "working", "page": True})
    flag = Path(NoMailFile(services_of(runtime).home, (await runtime.session("model")).id).path)
    for _ in range(5):
        await trio.sleep(19 * MINUTE)
        assert os.access(flag, os.X_OK)
        flag.write_text("\n")
        os.utime(flag, (EPOCH + trio.current_time(),) * 2)
    await trio.sleep(19 * MINUTE)
    assert await stalled(runtime) == []
    await trio.sleep(2 * MINUTE)
    assert await stalled(runtime) == ["model"]
    assert not os.access(flag, os.X_OK), "the next hook has to tell the daemon"


async def test_calls_keep_a_session_alive_for_few_writes(runtime, monkeypatch):
    model = await agent_cli(runtime, "model")
    storage, writes = services_of(runtime).storage, []
    submit = storage.submit
    monkeypatch.setattr(storage, "submit", lambda job: writes.append(job) or submit(job))
    for _ in range(30 * MINUTE):
        await model.whoami()
        await trio.sleep(1)
    assert 0 < len(writes) <= 30
    await trio.sleep(20 * MINUTE - 2)
    assert await stalled(runtime) == []
    await trio.sleep(2)
    assert await stalled(runtime) == ["model"]


async def test_a_blocked_session_has_not_stalled_but_its_pager_proves_nothing(runtime):
    await external(runtime, "slow")
    asker, paged = await agent_cli(runtime, "asker"), await agent_cli(runtime, "paged")
    script = await external(runtime, "script")
    await script.set_state("working")

    async def page_as_the_hook_does():
        while True:
            await paged.session()
            await paged.arm(timeout=60)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(asker.wait_requests, [(await asker.request("slow", "?")).request_id])
        nursery.start_soon(page_as_the_hook_does)
        nursery.start_soon(script.arm)
        await trio.sleep(59 * MINUTE)
        assert await stalled(runtime) == ["paged"]
        nursery.cancel_scope.cancel()
    await trio.sleep(19 * MINUTE)
    assert "asker" not in await stalled(runtime)


async def test_output_puts_a_stall_off_and_ends_it(runtime, agents):
    await agents.add("build", hang, prompt="Go", command=["make"])
    log = SessionLog(services_of(runtime).home, (await runtime.session("build")).id)

    def prints():
        log.append(b"compiling\n")
        os.utime(f"{log.folder}/{0:015}.log", (EPOCH + trio.current_time(),) * 2)

    await trio.sleep(15 * MINUTE)
    prints()
    await trio.sleep(19 * MINUTE)
    assert await stalled(runtime) == []
    for _ in range(2):
        await trio.sleep(21 * MINUTE)
        assert await stalled(runtime) == ["build"]
        prints()
        await settle()
        assert await stalled(runtime) == []


@pytest.mark.parametrize(("down", "stalls_after"), [(0, 5), (600, 20)])
async def test_a_restart_keeps_the_count_of_what_could_be_heard(
    tmp_path, autojump_clock, down, stalls_after
):
    async with open_virtual(tmp_path) as runtime:
        model = await agent_cli(runtime, "model")
        await trio.sleep(10 * MINUTE)
        await model.whoami()
        await trio.sleep(15 * MINUTE)
    await trio.sleep(down * MINUTE)
    async with open_virtual(tmp_path) as runtime:
        await trio.sleep(stalls_after * MINUTE - 1)
        assert await stalled(runtime) == []
        await trio.sleep(2 * MINUTE + 2)
        [need] = (await runtime.fleet_status()).needs_you
    async with open_virtual(tmp_path) as runtime:
        assert [again.id for again in (await runtime.fleet_status()).needs_you] == [need.id]
        await (await runtime.acting_as("model")).whoami()
        await settle()
        assert await stalled(runtime) == []


async def test_a_reload_changes_the_limit_for_those_at_work(runtime):
    await agent_cli(runtime, "model")
    await configure(runtime, '[liveness]\nstall = "0"')
    await trio.sleep(60 * MINUTE)
    assert await stalled(runtime) == []
    await configure(runtime, '[liveness]\nstall = "30m"')
    await settle()
    assert await stalled(runtime) == ["model"]


async def test_a_watcher_is_told_once_of_the_next_rest(runtime):
    lead, aide = await external(runtime, "lead"), await external(runtime, "aide")
    for state in ("awaiting", "needs-input"):
        await lead.watch_session("aide")
        await lead.watch_session("aide")
        for _ in range(2):
            await aide.set_state("working")
            await aide.set_state(state)
    await lead.watch_session("aide")
    await runtime.watch_session("aide")
    await runtime.kill("aide")
    assert await bodies(lead) == ["aide is idle.", "aide needs input.", "aide has ended (killed)."]
    assert await bodies(runtime) == ["aide has ended (killed)."]
    with refused("session-ended"):
        await lead.watch_session("aide")


async def test_a_pause_between_retries_is_not_idle(runtime, agents):
    exits = [Exit(), Exit(1, provider_error="overloaded")]

    async def fails_once(handle, launch):
        return exits.pop()

    await agents.add("aide", fails_once)
    await runtime.watch_session("aide")
    await runtime.send("aide", "Go")
    await settle()
    assert (len(exits), await bodies(runtime)) == (1, [])
    await trio.sleep(10 * MINUTE)
    assert (exits, await bodies(runtime)) == ([], ["aide is idle."])


async def test_the_loop_guard_stops_sessions_that_watch_each_other(runtime, agents):
    async def watch_the_other(handle, launch):
        await handle.watch_session({"ping": "pong", "pong": "ping"}[launch.session.name])
        await trio.sleep(1)

    await configure(runtime, "[wake]\nmax_hops = 5")
    await agents.add("ping", watch_the_other)
    await agents.add("pong", watch_the_other)
    await runtime.send("ping", "Go")
    await trio.sleep(0.5)
    await runtime.send("pong", "Go")
    await trio.sleep(10 * MINUTE)
    assert 5 < len(agents.launches) < 15


async def test_an_agent_cli_hears_once_of_its_childs_crash(runtime, agents):
    model, script = await agent_cli(runtime, "model"), await external(runtime, "script")
    await agents.add("unasked", crash, parent="model", prompt="Go")
    await agents.add("scripted", crash, parent="script", prompt="Go")
    await agents.add("asked", crash, parent="model")
    await settle()
    await model.request("asked", "Go")
    await settle()
    told, notice = await bodies(model)
    assert told.startswith("Your child unasked has crashed: its run exited with code 3.")
    assert "(exited, accurate)" in notice
    assert await bodies(script) == []


async def test_a_sessions_own_run_timeout_replaces_the_general_one(runtime, agents):
    await configure(runtime, '[sessions]\nrun_timeout = "10m"')
    for name, limit in (("hasty", 90), ("usual", 0), ("patient", 3600)):
        await agents.add(name, hang, prompt="Go", run_timeout=limit)
    await trio.sleep(15 * MINUTE)
    hasty, usual, patient = (await runtime.sessions()).sessions
    assert [session.state for session in (hasty, usual, patient)] == ["ended", "ended", "working"]
    assert "run_timeout (1m30s)" in hasty.cause
    assert "run_timeout (10m)" in usual.cause
    assert not patient.cause
    with refused("forbidden", "run_timeout"):
        await (await runtime.acting_as("patient")).delegate("Go", agent="claude", run_timeout=601)
    with refused("invalid", "whose runs moot starts"):
        await runtime.new_session("by-hand", run_timeout=90)
