"""What takes minutes or days, on the virtual clock and over streams in memory."""

import json

import trio
from trio.testing import memory_stream_pair

from moot.actors.api.tokens import LINES_AT_ONCE
from moot.actors.runtime.opening import services_of
from moot.gateway.server.serving import serve_stream
from moot.gateway.web.http_messages import REQUEST_SECONDS
from moot.storage.errors import StorageError
from moot.storage.store import Store
from tests.support.helpers import Background, refused, settle

from .wire import call

WAIT = json.dumps(call("msg.wait", topics=["never"])).encode()


async def post(runtime, token, pieces, pause=0):
    """Returns the response, and how long it took to come."""
    ours, theirs = memory_stream_pair()
    head = f"POST /v1 HTTP/1.1\r\nHost: moot\r\nAuthorization: Bearer {token}\r\n"
    started = trio.current_time()

    async def send():
        await ours.send_all(f"{head}Content-Length: {sum(map(len, pieces))}\r\n\r\n".encode())
        for piece in pieces:
            await ours.send_all(piece)
            await trio.sleep(pause)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(serve_stream, services_of(runtime), theirs)
        nursery.start_soon(send)
        response = await ours.receive_some()
        nursery.cancel_scope.cancel()
    return response.decode(), round(trio.current_time() - started)


async def test_a_token_expires_also_in_the_middle_of_a_wait(runtime, caplog):
    token = (await runtime.create_token("wall", "viewer", expires=3600)).token
    response, seconds = await post(runtime, token, [WAIT])
    assert ("The token wall has expired." in response, seconds) == (True, 3600)
    assert (await post(runtime, token, [WAIT]))[0].startswith("HTTP/1.1 401")
    assert "The token wall has expired." in caplog.text
    assert (await runtime.tokens()).tokens[0].expired


async def test_a_revoking_whose_outcome_is_unknown_still_ends_a_wait(runtime, nursery, monkeypatch):
    token, commit = (await runtime.create_token("wall", "viewer")).token, Store.commit
    waiting = Background(nursery, post, runtime, token, [WAIT])
    await settle()

    def commit_and_fail(store):
        commit(store)
        monkeypatch.undo()
        raise StorageError("outcome-unknown", "The answer was lost.")

    monkeypatch.setattr(Store, "commit", commit_and_fail)
    with refused("outcome-unknown"):
        await runtime.revoke_token("wall")
    await settle()
    assert "The token was revoked." in waiting.result[0]


async def test_a_trickle_is_cut_off_but_a_long_body_on_a_slow_link_is_not(runtime):
    token = (await runtime.create_token("wall", "viewer")).token
    response, seconds = await post(runtime, token, [b" "] * 99, pause=1)
    assert (response[:12], seconds) == ("HTTP/1.1 408", REQUEST_SECONDS)
    pieces = [b" " * (100 << 10)] * 20 + [json.dumps(call("whoami")).encode()]
    response, seconds = await post(runtime, token, pieces, pause=1)
    assert (response[:12], seconds) == ("HTTP/1.1 200", 20)


async def test_the_log_takes_refusals_again_later_and_says_how_many_it_left_out(runtime, caplog):
    for _ in range(LINES_AT_ONCE + 7):
        await post(runtime, "wrong", [])
    await trio.sleep(600)
    caplog.clear()
    await post(runtime, "wrong", [])
    left_out, refusal = caplog.messages
    assert left_out.startswith("7 more tokens")
    assert refusal.startswith("Refused a token")
