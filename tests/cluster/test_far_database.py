"""A database with 20 ms added to each round trip, and requests that it is slow to answer."""

from contextlib import closing, nullcontext
from functools import partial

import pytest
import trio

from moot.actors import open_runtime
from moot.actors.api.caller import Caller
from moot.actors.runtime.opening import services_of
from moot.actors.writer.idempotency import Attempt, perform_once
from moot.actors.writer.storage_actor import WriteJob, perform_separately
from moot.storage.addresses import OPERATOR
from moot.storage.records import Draft, Sender
from moot.storage.secrets import OPERATOR_TOKEN
from moot.storage.store import Store
from tests.support.helpers import Background, bodies, external, refused
from tests.support.waiting import TIMEOUT, until

from .proxy import Proxy


@pytest.fixture
def proxy(postgres):
    with Proxy(postgres, delay=0.02) as proxy:
        yield proxy


@pytest.fixture
async def far(tmp_path, database, proxy):
    (tmp_path / "config.toml").write_text(f'[storage]\nurl = "{proxy.url(database)}"')
    async with open_runtime(tmp_path) as runtime:
        yield runtime


async def caught_by(trap):
    assert await trio.to_thread.run_sync(trap.has_caught.wait, TIMEOUT)


async def result_of(call):
    async def check():
        return call.result

    return await until(check)


async def test_a_read_that_waits_stalls_no_other_call(far, proxy, nursery):
    trap = proxy.trap("held-topic")
    held = Background(nursery, far.read, "held-topic")
    await caught_by(trap)
    a = await external(far, "a")
    await far.send("a", "hello")
    assert "hello" in (await a.page()).text
    assert held.result is None
    trap.released.set()
    assert (await result_of(held)).messages == ()


async def test_a_write_that_waits_stalls_no_read(far, proxy, nursery):
    await far.pub("t", "first")
    trap = proxy.trap("held-topic")
    held = Background(nursery, far.pub, "held-topic", "second")
    await caught_by(trap)
    assert (await bodies(far, "t"), await bodies(far, "held-topic")) == (["first"], [])
    assert held.result is None
    trap.released.set()
    assert (await result_of(held)).seq == 1


async def test_reads_travel_side_by_side_and_writes_together(far, proxy):
    traps = [proxy.trap(f"topic-{number}") for number in range(4)]
    async with trio.open_nursery() as calls:
        for trap in traps:
            calls.start_soon(far.read, trap.mark.decode())
        for trap in traps:
            await caught_by(trap)
        for trap in traps:
            trap.released.set()
    async with trio.open_nursery() as calls:
        for number in range(50):
            calls.start_soon(far.pub, "crowd", str(number))
    assert sum(b"crowd" in request for request in proxy.requests) < 10


async def test_a_wait_with_no_time_still_finds_what_is_there(far):
    a, b = await external(far, "a"), await external(far, "b")
    asked = await a.request("b", "why?")
    assert "why?" in (await b.call("page.arm", {"timeout": 0}))["text"]
    assert (await a.wait_requests([asked.request_id], timeout=0)).outcomes == ()
    await b.respond(asked.request_id, "because")
    [outcome] = (await a.wait_requests([asked.request_id], timeout=0)).outcomes
    assert outcome.status == "answered"


async def test_a_commit_whose_answer_is_lost_wakes_its_reader_and_is_repeated_once(
    far, proxy, nursery
):
    a = await external(far, "a")
    pager = Background(nursery, a.call, "page.arm")
    proxy.trap("the-body", loses_the_answer=True)  # the message travels with the COMMIT
    with refused("outcome-unknown", "safe to repeat with the key k"):
        await far.send("a", "the-body", key="k")
    assert "the-body" in (await result_of(pager))["text"]
    await far.send("a", "the-body", key="k")
    assert await bodies(a, all=True) == ["the-body"]


@pytest.mark.parametrize("losses", [1, 2])
async def test_a_rotation_whose_answer_is_lost_takes_effect(far, proxy, tmp_path, losses):
    async def new_token():
        return (token := (tmp_path / OPERATOR_TOKEN).read_text().strip()) != old and token

    old, services = (tmp_path / OPERATOR_TOKEN).read_text().strip(), services_of(far)
    for _ in range(losses):
        proxy.trap(OPERATOR_TOKEN, loses_the_answer=True)  # its row travels with the COMMIT
    with refused("outcome-unknown") if losses > 1 else nullcontext():
        await far.rotate_token()
    token = await until(new_token)
    assert token == await services.storage.write(lambda store: store.secrets.all()[OPERATOR_TOKEN])
    assert (await Caller.with_token(services, token, 0)).is_operator
    with refused("unauthorized"):
        await Caller.with_token(services, old, 0)


async def test_a_write_that_the_server_refuses_fails_no_neighbour(far):
    def post(body, pid, store):
        return store.messages.append(Draft("t", body, Sender(OPERATOR, pid=pid))).seq

    steps = [partial(post, "before", 1), partial(post, "bad", 2**70), partial(post, "after", 1)]
    before, bad, after = [
        await services_of(far).storage.submit(WriteJob(perform_separately, s)) for s in steps
    ]
    with refused("storage-failed", "out of range"):
        await bad.wait()
    assert (await before.wait(), await after.wait()) == (1, 2)
    assert await bodies(far, "t") == ["before", "after"]


def test_a_keyed_publish_takes_three_round_trips(database, proxy):
    def publish(store, drafts):
        return store.messages.append_all(drafts)

    with closing(Store.for_writing(proxy.url(database))) as store:
        proxy.requests.clear()
        store.begin(0)
        attempt = Attempt("a", "key", b"", Draft("t", "x", Sender(OPERATOR)), lambda _: b"")
        perform_once(publish, store, [attempt])
        store.commit()
        assert len(proxy.requests) == 3
