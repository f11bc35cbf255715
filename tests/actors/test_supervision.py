import pytest
import trio

from moot.actors.queues.queue_actor import QueueActor
from moot.actors.runtime.opening import services_of
from moot.actors.streams.room_actor import RoomActor
from moot.actors.streams.stream_actor import StreamActor
from moot.actors.wakes.sweeper import Sweeper
from moot.actors.wakes.wake_actor import WakeActor
from moot.actors.writer.pruner import Pruner
from moot.actors.writer.search_indexer import Indexer
from moot.actors.writer.storage_actor import StorageActor
from tests.support.helpers import Background, bodies, external, refused, settle


@pytest.fixture
def crash(monkeypatch):
    """Makes the next turns of a kind of actor raise."""

    def arm(kind, times=1):
        act, left = kind.act, [times]

        async def faulty(self):
            if left[0]:
                left[0] -= 1
                raise RuntimeError("planted")
            await act(self)

        monkeypatch.setattr(kind, "act", faulty)
        return left

    return arm


CALLS = {
    StorageActor: lambda handle: handle.pub("t", "x"),
    StreamActor: lambda handle: handle.wait(["empty"], timeout=1),
    WakeActor: lambda handle: handle.page(),
    RoomActor: lambda handle: handle.post("r", "x"),
    Pruner: lambda handle: handle.reload(),
}


@pytest.mark.parametrize("kind", CALLS)
async def test_a_crashed_actor_fails_its_caller_and_serves_the_next(runtime, crash, kind):
    await runtime.create_room("r")
    await trio.sleep(5)
    crash(kind)
    with refused("internal", "planted"):
        await CALLS[kind](runtime)
    assert await CALLS[kind](runtime)
    await settle()
    assert kind.__name__ in "".join(await bodies(runtime, "_system.daemon"))


async def test_the_write_that_crashed_the_actor_is_not_replayed(runtime, crash):
    await trio.sleep(5)
    crash(StorageActor)
    with refused("internal"):
        await runtime.pub("t", "poison")
    await runtime.pub("t", "next")
    assert await bodies(runtime, "t") == ["next"]


@pytest.mark.parametrize("kind", [StreamActor, WakeActor])
async def test_waiters_outlive_a_crash_of_their_actor(runtime, crash, nursery, kind):
    a = await external(runtime, "a")
    waits = [Background(nursery, a.arm), Background(nursery, a.wait, ["inbox:"])]
    await settle()
    left = crash(kind)
    await runtime.send("a", "x")
    await settle()
    assert (left, [wait.result.status for wait in waits]) == ([0], ["shown", "arrived"])


async def test_a_crash_of_its_actor_neither_ends_nor_doubles_a_run(runtime, agents, crash):
    await agents.add("w", lambda *_: trio.sleep(10), prompt="x")
    await settle()
    left = crash(WakeActor, 2)
    await trio.sleep(20)
    assert (left, len(agents.launches), (await runtime.session("w")).state) == ([0], 1, "awaiting")


async def test_the_indexer_restarts_by_itself(runtime, crash):
    left = crash(Indexer)
    await runtime.pub("t", "needle")
    await trio.sleep(1)
    assert left == [0]
    assert not await services_of(runtime).storage.read(lambda store: store.search.is_behind())


async def test_the_sweep_restarts_by_itself(runtime, agents, crash):
    await runtime.new_session("w")
    await runtime.send("w", "x")
    await settle()
    left = crash(Sweeper)
    agents.scripts["w"] = None  # only a sweep can notice that the launcher has taken it on
    await trio.sleep(61)
    assert (left, len(agents.prompts("w"))) == ([0], 1)


async def test_a_claim_on_mail_outlives_a_crash_of_the_actor(runtime, crash):
    first, second = await external(runtime, "a"), await runtime.acting_as("a")
    await runtime.send("a", "only once")
    assert (await first.page()).messages
    crash(WakeActor)
    with refused("internal"):
        await second.page()
    assert (await second.page()).messages == ()


async def test_an_actor_past_its_budget_answers_its_waiters(runtime, crash, nursery):
    async def break_it():
        await trio.sleep(1)
        crash(StreamActor, 100)
        await runtime.pub("t", "x")

    nursery.start_soon(break_it)
    with refused("internal"), trio.fail_after(10):
        await runtime.wait(["t"])


async def test_idle_actors_retire(runtime):
    a = await external(runtime, "a")
    await a.wait(["t"], timeout=1)
    await a.page()
    await trio.sleep(100)
    running = {kind for kind, _ in services_of(runtime).actors._mailboxes}
    assert running == {StorageActor, Sweeper, Pruner}


async def test_a_sweep_pauses_between_queues_so_that_calls_go_first(runtime, monkeypatch):
    for number in range(25):
        await runtime.create_queue(f"q{number}")
        await runtime.add_tasks(f"q{number}", "x")
    await trio.sleep(45)  # past the alarms for the queues' grace
    moments, act = [], QueueActor.act

    async def timed_act(actor):
        moments.append(trio.current_time())
        await act(actor)

    monkeypatch.setattr(QueueActor, "act", timed_act)
    await trio.sleep(60)
    assert len(moments) >= 25
    assert max(map(moments.count, moments)) <= 20
