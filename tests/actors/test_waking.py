import itertools
from unittest.mock import patch

import pytest
import trio

from moot.actors import Exit, MootError
from moot.actors.runtime.commit_listener import ActorNotifier
from tests.support.helpers import (
    Background,
    bodies,
    configure,
    external,
    read_page,
    settle,
    state_of,
)
from tests.support.virtual import Agents, open_virtual


async def test_each_kind_of_target_has_its_delivery_path(runtime, agents, nursery):
    async def path(name, **options):
        delivery = (await runtime.send(name, "x", **options)).delivery
        return delivery.path, bool(delivery.warning)

    paged, reading = await external(runtime, "paged"), await external(runtime, "reading")
    await external(runtime, "plain")
    await runtime.new_session("orphan", command=["true"])
    await agents.add("asleep")
    await agents.add("dead")
    await runtime.kill("dead")
    nursery.start_soon(paged.arm)
    nursery.start_soon(reading.wait, ["inbox:"])
    await settle()
    assert await path("paged") == ("pager", False)
    assert await path("reading") == ("pager", False)
    assert await path("plain") == ("next-read", False)
    assert await path("asleep", quiet=True) == ("quiet", False)
    assert await path("asleep") == ("wake", False)
    assert await path("orphan") == ("stored", True)
    assert await path("dead") == ("stored", True)
    assert await path("dead", revive=True) == ("revive", False)
    await runtime.kill("plain")
    assert await path("plain", revive=True) == ("stored", True)


async def test_quiet_mail_and_topics_wake_nobody(runtime, agents):
    await agents.add("w")
    await runtime.send("w", "hush", quiet=True)
    await runtime.pub("t", "x")
    await trio.sleep(600)
    assert agents.launches == []
    await runtime.send("w", "now")
    await settle()
    assert "hush" in agents.prompts("w")[0]


async def test_mail_during_a_run_causes_exactly_one_more(runtime, agents):
    async def slow(handle, _launch):
        assert (await handle.page(peek=True)).messages == ()
        await trio.sleep(10)

    await agents.add("w", slow, prompt="first")
    await settle()
    for number in range(20):
        await runtime.send("w", f"later {number}")
    await trio.sleep(600)
    first, second = agents.prompts("w")
    assert ("later" in first, "first" in second, second.count("later")) == (False, False, 20)
    assert await state_of(runtime, "w") == ("awaiting", "")


async def test_a_backlog_larger_than_a_page_is_handed_over_in_full(runtime, agents):
    worker = await agents.add("w")
    async with trio.open_nursery() as nursery:
        for number in range(300):
            nursery.start_soon(runtime.send, "w", f"<{number}>")
    await settle()
    prompts = "".join(agents.prompts("w"))
    assert [prompts.count(f"<{number}>") for number in range(300)] == [1] * 300
    assert await bodies(worker) == []


async def test_a_crash_between_commit_and_wake_loses_no_wake(tmp_path, autojump_clock):
    async with open_virtual(tmp_path) as runtime:
        await runtime.new_session("w", command=["x"])
        await runtime.send("w", "stored")
    agents = Agents()
    agents.scripts["w"] = None
    async with open_virtual(tmp_path, agents) as agents.runtime:
        await settle()
    assert "stored" in agents.prompts("w")[0]


async def test_a_crash_of_the_writer_after_its_commit_loses_no_wake(runtime, agents):
    await agents.add("w")
    await settle()
    with (
        patch.object(ActorNotifier, "committed", side_effect=RuntimeError),
        pytest.raises(MootError),
    ):
        await runtime.send("w", "stored")
    await trio.sleep(5)  # less than an embedded runtime takes to sweep by itself
    assert "stored" in agents.prompts("w")[0]


async def test_a_run_that_the_runtime_took_with_it_is_started_again(tmp_path, autojump_clock):
    agents = Agents()
    async with open_virtual(tmp_path, agents) as agents.runtime:
        await agents.add("w", lambda *_: trio.sleep_forever(), prompt="task")
        await settle()
    agents.scripts["w"] = None
    async with open_virtual(tmp_path, agents) as agents.runtime:
        await trio.sleep(5)
        assert await state_of(agents.runtime, "w") == ("awaiting", "")
    assert ["task" in prompt for prompt in agents.prompts("w")] == [True, True]


