import pytest
import trio

from tests.support.helpers import bodies, configure, external, refused
from tests.support.virtual import EPOCH, open_virtual


async def test_a_message_arrives_once_when_it_is_due(runtime):
    reader = await external(runtime, "reader")
    await runtime.schedule("reader", "at", at="2027-01-15T10:00:00+01:00")
    await runtime.schedule("reader", "in", delay=60, thread_id="t")
    assert [message.body for message in (await runtime.scheduled()).scheduled] == ["at", "in"]
    for body, due in (("in", 60), ("at", 3600)):
        page = await reader.arm()
        await reader.ack_page(page.receipt)
        assert [message.body for message in page.messages] == [body]
        assert trio.current_time() == pytest.approx(due, abs=0.1)
    assert (await runtime.scheduled()).scheduled == ()


async def test_it_outlasts_a_restart_and_the_machines_sleep(tmp_path, autojump_clock):
    async with open_virtual(tmp_path) as runtime:
        await runtime.schedule("operator", "during the stop", delay=60)
        await runtime.schedule("operator", "during the sleep", delay=7200)
    await trio.sleep(100)
    slept = 0
    async with open_virtual(tmp_path, clock=lambda: EPOCH + trio.current_time() + slept) as runtime:
        await trio.sleep(1)
        assert await bodies(runtime) == ["during the stop"]
        slept = 8000
        await trio.sleep(30)
        assert await bodies(runtime) == ["during the stop", "during the sleep"]


async def test_only_its_sender_sees_and_withdraws_it(runtime):
    sender, other = await external(runtime, "sender"), await external(runtime, "other")
    id = (await sender.schedule("other", "never", delay=60)).id
    assert (await other.scheduled()).scheduled == ()
    with refused("unknown-message"):
        await other.unschedule(id)
    await sender.unschedule(id)
    await trio.sleep(120)
    assert await bodies(other) == []


async def test_the_sender_hears_if_the_target_was_deleted(runtime):
    await external(runtime, "gone")
    await runtime.schedule("gone", "hello", delay=60)
    await runtime.kill("gone")
    await runtime.delete_session("gone")
    await trio.sleep(61)
    [told] = await bodies(runtime)
    assert told.endswith("gone was deleted. It said: hello")


async def test_the_loop_guard_stops_a_session_that_keeps_waking_itself(runtime, agents):
    async def again(handle, launch):
        await handle.schedule("clock", "tick", delay=60)

    await configure(runtime, "[wake]\nmax_hops = 3")
    await agents.add("clock", again)
    await runtime.send("clock", "go")
    await trio.sleep(3600)
    assert len(agents.prompts("clock")) == 4
    assert "loop guard" in (await bodies(runtime))[0]


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ({"at": "2020-01-01T00:00:00Z"}, "in the past"),
        ({"at": "2031-01-01T09:00:00"}, "ambiguous"),
        ({"at": "soon"}, "not a time"),
        ({"delay": 1e18}, "hundred years"),
        ({}, "exactly one"),
    ],
)
async def test_a_bad_time_stores_nothing(runtime, when, cause):
    with refused("invalid", cause):
        await runtime.schedule("operator", "x", **when)
    assert (await runtime.scheduled()).scheduled == ()


async def test_only_the_operator_lists_everyones(runtime):
    ann = await external(runtime, "ann")
    await ann.schedule("operator", "later", delay=60)
    assert (await runtime.scheduled()).scheduled == ()
    [listed] = (await runtime.scheduled(all=True)).scheduled
    assert (listed.sender, listed.body) == ("ann", "later")
    with refused("forbidden"):
        await ann.scheduled(all=True)
