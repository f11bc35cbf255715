"""Nothing goes on waiting for a session that is deleted."""

import pytest
import trio

from moot.actors import MootError
from moot.actors.supervisor.notices import BATCH
from moot.actors.writer.store_access import Storage
from tests.support.helpers import Background, external, outcome_of, refused, settle


async def delete(runtime, name):
    await runtime.kill(name)
    await runtime.delete_session(name)


async def test_a_request_to_it_is_closed_and_says_why(runtime):
    lead, _ = await external(runtime, "lead"), await external(runtime, "w")
    asked = await lead.request("w", "task")
    await delete(runtime, "w")
    outcome = await outcome_of(lead, asked.request_id)
    assert (outcome.status, outcome.notice.reason) == ("cancelled", "deleted")
    assert (await runtime.requests(all=True)).requests == ()


async def test_all_its_requests_are_closed_but_none_to_an_heir_of_its_id(runtime):
    lead = await external(runtime, "lead")
    await runtime.register(id="guest")
    async with trio.open_nursery() as nursery:
        for _ in range(2 * BATCH + 1):
            nursery.start_soon(lead.request, "guest", "old")
    await delete(runtime, "guest")
    await runtime.register(id="guest")
    await lead.request("guest", "new")
    await settle()
    assert [request.excerpt for request in (await lead.requests()).requests] == ["new"]


async def test_its_own_requests_are_cancelled(runtime, nursery):
    asker, target = await external(runtime, "w"), await external(runtime, "target")
    asked = await asker.request("target", "task")
    wait = Background(nursery, asker.wait_requests, [asked.request_id])
    await delete(runtime, "w")
    await settle()
    assert [outcome.status for outcome in wait.result.outcomes] == ["cancelled"]
    with refused("request-closed"):
        await target.respond(asked.request_id, "too late")


WAITS = {
    "its wait on its inbox": lambda _, w: w.wait(["inbox:"]),
    "its wait on a topic": lambda _, w: w.wait(["t"]),
    "its subscription": lambda _, w: anext(w.subscribe("t")),
    "a wait on its inbox": lambda operator, _: operator.wait(["inbox:w"]),
    "a subscription to its inbox": lambda operator, _: anext(operator.subscribe("inbox:w")),
    "a follower of its logs": lambda operator, _: operator.logs("w", wait=True),
}


@pytest.mark.parametrize("wait", WAITS)
async def test_a_wait_ends_with_the_reason(runtime, nursery, wait):
    async def error_of_the_wait():
        with pytest.raises(MootError) as caught:
            await WAITS[wait](runtime, worker)
        return caught.value

    worker = await external(runtime, "w")
    ending = Background(nursery, error_of_the_wait)
    await settle()
    await delete(runtime, "w")
    await settle()
    assert "has been deleted" in ending.result.message


@pytest.mark.parametrize("wait", ["a wait on its inbox", "a follower of its logs"])
async def test_a_deletion_during_the_first_read_of_a_wait_ends_it(runtime, monkeypatch, wait):
    async def read_and_then_delete(storage, look):
        monkeypatch.undo()
        found = await storage.read(look)
        await runtime.delete_session("w")
        return found

    worker = await external(runtime, "w")
    await runtime.kill("w")
    await trio.sleep(100)  # until no actor has anything left to read
    monkeypatch.setattr(Storage, "read", read_and_then_delete)
    with trio.fail_after(60), refused("unknown-target", "has been deleted"):
        await WAITS[wait](runtime, worker)


def test_a_subscription_over_the_wire_ends_too(moot):
    worker = moot.session("w")
    operator = moot.client()
    operator.pub("t", "first")
    follower = worker.spawn("msg", "sub", "-t", "t", "--follow")
    assert follower.line()["body"] == "first"
    operator.kill("w")
    operator.delete_session("w")
    assert "deleted" in follower.finish(code=None).error["error"]
