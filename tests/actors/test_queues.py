"""Queues on the virtual clock, with workers that are coroutines."""

from collections import Counter

import pytest
import trio

from moot.actors import Exit
from moot.actors.base.backoff import PROVIDER_ERROR
from tests.support.helpers import (
    Background,
    bodies,
    configure,
    external,
    outcome_of,
    read_page,
    refused,
    settle,
    state_of,
)

from .workers import Workers, echo


async def crash(handle, task, number):
    return Exit(7)


async def hang(handle, task, number):
    await trio.sleep_forever()


@pytest.fixture
def agents():
    return Workers()


@pytest.fixture
async def lead(runtime):
    return await external(runtime, "lead")


async def add(handle, body, queue="q", **options):
    return (await handle.add_tasks(queue, body, **options)).request_ids[0]


async def tasks_of(runtime, queue="q"):
    return (await runtime.queue(queue)).tasks


async def states_of(runtime):
    await settle()
    return [task.state for task in await tasks_of(runtime)]


async def take(handle, **options):
    return (await handle.take_task("q", **options)).task


async def struggling_sessions(runtime):
    await settle()
    return [s.name for s in (await runtime.sessions()).sessions if s.state != "ended"]


async def test_workers_start_in_order_a_few_at_a_time_and_end(runtime, agents):
    await runtime.create_queue("q", agent="claude", workers=3)
    await runtime.add_tasks("q", "\n".join("abcdefgh"), lines=True)
    assert (await runtime.wait_queue("q")).status == "settled"
    assert [task.answer for task in await tasks_of(runtime)] == list("ABCDEFGH")
    assert (agents.most_at_once, await struggling_sessions(runtime)) == (3, [])
    held_by = [task.holder for task in await tasks_of(runtime)]
    assert held_by == [f"q-{number}" for number in range(1, 9)]


async def test_a_task_that_always_crashes_fails_and_the_queue_goes_on(runtime, agents, lead):
    async def work(handle, task, number):
        return await (crash if task.excerpt == "bad" else echo)(handle, task, number)

    agents.work = work
    await runtime.create_queue("q", agent="claude", workers=1)
    bad, good = (await lead.add_tasks("q", "bad\ngood", lines=True)).request_ids
    notice = (await outcome_of(lead, bad)).notice
    assert (notice.reason, notice.trust) == ("gave-up", "accurate")
    assert [fact for fact in ("3 attempts", "q-4", "code 7") if fact not in notice.detail] == []
    assert (await outcome_of(lead, good)).answer == "GOOD"
    assert agents.tried == ["bad", "bad", "good", "bad"]  # that shows who is to blame
    assert "q-1 has ended" in agents.prompts("q-4")[0]
    assert await bodies(lead) == []  # it heard nothing of the first two crashes

    agents.work = echo
    await lead.retry_task(bad)
    assert (await outcome_of(lead, bad)).answer == "BAD"


async def test_a_hung_worker_is_ended_before_the_next_starts(runtime, agents):
    agents.work = hang
    await runtime.create_queue("q", agent="claude", attempts=2, run_timeout=90)
    await add(runtime, "slow")
    assert (await runtime.wait_queue("q")).queue.failed == 1
    [task] = await tasks_of(runtime)
    assert (task.state, task.attempts, task.holder) == ("failed", 2, "q-2")
    assert "run timeout (1m30s)" in task.cause
    assert (agents.most_at_once, await struggling_sessions(runtime)) == (1, [])


async def test_a_worker_that_lingers_after_its_answer_is_ended_too(runtime, agents):
    async def work(handle, task, number):
        await handle.return_("done")
        await trio.sleep_forever()

    agents.work = work
    await runtime.create_queue("q", agent="claude", workers=1, run_timeout=60)
    await runtime.add_tasks("q", "a\nb", lines=True)
    assert (await runtime.wait_queue("q")).queue.done == 2
    await trio.sleep(61)
    assert (agents.tried, agents.running, await struggling_sessions(runtime)) == (["a", "b"], 0, [])


async def test_a_worker_that_never_answers_is_reminded_first(runtime, agents):
    async def silent(handle, task, number):
        pass

    agents.work = silent
    await runtime.create_queue("q", agent="claude", attempts=1)
    await add(runtime, "a")
    await runtime.wait_queue("q")
    [task] = await tasks_of(runtime)
    assert (len(agents.prompts("q-1")), task.state) == (3, "failed")
    assert "reminded twice" in task.cause
    assert await struggling_sessions(runtime) == []


