"""What follows for the tasks that come after others: the answers they get, and shared failure."""

import pytest
import trio

from moot.actors.queues import attempts
from tests.support.helpers import bodies, external, outcome_of, refused, settle


async def answered(runtime, texts):
    ids = (await runtime.add_tasks("q", "job\n" * len(texts), lines=True)).request_ids
    for text in texts:
        await runtime.respond((await runtime.take_task("q")).task.request_id, text)
    return ids


async def test_a_task_gets_a_hundred_long_answers_whole(runtime):
    await runtime.create_queue("q")
    texts = [f"{number:03}" + "x" * 49_997 for number in range(100)]
    await runtime.add_tasks("q", "sum up", after=await answered(runtime, texts))
    given = (await runtime.take_task("q")).task.after
    assert [(each.answer, each.is_cut) for each in given] == [(text, False) for text in texts]


async def test_answers_that_do_not_fit_say_so_and_their_holder_can_read_them(runtime, monkeypatch):
    monkeypatch.setattr(attempts, "_BYTES_IN_ALL", 1000)
    await runtime.create_queue("q")
    short, long = ids = await answered(runtime, ["x" * 101, "語" * 1000])
    await runtime.add_tasks("q", "sum up", after=ids)
    holder = await external(runtime, "holder")
    with refused("forbidden"):
        await outcome_of(holder, long)
    whole, cut = (await holder.take_task("q")).task.after
    assert (whole.request_id, whole.answer, whole.is_cut) == (short, "x" * 101, False)
    start, mark = cut.answer.split("\n")
    assert (start, cut.is_cut) == ("語" * 299, True)
    assert f"moot msg request --wait {long}" in mark
    assert (await outcome_of(holder, long)).answer == "語" * 1000


async def test_an_answer_that_is_gone_is_not_given_as_an_empty_one(runtime):
    await runtime.create_queue("q")
    asker, expert = await external(runtime, "asker"), await external(runtime, "expert")
    id = (await asker.request("expert", "How?")).request_id
    await expert.respond(id, "Thus.")
    await runtime.add_tasks("q", "do it", after=[id])
    await runtime.kill("asker")
    await runtime.delete_session("asker")
    [given] = (await runtime.take_task("q")).task.after
    assert (given.is_cut, "no longer stored" in given.answer) == (True, True)


async def fan_out(lead, first):
    return (await lead.add_tasks("q", "later\n" * 1000, lines=True, after=[first])).request_ids


async def chain(lead, first):
    ids = [first]
    for _ in range(50):
        ids += (await lead.add_tasks("q", "later", after=ids[-1:])).request_ids
    return ids[1:]


@pytest.mark.parametrize("add_dependants", [fan_out, chain])
async def test_one_failure_wakes_its_asker_once(runtime, agents, add_dependants):
    await runtime.create_queue("q")
    lead = await agents.add("lead")
    [first] = (await lead.add_tasks("q", "first")).request_ids
    ids = await add_dependants(lead, first)
    for failures in (1, 2):
        await runtime.take_task("q")
        await runtime.respond(first, "No.", failed=True)
        await trio.sleep(10)
        assert (await runtime.queue("q")).queue.failed == len(ids) + 1
        assert len(agents.prompts("lead")) == failures
        assert "Other tasks fail with it" in agents.prompts("lead")[-1]
        assert (await outcome_of(lead, ids[-1])).notice.reason == "gave-up"
        await lead.retry_task(first)
        await settle()


async def test_each_asker_hears_of_a_failure_and_so_does_a_task_that_is_added_later(runtime):
    await runtime.create_queue("q")
    lead = await external(runtime, "lead")
    [first] = (await lead.add_tasks("q", "first")).request_ids
    await fan_out(runtime, first)
    await runtime.take_task("q")
    await runtime.respond(first, "No.", failed=True)
    await settle()
    assert len([body for body in await bodies(runtime) if "gave-up" in body]) == 1
    [late] = (await lead.add_tasks("q", "late", after=[first])).request_ids
    assert [late in body for body in await bodies(lead)] == [False, True]
