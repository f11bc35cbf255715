import json
import os

import psutil
import pytest
import trio

from moot.actors import Exit
from moot.actors.supervisor import process_watcher
from tests.support.helpers import bodies, configure, external, refused, settle, state_of
from tests.support.virtual import EPOCH, open_virtual


async def forever(_handle, _launch):
    await trio.sleep_forever()


async def test_children_get_a_broadcast_and_can_write_back(runtime):
    lead = await external(runtime, "lead")
    with refused("no-children"):
        await lead.send_children("x")
    with refused("no-parent"):
        await lead.send_parent("x")
    child = await lead.new_session("child")
    await runtime.new_session("grandchild", parent="child")
    sent = await lead.send_children("go")
    assert (sent.sent_to, sent.count) == (("child", "grandchild"), 2)
    handle = await runtime.acting_as(child.id)
    await handle.send_parent("done")
    assert (await bodies(handle), await bodies(lead)) == (["go"], ["done"])


async def test_a_conversation_has_both_directions_with_read_state(runtime):
    a, b = await external(runtime, "a"), await external(runtime, "b")
    await a.send("b", "1")
    await b.send("a", "2")
    await runtime.send("b", "not a's")
    third = await a.send("b", "3")
    await b.ack("inbox:", seqs=[1])
    entries = (await a.conversation()).messages
    assert [(e.body, e.direction, e.read) for e in entries] == [
        ("1", "sent", True),
        ("2", "received", False),
        ("3", "sent", False),
    ]
    assert [e.body for e in (await a.conversation(limit=1, before=third.id)).messages] == ["2"]
    await configure(runtime, "[messages]\nconversation_max_limit = 2")
    assert [e.body for e in (await a.conversation(limit=99)).messages] == ["2", "3"]


async def test_every_change_of_state_is_published(runtime, agents):
    await agents.add("w", prompt="go")
    await settle()
    await runtime.kill("w")
    changes = map(json.loads, await bodies(runtime, "_system.status"))
    assert [(c["state"], c["reason"]) for c in changes] == [
        ("awaiting", ""),
        ("working", ""),
        ("awaiting", ""),
        ("ended", "killed"),
    ]


async def test_deleting_hands_children_to_the_parent(runtime):
    top = await runtime.new_session("top")
    await runtime.new_session("middle", parent="top")
    await runtime.new_session("bottom", parent="middle")
    with refused("session-alive"):
        await runtime.delete_session("middle")
    with refused("name-taken"):
        await runtime.new_session("middle")
    await runtime.kill("middle")
    await runtime.delete_session("middle")
    assert (await runtime.session("bottom")).parent_id == top.id
    assert (await runtime.new_session("middle")).state == "awaiting"


@pytest.mark.parametrize(
    ("exit", "state", "unread"),
    [
        (Exit(0), ("awaiting", ""), []),
        (Exit(3), ("ended", "exited"), ["task"]),
        (Exit(0, provider_error="overloaded"), ("awaiting", ""), ["task"]),
        (Exit(1, provider_error="overloaded"), ("awaiting", ""), ["task"]),
    ],
)
async def test_how_a_run_ends_decides_the_state_and_its_mail(runtime, agents, exit, state, unread):
    async def script(_handle, _launch):
        return exit

    worker = await agents.add("w", script, prompt="task")
    await settle()
    assert (await state_of(runtime, "w"), await bodies(worker)) == (state, unread)


@pytest.mark.parametrize(
    ("stay", "state"), [(False, ("ended", "finished")), (True, ("awaiting", ""))]
)
async def test_a_return_decides_the_state_whatever_the_exit_code(runtime, agents, stay, state):
    async def script(handle, _launch):
        await handle.return_("result", stay=stay)
        assert await state_of(handle, "w") == ("working", "")
        return Exit(9)

    worker = await agents.add("w", script, prompt="task")
    await settle()
    assert await state_of(runtime, "w") == state
    assert (await bodies(runtime), await bodies(worker)) == (["result"], [])


async def test_a_stopped_session_wakes_only_for_newer_mail(runtime, agents):
    worker = await agents.add("w", forever, prompt="task")
    await settle()
    await runtime.send("w", "before the stop")
    assert (await runtime.stop("w")).state == "awaiting"
    await trio.sleep(600)
    assert (len(agents.launches), await bodies(worker)) == (1, ["before the stop"])
    await runtime.send("w", "after the stop")
    await settle()
    assert "before the stop" in agents.prompts("w")[1]
    assert "after the stop" in agents.prompts("w")[1]


async def test_a_killed_session_keeps_its_mail_and_sleeps_until_resumed(runtime, agents):
    await agents.add("w", forever, prompt="task")
    await settle()
    with refused("already-running"):
        await runtime.resume("w")
    await runtime.kill("w")
    sent = await runtime.send("w", "more")
    await trio.sleep(600)
    assert (sent.delivery.path, len(agents.launches)) == ("stored", 1)
    assert "--revive" in sent.delivery.warning
    await runtime.resume("w")
    await settle()
    assert all(text in agents.prompts("w")[1] for text in ("task", "more"))