@pytest.mark.parametrize("verb", ["stop", "kill"])
async def test_a_task_outlives_its_worker(runtime, agents, verb):
    agents.work = hang
    await runtime.create_queue("q", agent="claude")
    id = await add(runtime, "a")
    await settle()
    agents.work, former = echo, await runtime.acting_as("q-1")
    await getattr(runtime, verb)("q-1")
    with refused("not-holder"):
        await former.respond(id, "late")
    assert (await outcome_of(runtime, id)).answer == "A"
    assert ((await tasks_of(runtime))[0].attempts, await struggling_sessions(runtime)) == (2, [])


async def test_a_provider_error_uses_no_attempt_and_backs_the_queue_off(runtime, agents):
    starts = []

    async def work(handle, task, number):
        starts.append(round(trio.current_time()))
        if trio.current_time() < 10:
            await trio.sleep(0.1)
            return Exit(1, provider_error="rate-limit")
        await handle.respond(task.id, "ok")
        return Exit()

    agents.work = work
    await runtime.create_queue("q", agent="claude", workers=2, attempts=1)
    await runtime.add_tasks("q", "a\nb\nc", lines=True)
    assert (await runtime.wait_queue("q")).queue.done == 3
    assert Counter(starts) == {0: 2, 5: 2, 20: 3}
    assert [task.attempts for task in await tasks_of(runtime)] == [1, 1, 1]


async def test_a_provider_that_never_recovers_pauses_the_queue(runtime, agents):
    async def work(handle, task, number):
        return Exit(1, provider_error="auth")

    agents.work = work
    await runtime.create_queue("q", agent="claude")
    await add(runtime, "a")
    result = await runtime.wait_queue("q")
    assert (result.status, len(agents.tried)) == ("stuck", len(PROVIDER_ERROR) + 1)
    assert "auth" in result.detail
    assert "moot queue resume q" in (await bodies(runtime))[0]
    agents.work = echo
    await runtime.resume_queue("q")
    assert (await runtime.wait_queue("q")).queue.done == 1


async def test_answers_wake_their_asker_once(runtime, agents, lead, nursery):
    await runtime.create_queue("q", agent="claude", workers=1)
    await lead.add_tasks("q", "a\nb\nc", lines=True)
    pager = Background(nursery, lead.arm)
    await trio.sleep(2.5)
    assert (pager.result, await bodies(lead)) == (None, ["A", "B"])
    await trio.sleep(1)
    assert [message.body for message in pager.result.messages] == ["A", "B", "C"]


async def test_an_asker_is_woken_if_its_last_task_is_cancelled(runtime, lead):
    await runtime.create_queue("q")
    first, last = (await lead.add_tasks("q", "a\nb", lines=True)).request_ids
    await runtime.respond((await take(runtime)).request_id, "A")
    assert not (await lead.page(peek=True)).wakes
    await runtime.cancel_request(last)
    assert (await lead.page(peek=True)).wakes
    assert [(await outcome_of(lead, id)).status for id in (first, last)] == [
        "answered",
        "cancelled",
    ]


async def test_a_member_gets_one_task_whenever_it_is_idle(runtime, lead):
    await runtime.create_queue("q")
    member = await external(runtime, "m")
    await member.set_state("working")
    await member.join_queue("q")
    first, second = (await lead.add_tasks("q", "a\nb", lines=True)).request_ids
    assert await states_of(runtime) == ["waiting", "waiting"]
    await member.set_state("awaiting")
    assert await states_of(runtime) == ["held", "waiting"]
    assert [(m.request_id, m.body) for m in (await read_page(member)).requests] == [(first, "a")]
    await member.respond(first, "A")
    assert await states_of(runtime) == ["done", "held"]
    await member.leave_queue("q")
    assert await states_of(runtime) == ["done", "waiting"]
    with refused("not-holder"):
        await member.respond(second, "late")
    assert (await take(runtime)).tries == ("m left the queue.",)


async def test_a_stopped_member_gets_no_task_until_it_has_worked(runtime):
    await runtime.create_queue("q")
    member = await external(runtime, "m")
    await member.join_queue("q")
    await add(runtime, "a")
    await settle()
    await runtime.stop("m")
    assert (await runtime.wait_queue("q")).status == "stuck"
    with refused("not-holder"):
        await member.return_("late")
    await member.set_state("working")
    await member.set_state("awaiting")
    assert await states_of(runtime) == ["held"]


