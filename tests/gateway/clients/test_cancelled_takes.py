"""A task whose taker never sees it goes back to its queue, and uses no attempt."""

import asyncio
import json
import threading
from contextlib import suppress
from functools import partial

import anyio
import pytest
from websockets.sync.client import unix_connect

from moot.actors import MootError
from moot.actors.base.home import Home
from moot.gateway import connect_asyncio, connect_blocking
from moot.gateway.client.core import Core
from moot.gateway.client.endpoint import Endpoint, NoDaemon
from moot.storage.addresses import new_key
from tests.support.helpers import refused
from tests.support.waiting import TIMEOUT, eventually

from .kinds import CANCELLED, CLIENTS, KINDS, with_each
from .relay import Relay
from .test_contract import at_every_moment, home, open_fleet  # noqa: F401


@pytest.fixture
def operator(daemon):
    return daemon.client()


@pytest.fixture
def queue(operator):
    operator.create_queue(name := f"q{new_key()}", attempts=1)
    return name


def states(operator, queue):
    return [(task.state, task.attempts) for task in operator.queue(queue).tasks]


def peer(daemon):
    """A client that has only the protocol's page to go by."""
    token = (daemon.home / "operator.token").read_text().strip()
    headers = {"Authorization": f"Bearer {token}"}
    return unix_connect(
        str(daemon.home / "moot.sock"), "ws://localhost/v1", additional_headers=headers
    )


def send(socket, id, method, params):
    socket.send(json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))


def exchange(socket, id, method, params):
    send(socket, id, method, params)
    return json.loads(socket.recv(TIMEOUT))


@pytest.mark.parametrize("key", ["", "the same each time"])
@with_each(KINDS)
async def test_a_take_that_is_cancelled_at_any_moment_leaves_its_task_for_the_very_next(
    kind,
    open_fleet,  # noqa: F811
    key,
):
    async def prepare(text):
        keys.append(key and f"{key} {text}")
        await f.a.add_tasks(f.topic, text)

    async def check(text, taken):
        task = (await take() if taken is CANCELLED else taken).task
        assert (task.body, task.attempt, task.tries) == (text, 1, ())
        await f.b.respond(task.request_id, "done")

    def take():
        return f.b.take_task(f.topic, wait=True, timeout=5, key=keys[-1])

    keys = []
    async with open_fleet() as f:
        await f.moot.create_queue(f.topic, attempts=1)
        await at_every_moment(kind, prepare, take, check)
        assert (await f.moot.queue(f.topic)).queue.done == len(keys)


def test_under_wait_for_only_the_tasks_that_were_returned_are_held(daemon, operator, queue):
    async def take_impatiently():
        async with connect_asyncio(daemon.home) as moot:
            for turn in range(100):
                with suppress(TimeoutError):
                    taken = await asyncio.wait_for(moot.take_task(queue), turn * 2e-5)
                    seen.add(taken.task.request_id)

    seen = set()
    operator.add_tasks(queue, "task\n" * 100, lines=True)
    asyncio.run(take_impatiently())
    tasks = operator.queue(queue, limit=100).tasks
    assert {task.request_id for task in tasks if task.state != "waiting" or task.attempts} == seen


@with_each({name: CLIENTS[name] for name in ("trio", "asyncio")})
async def test_a_task_goes_back_if_the_whole_client_is_cancelled(kind, daemon, operator, queue):
    async def take():
        async with kind.open(daemon.home, url=relay.url) as moot:
            await moot.take_task(queue)

    operator.add_tasks(queue, "unseen")
    with Relay(str(daemon.home / "moot.sock"), "swallow", b"unseen") as relay:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(take)
            while not relay.has_swallowed:
                await anyio.sleep(0.01)
            tasks.cancel_scope.cancel()
    assert states(operator, queue) == [("waiting", 0)]


def test_a_task_goes_back_if_another_thread_closes_the_handle(daemon, operator, queue):
    def take():
        with suppress(MootError):
            handle.take_task(queue)

    operator.add_tasks(queue, "unseen")
    with Relay(str(daemon.home / "moot.sock"), "swallow", b"unseen") as relay:
        handle = connect_blocking(daemon.home, url=relay.url)
        (thread := threading.Thread(target=take)).start()
        eventually(lambda: relay.has_swallowed)
        handle.close()
        thread.join()
    assert states(operator, queue) == [("waiting", 0)]


def test_call_cancel_undoes_a_take_whose_answer_is_on_its_way(daemon, operator, queue):
    operator.add_tasks(queue, "work")
    with peer(daemon) as socket:
        assert exchange(socket, 1, "queue.take", {"name": queue})["result"]["task"]
        exchange(socket, 2, "call.cancel", {"id": 1})
        task = exchange(socket, 3, "queue.take", {"name": queue})["result"]["task"]
        assert (task["body"], task["attempt"]) == ("work", 1)
    operator.respond(task["request_id"], "hanging up after the answer undoes nothing")


def test_a_repeated_take_gets_the_task_though_its_first_connection_is_still_open(
    daemon, operator, queue
):
    params = {"name": queue, "wait": True, "key": queue}
    with peer(daemon) as first, peer(daemon) as second:
        for socket in (first, second):
            send(socket, 1, "queue.take", params)
            exchange(socket, 2, "whoami", {})
        operator.add_tasks(queue, "work")
        assert json.loads(first.recv(TIMEOUT))["error"]["data"]["code"] == "cancelled"
        task = json.loads(second.recv(TIMEOUT))["result"]["task"]
    operator.respond(task["request_id"], "done")


def test_giving_back_undoes_only_the_callers_own_try_while_that_lasts(daemon, operator, queue):
    other = daemon.client(operator.new_session(f"s{queue}").id)
    operator.add_tasks(queue, "a\nb", lines=True, key=f"add {queue}")
    answered = operator.take_task(queue, key=f"a {queue}").task
    operator.respond(answered.request_id, "done")
    operator.take_task(queue, key=f"b {queue}")
    for handle, key in [(operator, "a"), (operator, "add"), (operator, "none"), (other, "b")]:
        handle.give_back_task(f"{key} {queue}")
    assert states(operator, queue) == [("done", 1), ("held", 1)]
    with refused("key-reused"):
        operator.take_task(queue, wait=True, key=f"b {queue}")
    assert states(operator, queue) == [("done", 1), ("held", 1)]
    operator.give_back_task(f"b {queue}")
    other.take_task(queue)
    operator.give_back_task(f"b {queue}")
    assert states(operator, queue) == [("done", 1), ("held", 1)]


def test_a_take_that_was_given_up_in_an_outage_is_undone_before_the_next_call(tmp_path):
    core, down = Core(Endpoint(Home(tmp_path))), NoDaemon("there", "it went away")
    take = core.begin("queue.take", {"name": "q", "key": "k"}, 0)
    core.connected(0)
    core.next_frame(0)
    for now in (1, 100, 200):
        core.failed(down, now)
    assert not core.has_calls
    with refused("outcome-unknown"):
        take.result()
    core.begin("whoami", {}, 300)
    core.connected(300)
    sent = [json.loads(frame) for frame in iter(partial(core.next_frame, 300), None)]
    assert [(call["method"], call["params"]) for call in sent] == [
        ("queue.give_back", {"take_key": "k"}),
        ("whoami", {}),
    ]
