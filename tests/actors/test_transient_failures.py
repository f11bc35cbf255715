"""Failures of moot's own or of the machine, which must cost no session and no mail."""

import os

import pytest
import trio

from moot.actors import Exit
from moot.actors.runtime.opening import services_of
from tests.support.helpers import bodies, external, outcome_of, refused, state_of
from tests.support.virtual import open_virtual


@pytest.mark.parametrize("started", [False, True])
async def test_a_session_backs_off_for_as_long_as_the_failure_lasts(runtime, agents, started):
    mended_at = trio.current_time() + 3600

    async def script(handle, _launch):
        if trio.current_time() < mended_at:
            return Exit(1, "the disk is full", started=started, passing=True)
        await handle.respond(asked.request_id, "at last")
        return Exit()

    lead, worker = await external(runtime, "lead"), await agents.add("w", script)
    asked = await lead.request("w", "task")
    notice = (await outcome_of(lead, asked.request_id, timeout=30)).notice
    assert (notice.reason, notice.trust) == ("cannot-start", "advisory")
    assert "the disk is full" in notice.detail
    assert await outcome_of(lead, asked.request_id, timeout=3000) is None  # it is told only once
    assert (await state_of(runtime, "w"), await bodies(worker)) == (("awaiting", ""), ["task"])
    assert "tries again" in (await runtime.send("w", "more")).delivery.warning

    assert (await outcome_of(lead, asked.request_id, timeout=700)).answer == "at last"
    await trio.sleep(1)
    session = await runtime.session("w")
    assert (session.cause, session.wake_failures, session.unread) == ("", 0, 0)
    assert len(agents.launches) < 75


def replace(path):
    copy = path.with_name("copy")
    copy.write_bytes(path.read_bytes())
    copy.replace(path)


@pytest.mark.parametrize("name", ["moot.db", "moot.db-wal"])
@pytest.mark.parametrize("upset", [os.remove, replace])
async def test_no_write_is_confirmed_to_a_file_that_is_gone(tmp_path, autojump_clock, name, upset):
    stopped = trio.Event()
    async with open_virtual(tmp_path, stop_daemon=stopped.set) as runtime:
        await runtime.pub("t", "stored")
        upset(tmp_path / name)
        for _ in range(2):
            with refused("home-gone", "Start it again"):
                await runtime.pub("t", "lost")
        assert stopped.is_set()


async def test_a_write_is_not_confirmed_if_the_file_goes_during_its_commit(runtime):
    services = services_of(runtime)
    with refused("outcome-unknown"):
        await services.storage.write(lambda _: os.remove(services.home.database))