async def test_no_two_scripts_take_the_same_task(runtime, nursery):
    await runtime.create_queue("q")
    scripts = [await external(runtime, name) for name in "xyz"]
    takes = [Background(nursery, script.take_task, "q", True) for script in scripts]
    await settle()
    await runtime.add_tasks("q", "a\nb", lines=True)
    await settle()
    assert sorted(t.result.task.body for t in takes if t.result) == ["a", "b"]
    assert await take(runtime, wait=True, timeout=5) is None
    assert not any([(await script.page()).wakes for script in scripts])


async def test_a_repeated_take_gives_the_same_task(runtime):
    await runtime.create_queue("q")
    assert await take(runtime, key="k") is None
    await runtime.add_tasks("q", "a\nb", lines=True)
    assert await take(runtime, key="k", timeout=9) == await take(runtime, key="k", timeout=8)
    assert await states_of(runtime) == ["held", "waiting"]


async def test_a_script_loses_a_task_that_it_holds_for_too_long(runtime):
    await runtime.create_queue("q", run_timeout=60)
    slow, other = await external(runtime, "slow"), await external(runtime, "other")
    id = await add(runtime, "a")
    await take(slow)
    assert (await take(other, wait=True)).attempt == 2
    with refused("not-holder", "other holds it"):
        await slow.respond(id, "late")
    assert "You no longer hold" in (await bodies(slow))[0]


async def test_a_task_is_given_the_answers_that_it_comes_after(runtime, agents, lead):
    expert = await external(runtime, "expert")
    await runtime.create_queue("q", agent="claude")
    task, question = await add(lead, "first"), (await lead.request("expert", "?")).request_id
    last = await add(lead, "last", after=[task, question])
    await trio.sleep(60)
    assert agents.tried == ["first"]
    await expert.respond(question, "forty-two")
    assert (await outcome_of(lead, last)).answer == "LAST"
    assert all(answer in agents.prompts("q-2")[0] for answer in ("FIRST", "forty-two"))


async def test_dependants_fail_with_their_task_and_return_with_it(runtime, agents, lead):
    agents.work = crash
    await runtime.create_queue("q", agent="claude", attempts=1)
    root = await add(lead, "a")
    child = await add(lead, "b", after=[root])
    grandchild = await add(runtime, "c", after=[child])
    notice = (await outcome_of(runtime, grandchild)).notice
    assert (notice.reason, notice.detail) == ("gave-up", f"It comes after {child}, which failed.")
    with refused("invalid", root):
        await lead.retry_task(child)
    agents.work = echo
    await lead.retry_task(root)
    assert (await runtime.wait_queue("q")).queue.done == 3
    assert agents.tried == ["a", "a", "b", "c"]


async def test_a_long_list_is_whole_and_in_order_and_follows_its_dependency(runtime):
    await runtime.create_queue("q")
    root = await add(runtime, "root")
    lines = [str(number) for number in range(700)]
    ids = (await runtime.add_tasks("q", "\n".join(lines), lines=True, after=[root])).request_ids
    shown, cursor = [], root
    while cursor:
        view = await runtime.queue("q", cursor=cursor)
        shown, cursor = [*shown, *view.tasks], view.cursor
    assert [(t.request_id, t.excerpt) for t in shown] == list(zip(ids, lines, strict=True))
    await runtime.cancel_request(root)
    assert (await runtime.wait_queue("q")).queue.failed == 700


async def test_a_delayed_task_lets_later_ones_pass(runtime):
    await runtime.create_queue("q")
    await add(runtime, "later", delay=3600)
    await add(runtime, "now")
    assert ((await take(runtime)).body, await take(runtime)) == ("now", None)
    assert (await take(runtime, wait=True)).body == "later"
    assert trio.current_time() == pytest.approx(3600, abs=1)


async def test_a_wait_ends_when_nobody_can_take_what_is_left(runtime, lead):
    await runtime.create_queue("q")
    assert "no workers and no members" in (await lead.add_tasks("q", "a")).warning
    assert (await lead.wait_queue("q")).status == "stuck"

    await runtime.create_queue("next", agent="claude")
    await add(lead, "b", "next", after=[(await tasks_of(runtime))[0].request_id])
    assert "q has no workers" in (await lead.wait_queue("next")).detail

    await runtime.create_queue("last", agent="claude")
    await external(runtime, "expert")
    await add(lead, "c", "last", after=[(await lead.request("expert", "?")).request_id])
    assert (await lead.wait_queue("last", timeout=60)).status == "timeout"
    await runtime.kill("expert")
    assert "expert was killed" in (await lead.wait_queue("last")).detail