async def test_a_wake_that_fails_backs_off_and_then_gives_up(runtime, agents):
    times = []

    async def cannot_start(_handle, _launch):
        times.append(trio.current_time())
        return Exit(127, "no such program", started=False)

    worker = await agents.add("w", cannot_start, prompt="task")
    await settle()
    session = await runtime.session("w")
    assert (session.wake_failures, session.cause) == (1, "no such program")
    assert session.retry_at
    await trio.sleep(3600)
    assert [round(b - a) for a, b in itertools.pairwise(times)] == [1, 2, 4]
    assert (await state_of(runtime, "w"), await bodies(worker)) == (("ended", "exited"), ["task"])


async def test_a_busy_agent_has_one_hint_outstanding_and_few_in_all(runtime, agents):
    worker = await agents.add("w")
    await worker.set_state("working")
    for _ in range(100):
        await runtime.send("w", "secret")
    await settle()
    [(_, hint, _)] = agents.hints
    assert hint == "moot: new message. Read: moot page - Reply: moot msg send operator TEXT"
    await trio.sleep(7200)
    assert len(agents.hints) == 4
    assert "4 hints" in (await runtime.session("w")).cause
    await worker.ack("inbox:", all=True)
    await (await external(runtime, "peer")).send("w", "x", no_reply=True)
    await settle()
    assert agents.hints[4][1] == "moot: new message from peer. Read: moot page - No reply expected"
    assert (await runtime.session("w")).cause == ""


async def test_no_hint_comes_while_a_person_is_needed(runtime, agents):
    worker = await agents.add("w")
    await worker.set_state("needs-input")
    await runtime.interrupt("w", "x")
    await trio.sleep(600)
    assert agents.hints == []
    await worker.set_state("working")
    await settle()
    assert [interrupt for _, _, interrupt in agents.hints] == [True]


async def test_idle_transitions_wake_nobody(runtime, agents, nursery):
    lead = await external(runtime, "lead")
    await agents.add("w", parent="lead")
    pager = Background(nursery, lead.arm)
    for _ in range(50):
        await runtime.set_state("working", "w")
        await runtime.set_state("awaiting", "w")
    await trio.sleep(600)
    assert (pager.result, agents.launches, agents.hints) == (None, [], [])


async def test_an_hour_of_sleep_kills_nothing_and_starts_nothing_twice(
    runtime, agents, autojump_clock
):
    await agents.add("w", lambda *_: trio.sleep_forever(), prompt="task")
    await settle()
    autojump_clock.jump(3600)
    await settle()
    assert (await state_of(runtime, "w"), len(agents.launches)) == (("working", ""), 1)


async def test_an_external_agents_provider_error_is_retried_by_message(runtime):
    agent = await external(runtime, "a")
    await agent.set_state("awaiting", error="rate-limit")
    started = trio.current_time()
    page = await agent.arm()
    assert "rate-limit" in page.text
    assert round(trio.current_time() - started) == 5


def ring(name, following, through_room):
    async def script(handle, _launch):
        await trio.sleep(300)
        if through_room:
            await handle.post("r", f"from {name}")
        else:
            await handle.send(following, "again")

    return script


@pytest.mark.parametrize("through_room", [False, True])
async def test_the_loop_guard_stops_a_ring_and_tells_the_operator_once(
    runtime, agents, through_room
):
    await configure(runtime, "[wake]\nmax_hops = 10")
    await runtime.create_room("r")
    for name, following in zip("abc", "bca", strict=True):
        await (await agents.add(name, ring(name, following, through_room))).join("r")
    await runtime.send("a", "start")
    await trio.sleep(20_000)
    runs = len(agents.launches)
    [warning] = await bodies(runtime)
    assert "loop guard" in warning
    assert 11 <= runs <= (33 if through_room else 11)
    await trio.sleep(5000)
    assert len(agents.launches) == runs
    await runtime.resume("a")
    await trio.sleep(20_000)
    assert len(agents.launches) > runs + 10


async def test_the_loop_guard_counts_pagers_and_a_person_starts_afresh(runtime):
    await configure(runtime, "[wake]\nmax_hops = 2")
    a, b = await external(runtime, "a"), await external(runtime, "b")
    await a.send("b", "hop 1")
    await read_page(b)
    await b.send("a", "hop 2")
    await read_page(a)
    stopped = (await a.send("b", "hop 3")).delivery
    assert (stopped.path, "loop guard" in stopped.warning) == ("quiet", True)
    assert (await b.arm(timeout=5)).status == "timeout"
    await a.set_state("working", prompted=True)
    assert (await a.send("b", "hop 1")).delivery.path == "next-read"