async def test_an_interrupt_resumes_only_after_the_run_has_exited(runtime, agents):
    events = []

    async def slow_to_stop(_handle, launch):
        events.append(f"start {launch.session.runs}")
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await trio.sleep(3)
            events.append(f"exit {launch.session.runs}")

    await agents.add("w", slow_to_stop, prompt="task")
    await settle()
    await runtime.interrupt("w", "change of plan")
    assert events == ["start 1"]
    await trio.sleep(4)
    assert events == ["start 1", "exit 1", "start 2"]
    assert "change of plan" in agents.prompts("w")[1]
    assert "task" not in agents.prompts("w")[1]
    await runtime.kill("w")


async def test_a_run_past_its_timeout_ends_with_that_cause(runtime, agents):
    await configure(runtime, '[sessions]\nrun_timeout = "1h"')
    worker = await agents.add("w", forever, prompt="task")
    await trio.sleep(3599)
    assert await state_of(runtime, "w") == ("working", "")
    await trio.sleep(2)
    assert "run_timeout" in (await runtime.session("w")).cause
    assert (await state_of(runtime, "w"), await bodies(worker)) == (("ended", "exited"), ["task"])


async def test_a_run_times_out_though_rounding_leaves_it_a_sliver_of_time(runtime, agents):
    """An alarm set for such a sliver rings at once, and forever, while the clock stands still."""
    began, allowed = 4.1, 60
    assert allowed - ((began + allowed) - began) > 0
    await trio.sleep_until(began)
    await agents.add("w", forever, prompt="task", run_timeout=allowed)

    await trio.sleep_until(began + allowed)

    states = [await state_of(runtime, "w") for _ in range(100)]  # These calls take no time.
    assert states[-1] == ("ended", "exited")


async def test_a_machine_that_slept_has_not_used_up_a_runs_time(tmp_path, agents, autojump_clock):
    slept = 0
    clock = {"clock": lambda: EPOCH + trio.current_time() + slept}
    async with open_virtual(tmp_path, agents, **clock) as agents.runtime:
        await configure(agents.runtime, '[sessions]\nrun_timeout = "30m"')
        await agents.add("w", forever, prompt="task")
        await settle()
        slept = 3600
        await trio.sleep(1700)
        assert await state_of(agents.runtime, "w") == ("working", "")


async def test_a_wait_on_the_inbox_ends_when_its_session_is_deleted(runtime, nursery):
    async def delete():
        await settle()
        await runtime.kill("a")
        await runtime.delete_session("a")

    a = await external(runtime, "a")
    nursery.start_soon(delete)
    with trio.fail_after(1), refused("unauthorized", "deleted"):
        await a.wait(["inbox:"])


async def test_a_session_has_only_so_many_children_running(runtime, agents):
    await configure(runtime, "[sessions]\nmax_running = 2")
    lead = await external(runtime, "lead")
    agents.scripts |= dict.fromkeys("abc", forever)
    await lead.new_session("a", prompt="x")
    await lead.new_session("b", prompt="x")
    with refused("too-many-children", "2"):
        await lead.new_session("c", prompt="x")
    await lead.new_session("c")
    assert "max_running" in (await lead.send("c", "x")).delivery.warning
    await trio.sleep(10)
    assert agents.prompts("c") == []
    await lead.stop("a")
    await trio.sleep(2)
    assert len(agents.prompts("c")) == 1


async def test_a_run_that_lingers_after_returning_can_be_stopped(runtime, agents):
    async def linger(handle, _launch):
        await handle.return_("done")
        await trio.sleep_forever()

    await agents.add("w", linger, prompt="task")
    await settle()
    assert (await runtime.stop("w")).reason == "finished"


async def test_a_report_from_a_run_that_is_over_blocks_no_wake(runtime, agents):
    worker = await agents.add("w", command=["x"])
    await worker.set_state("working")
    await runtime.send("w", "x")
    await settle()
    assert len(agents.launches) == 1


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux derives a start time from the clock")
async def test_a_step_of_the_clock_does_not_make_a_live_process_look_dead(runtime, monkeypatch):
    await runtime.new_session("a", pid=os.getpid())
    later = psutil.boot_time() + 3600
    monkeypatch.setattr(psutil._pslinux, "boot_time", lambda: later)
    assert psutil.Process().create_time() > later
    await trio.sleep(5)
    assert await state_of(runtime, "a") == ("awaiting", "")


async def test_a_killed_session_forgets_a_process_that_registers_and_dies(runtime, monkeypatch):
    exited = trio.Event()
    monkeypatch.setattr(process_watcher, "wait_for_exit", lambda *_: exited.wait())
    await runtime.new_session("a")
    await runtime.kill("a")
    assert (await runtime.register(name="a", pid=os.getpid())).pid == os.getpid()

    exited.set()
    await settle()

    session = await runtime.session("a")
    assert (session.state, session.reason, session.pid) == ("ended", "killed", 0)


async def test_a_list_of_ids_gives_those_that_exist_in_the_order_they_were_made(runtime):
    await runtime.init_project("/srv/shop")
    a, _, c, d = [(await runtime.new_session(name)).id for name in ("a", "b", "c", "shop::d")]
    listed = await runtime.sessions(ids=[d, c, "gone", a])
    assert [session.name for session in listed.sessions] == ["a", "c"]
    with refused("too-large"):
        await runtime.sessions(ids=[a] * 251)