async def test_a_pause_starts_nothing_and_lets_holders_finish(runtime):
    await runtime.create_queue("q", agent="claude", workers=1)
    await runtime.add_tasks("q", "a\nb", lines=True)
    await settle()
    await runtime.pause_queue("q")
    assert "paused" in (await runtime.wait_queue("q")).detail
    assert await states_of(runtime) == ["done", "waiting"]
    await runtime.resume_queue("q")
    assert (await runtime.wait_queue("q")).queue.done == 2


async def test_a_wait_on_a_queue_ends_when_a_worker_waits_for_the_waiter(runtime, agents, lead):
    async def work(handle, task, number):
        await trio.sleep(5)
        question = await handle.request("lead", "Which one?")
        await handle.respond(task.id, (await outcome_of(handle, question.request_id)).answer)

    agents.work = work
    await runtime.create_queue("q", agent="claude")
    await add(lead, "a")
    notice = (await lead.wait_queue("q", timeout=60)).notice
    assert (notice.cycle, notice.request.body) == (("lead", "q-1", "lead"), "Which one?")
    await lead.respond(notice.request.request_id, "The first")
    assert (await lead.wait_queue("q")).queue.done == 1


async def test_a_worker_that_waits_on_its_own_queue_lends_its_place(runtime, agents):
    async def work(handle, task, number):
        answer = "leaf"
        if task.excerpt == "whole":
            answer = (await outcome_of(handle, await add(handle, "part"))).answer
        await handle.respond(task.id, answer)

    agents.work = work
    await runtime.create_queue("q", agent="claude", workers=1)
    await runtime.add_tasks("q", "whole\nother", lines=True)
    assert (await runtime.wait_queue("q", timeout=60)).queue.done == 3
    assert agents.tried == ["whole", "part", "other"]


async def test_a_session_that_waits_for_its_tasks_is_not_reminded(runtime, lead):
    await runtime.create_queue("q")
    middle = await external(runtime, "middle")
    await lead.request("middle", "?")
    await middle.set_state("working")
    await read_page(middle)
    await add(middle, "a")
    await middle.set_state("awaiting")
    assert await bodies(middle) == []


async def test_cancelling_a_task_ends_its_worker(runtime, agents, lead):
    agents.work = hang
    await runtime.create_queue("q", agent="claude")
    id = await add(lead, "a")
    await settle()
    await lead.cancel_request(id)
    assert (await states_of(runtime), agents.running) == (["cancelled"], 0)
    assert await struggling_sessions(runtime) == ["lead"]
    with refused("request-closed"):
        await lead.cancel_request(id)


async def test_cancelling_tells_only_a_target_that_has_seen_it(runtime, lead):
    target = await external(runtime, "target")
    seen = (await lead.request("target", "seen")).request_id
    await read_page(target)
    unseen = (await lead.request("target", "unseen")).request_id
    for id in (seen, unseen):
        await lead.cancel_request(id)
    [told] = (await target.page()).notices
    assert told.body.startswith(f"{seen} from lead was cancelled.")


async def test_cancelling_stops_the_child_that_was_started_for_it(runtime, agents, lead):
    agents.work = hang
    asked = await lead.delegate("a", name="child", agent="claude")
    await settle()
    await lead.cancel_request(asked.request_id)
    await trio.sleep(60)
    assert (agents.running, agents.tried) == (0, ["a"])
    assert await state_of(runtime, "child") == ("awaiting", "")


async def test_deleting_a_queue_ends_its_workers_and_every_wait(runtime, agents, lead, nursery):
    agents.work = hang
    await runtime.create_queue("q", agent="claude", workers=2)
    ids = (await lead.add_tasks("q", "a\n" * 450, lines=True)).request_ids
    waits = [Background(nursery, outcome_of, lead, id) for id in (ids[0], ids[-1])]
    await settle()
    await runtime.delete_queue("q")
    assert await struggling_sessions(runtime) == ["lead"]
    assert [wait.result.status for wait in waits] == ["cancelled"] * 2
    assert (await runtime.create_queue("q")).waiting == len(await tasks_of(runtime)) == 0


async def test_the_tasks_of_a_deleted_asker_are_cancelled(runtime, agents, lead):
    agents.work = hang
    await runtime.create_queue("q", agent="claude", workers=1)
    await lead.add_tasks("q", "a\nb", lines=True)
    await settle()
    await runtime.kill("lead")
    await runtime.delete_session("lead")
    assert await states_of(runtime) == ["cancelled"] * 2
    assert await struggling_sessions(runtime) == []


