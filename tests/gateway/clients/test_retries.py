"""The clients against a scripted gateway on loopback."""

import asyncio
import json
import threading

import pytest
import trio
from websockets.sync.server import serve

from moot.gateway import connect, connect_asyncio, connect_blocking
from moot.gateway.client import core
from tests.support.helpers import refused


@pytest.fixture
def gateway():
    """Drops the connection at each call, until `answers` has an error code for that try."""

    def handle(socket):
        for frame in socket:
            server.calls.append(call := json.loads(frame))
            if (code := server.answers.get(len(server.calls))) is None:
                return
            if code == "junk":
                socket.send("Hello!")
                continue
            error = {"code": -32000, "message": "No.", "data": {"code": code}}
            socket.send(json.dumps({"jsonrpc": "2.0", "id": call["id"], "error": error}))

    def shake_hands(socket, _):
        if status := next(server.statuses, None):
            response = socket.respond(status, "Not now.")
            response.headers["Location"] = server.url
            return response
        return None

    with serve(handle, "127.0.0.1", 0, process_request=shake_hands) as server:
        server.calls, server.answers, server.statuses = [], {}, iter(())
        server.url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}/v1"
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        yield server
    thread.join()


async def with_trio(url):
    async with connect(url=url, token="t") as handle:
        await handle.pub("t", "x")


async def with_asyncio(url):
    async def publish():
        async with connect_asyncio(url=url, token="t") as handle:
            await handle.pub("t", "x")

    await trio.to_thread.run_sync(asyncio.run, publish())


async def with_blocking(url):
    with connect_blocking(url=url, token="t") as handle:
        handle.pub("t", "x")


@pytest.mark.parametrize("publish", [with_trio, with_asyncio, with_blocking])
async def test_a_storage_error_on_a_repeat_leaves_the_outcome_unknown(gateway, publish):
    gateway.answers = {1: "storage-busy", 3: "storage-busy"}
    with refused("storage-busy"):
        await publish(gateway.url)
    with refused("outcome-unknown", "safe to repeat with the key"):
        await publish(gateway.url)
    first, second, repeat = (call["params"]["key"] for call in gateway.calls)
    assert first != second == repeat


@pytest.mark.parametrize("publish", [with_trio, with_asyncio, with_blocking])
async def test_a_call_that_always_ends_its_connection_is_given_up(gateway, publish, monkeypatch):
    monkeypatch.setattr(core, "QUICK_DROPS", 2)
    with refused("outcome-unknown"):
        await publish(gateway.url)
    assert len(gateway.calls) >= 3


@pytest.mark.parametrize("publish", [with_trio, with_asyncio, with_blocking])
async def test_a_proxy_that_has_lost_its_daemon_for_a_moment_is_waited_for(gateway, publish):
    gateway.statuses, gateway.answers = iter([None, 502, 503]), {2: "forbidden"}
    with refused("forbidden"):
        await publish(gateway.url)


@pytest.mark.parametrize("publish", [with_trio, with_asyncio, with_blocking])
async def test_what_is_no_gateway_is_named_and_its_redirect_is_not_followed(gateway, publish):
    gateway.statuses, gateway.answers = iter([302]), {1: "junk"}
    with refused("unreachable", "not a moot gateway: it answered HTTP 302"):
        await publish(gateway.url)
    with refused("unreachable", "not a moot gateway: it sends no JSON"):
        await publish(gateway.url)
