"""Sends that reach the writer together share their statements, and end as each would alone."""

import random

import orjson
import pytest

from moot.actors import MootError
from moot.actors.api.caller import Caller
from moot.actors.api.methods.base import Write
from moot.actors.api.methods.direct_messages import Send
from moot.actors.runtime.opening import services_of
from tests.support.helpers import Background, configure, external, read_page, settle
from tests.support.virtual import Agents, open_virtual

_TARGETS = ("ann", "id-of-bob", "id-of-b", "operator", "nobody", "ended", "shop::ann", "looper")


async def a_caller_of_each_kind(runtime):
    services = services_of(runtime)
    await configure(runtime, "[wake]\nmax_hops = 1")
    await runtime.init_project("/srv/shop")
    shop = await runtime.in_project("shop")
    await shop.call("session.register", {"id": "id-of-shop-ann", "name": "ann"})
    for name in ("ann", "bob", "ended", "deleted", "looper"):
        await runtime.call("session.register", {"id": f"id-of-{name}", "name": name})
    await (await runtime.acting_as("ann")).send("looper", "one hop")
    await read_page(await runtime.acting_as("looper"))
    found = await services.storage.read(lambda store: store.sessions.get_all(store.sessions.ids()))
    tokens = [services.tokens.of_session(found[id]) for id in sorted(found)]
    tokens += [services.tokens.of_run(found["id-of-bob"], run) for run in (1, 2)]
    callers = [await Caller.with_token(services, token, 0) for token in tokens]
    await services.storage.write(lambda store: store.sessions.revoke_runs("id-of-bob", 1))
    for name in ("ended", "deleted"):
        await runtime.kill(name)
    await runtime.call("session.delete", {"session": "deleted"})
    return callers


async def outcome_of(reply):
    try:
        sent = orjson.loads(await reply.wait())
    except MootError as error:
        return error.code
    return sent["stream"], sent["seq"], sent["delivery"]


async def play(home, seed, job):
    """Each call is already admitted, like one that was queued before a revocation."""
    pick = random.Random(seed)
    async with open_virtual(home, Agents()) as runtime:
        callers, replies = await a_caller_of_each_kind(runtime), []
        for number in range(120):
            send = Send(pick.choice(_TARGETS), f"m{number}", quiet=pick.random() < 0.2)
            replies.append(
                await services_of(runtime).storage.submit(job(send, pick.choice(callers)))
            )
        return [await outcome_of(reply) for reply in replies]


@pytest.mark.parametrize("seed", range(3))
async def test_a_group_ends_as_its_sends_would_one_by_one(tmp_path, autojump_clock, seed):
    grouped = await play(tmp_path / "grouped", seed, Send.job)
    assert grouped == await play(tmp_path / "single", seed, Write.job)
    assert {o for o in grouped if isinstance(o, str)} == {"unauthorized", "unknown-target"}
    assert any("loop guard" in str(outcome) for outcome in grouped)


async def test_mail_that_wakes_nobody_still_reaches_a_pager_and_the_views(runtime, nursery):
    ann, bob = await external(runtime, "ann"), await external(runtime, "bob")
    paged = Background(nursery, bob.arm)
    await settle()
    changes = services_of(runtime).changes
    version = changes.version
    await ann.send("bob", "hello")
    await settle()
    assert [message.body for message in paged.result.messages] == ["hello"]
    assert (await runtime.session("bob")).id in changes.since(version).sessions
