"""`prune`, and the other ways to clean up."""

import pytest
import trio
from attrs import evolve

from moot.actors.api.methods import pruning
from moot.actors.base.session_logs import SessionLog
from moot.actors.runtime.opening import services_of
from tests.support.helpers import Background, bodies, external, refused, settle, state_of
from tests.support.month import LIVE, build_month
from tests.support.virtual import EPOCH, open_virtual

HOUR = 3600


async def names(runtime, **options):
    return [session.name for session in (await runtime.sessions(**options)).sessions]


async def topics(runtime):
    return {stream.name for stream in (await runtime.topics()).streams}


async def test_it_removes_only_what_has_been_idle_for_that_long(runtime):
    for name in ("old", "mailed", "late", "asked", "asking", "alive"):
        await runtime.new_session(name)
    await (await runtime.acting_as("asking")).request("asked", "still open")
    await runtime.send("old", "unread")
    for name in ("old", "mailed", "asked", "asking"):
        await runtime.kill(name)
    for name in ("quiet", "posted", "revised"):
        await runtime.create_room(name)
        await runtime.post(name, "old")
        await runtime.pub(name, "old")
    await trio.sleep(2 * HOUR)
    await runtime.kill("late")
    await runtime.send("mailed", "new")
    await runtime.create_room("new")
    await runtime.post("posted", "new")
    await runtime.append_context("revised", "new")
    await runtime.pub("posted", "new")

    planned = await runtime.prune(HOUR, dry_run=True)
    assert (planned.sessions, planned.rooms) == (("old",), ("quiet",))
    assert planned.topics == ("quiet", "revised")
    assert evolve(await runtime.prune(HOUR), dry_run=True, freed_bytes=0) == planned
    assert await names(runtime) == ["mailed", "late", "asked", "asking", "alive"]
    assert [room.name for room in (await runtime.rooms()).rooms] == ["new", "posted", "revised"]
    assert {name for name in await topics(runtime) if ":" not in name} == {"posted"}
    assert await bodies(runtime, "posted") == ["old", "new"]
    assert await bodies(runtime, "inbox:asked") == ["still open"]
    assert len((await runtime.search("old")).messages) == 3
    assert (await runtime.pub("quiet", "again")).seq == 2
    assert "quiet" in await topics(runtime)
    with refused("forbidden"):
        await (await runtime.acting_as("alive")).prune(HOUR)


async def test_what_comes_into_use_meanwhile_stays(runtime, nursery, monkeypatch):
    monkeypatch.setattr(pruning, "_NAMES_PER_STEP", 1)
    for name in "abc":
        await runtime.new_session(name)
        await runtime.send(name, "mail")
        await runtime.kill(name)
        await runtime.pub(name, "old")
    await trio.sleep(HOUR)
    call = Background(nursery, runtime.prune, 60)
    await trio.sleep(0.001)
    await runtime.resume("c")
    while "a" in await topics(runtime):
        await trio.sleep(0.001)
    await runtime.pub("c", "new")
    await trio.sleep(1)
    assert (call.result.sessions, call.result.topics) == (("a", "b"), ("a", "b"))
    assert await bodies(runtime, "inbox:c") == ["mail"]
    assert await bodies(runtime, "c") == ["old", "new"]


async def test_the_file_shrinks_beside_a_writer_and_the_sessions_files_go(tmp_path, autojump_clock):
    database = tmp_path / "moot.db"
    staying = build_month(database, EPOCH, 50, 5000, lambda number: f"{number} {'words ' * 80}")
    before = database.stat().st_size
    async with open_virtual(tmp_path) as runtime, trio.open_nursery() as nursery:
        await runtime.new_session("last", environment={"KEY": "secret"})
        await runtime.kill("last")
        logs = [SessionLog(services_of(runtime).home, id) for id in (LIVE, "ended-0")]
        for log in logs:
            log.append(b"output")
        await trio.sleep(120)
        await runtime.post(LIVE, "now")
        await runtime.pub(LIVE, "now")
        call, written = Background(nursery, runtime.prune, 60), 0
        while not call.result:
            written = (await runtime.pub("beside", "x")).seq
            await trio.sleep(0.01)
        assert len(call.result.sessions) == 51
        assert database.stat().st_size < before / 4
        assert call.result.freed_bytes > before * 3 / 4
        totals = {stream.name: stream.total for stream in (await runtime.topics()).streams}
        assert totals.keys() == {LIVE, f"inbox:{LIVE}", "beside"}
        assert totals.pop("beside") == written > 10
        assert sum(totals.values()) + (await runtime.room(LIVE)).total == len(staying) + 2
        assert [log.read(0, 10)[1] for log in logs] == [b"output", b""]
        assert not any((tmp_path / "environments").iterdir())


async def test_a_deleted_room_ends_its_waits_and_leaves_a_namesake_nothing(runtime, nursery):
    member, other = await external(runtime, "member"), await external(runtime, "other")
    await runtime.create_room("hall")
    await member.join("hall")
    await runtime.append_context("hall", "plan")
    assert (await runtime.post("hall", "old")).woken == ("member",)
    with refused("forbidden"):
        await member.delete_room("hall")

    async def wait():
        with refused("unknown-room", "hall has been deleted"):
            await member.wait(["room:hall"], count=2)
        return True

    waiting = Background(nursery, wait)
    await settle()
    await runtime.delete_room("HALL", key="k")
    room = await runtime.create_room("hall")
    assert (room.members, room.total, room.revision) == ((), 0, 0)
    await other.join("hall")
    posted = await runtime.post("hall", "new")
    assert (posted.seq, posted.woken) == (2, ("other",))
    await runtime.delete_room("HALL", key="k")
    assert await bodies(other, "room:hall", all=True) == ["new"]
    assert waiting.result


@pytest.mark.parametrize("children", [False, True])
async def test_kill_can_take_the_descendants_with_it(runtime, agents, children):
    lead = await external(runtime, "lead")
    await (await external(runtime, "done", parent="lead")).return_()
    await runtime.new_session("aide", parent="lead")
    await agents.add("worker", lambda *_: trio.sleep_forever(), parent="aide", prompt="go")
    await runtime.new_session("stranger")
    await settle()
    await lead.kill("lead", children=children)
    assert await state_of(runtime, "done") == ("ended", "finished")
    ended = await names(runtime, state="ended")
    assert ended == ["lead", "done", *["aide", "worker"] * children]
    if children:
        await runtime.delete_session("worker")  # which would be refused if its run were not over


async def test_a_scheduled_message_keeps_its_sender_and_its_target(runtime):
    sender = await external(runtime, "sender")
    await runtime.new_session("target")
    await runtime.new_session("other")
    await sender.schedule("target", "later", delay=24 * HOUR)
    for name in ("sender", "target", "other"):
        await runtime.kill(name)
    await trio.sleep(HOUR)
    assert (await runtime.prune(60)).sessions == ("other",)