async def test_the_loop_guard_stops_tasks_that_add_tasks(runtime, agents):
    async def work(handle, task, number):
        await add(handle, "again")
        await handle.respond(task.id, "ok")

    agents.work = work
    await configure(runtime, "[wake]\nmax_hops = 5")
    await runtime.create_queue("q", agent="claude")
    await add(runtime, "again")
    await runtime.wait_queue("q", timeout=60)
    assert await states_of(runtime) == ["done"] * 6 + ["failed"]


async def test_bad_input_stores_nothing(runtime, lead):
    with refused("unknown-agent"):
        await runtime.create_queue("q", agent="clod")
    with refused("invalid", "--agent"):
        await runtime.create_queue("q", workers=2)
    with refused("unknown-queue"):
        await add(runtime, "a")
    assert (await runtime.queues()).queues == ()
    await runtime.create_queue("q")
    with refused("unknown-request"):
        await add(runtime, "a\nb", lines=True, after=["req_0000000000000001"])
    with refused("invalid", "white space"):
        await add(runtime, "\r\n \n", lines=True)
    assert (await runtime.wait_queue("q")).queue.waiting == 0


async def test_a_session_keeps_to_its_own_queues_and_answers(runtime, lead):
    await runtime.create_queue("q")
    id = await add(runtime, "a")
    await lead.respond((await take(lead)).request_id, "private")
    assert [(await tasks_of(who))[0].answer for who in (runtime, lead)] == ["private", None]
    with refused("forbidden"):
        await add(lead, "b", after=[id])
    for verb in (lead.pause_queue, lead.resume_queue, lead.delete_queue):
        with refused("forbidden"):
            await verb("q")


async def test_a_killed_sessions_queue_starts_nothing(runtime, agents, lead):
    await lead.create_queue("q", agent="claude")
    await runtime.kill("lead")
    await add(runtime, "a")
    assert ("killed" in (await runtime.wait_queue("q")).detail, agents.tried) == (True, [])


async def test_prune_takes_only_a_queue_that_nothing_needs(runtime, lead):
    for name in ("q", "idle", "open", "joined"):
        await runtime.create_queue(name)
    needed = await add(lead, "a")
    await runtime.respond((await take(runtime)).request_id, "A")
    waiting = await add(lead, "b", "open", after=[needed])
    await (await external(runtime, "member")).join_queue("joined")
    await runtime.kill("lead")
    await trio.sleep(100)
    assert (await runtime.prune(200)).queues == ()
    pruned = await runtime.prune(50)
    assert (pruned.queues, pruned.sessions) == (("idle",), ())
    await runtime.cancel_request(waiting)
    assert (await runtime.prune(50)).queues == ("q",)
    assert [queue.name for queue in (await runtime.queues()).queues] == ["joined", "open"]


async def test_a_queue_and_its_workers_are_named_within_a_project(runtime):
    await runtime.call("project.init", {"root": "/srv/shop"})
    shop = await runtime.in_project("shop")
    await shop.create_queue("q", agent="claude")
    with refused("unknown-queue", "shop::q"):
        await add(runtime, "a")
    await add(runtime, "a", "shop::q")
    await runtime.wait_queue("shop::q")
    holders = [(await tasks_of(shop))[0].holder, (await tasks_of(runtime, "shop::q"))[0].holder]
    assert holders == ["q-1", "shop::q-1"]
    assert (await runtime.queues()).queues == ()
    assert [q.name for q in (await runtime.queues(all_projects=True)).queues] == ["shop::q"]


async def test_askers_hear_once_that_nobody_takes_their_tasks(runtime, lead):
    await runtime.create_queue("q")
    first, _, last = (await lead.add_tasks("q", "a\nb\nc", lines=True)).request_ids
    assert (await outcome_of(lead, last)).notice.reason == "unattended"
    assert trio.current_time() == pytest.approx(30, abs=1)
    assert await outcome_of(lead, last, timeout=3600) is None
    assert [notice.request_id for notice in (await read_page(lead)).notices] == [first]
    await take(runtime)
    assert (await lead.requests()).requests[0].notices == ()


async def test_a_tasks_whole_body_is_shown_to_those_who_may_see_its_answer(runtime):
    stranger = await external(runtime, "stranger")
    for name in ("night", "other"):
        await runtime.create_queue(name)
    [id] = (await runtime.add_tasks("night", "x" * 300)).request_ids
    assert (await runtime.queue("night", body_of=id)).body == "x" * 300
    with refused("forbidden"):
        await stranger.queue("night", body_of=id)
    with refused("unknown-request"):
        await runtime.queue("other", body_of=id)
