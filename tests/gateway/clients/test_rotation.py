"""Whoever reads the operator's token from its file goes on, whenever that token is replaced."""

from itertools import count

import trio

from moot.actors import open_runtime
from moot.actors.runtime.opening import services_of
from moot.gateway import connect, serve
from moot.gateway.client.endpoint import Endpoint
from moot.gateway.server.connection import Connection
from tests.support.helpers import refused

from .kinds import CLIENTS, with_each


async def test_a_call_that_crosses_the_hang_up_is_repeated_with_the_new_token(
    tmp_path, monkeypatch
):
    accept = Connection.__init__

    def rotate_as_the_first_frame_arrives(connection, socket, *rest):
        get_message = socket.get_message

        async def get_and_rotate():
            frame = await get_message()
            await services_of(runtime).tokens.renew_operator_token()
            return frame

        socket.get_message = get_and_rotate
        monkeypatch.undo()
        accept(connection, socket, *rest)

    monkeypatch.setattr(Connection, "__init__", rotate_as_the_first_frame_arrives)
    async with open_runtime(tmp_path) as runtime, serve(runtime), connect(tmp_path) as handle:
        old = (tmp_path / "operator.token").read_text()
        await handle.pub("t", "once")
        assert (tmp_path / "operator.token").read_text() != old
        assert [message.body for message in (await runtime.read("t")).messages] == ["once"]


async def test_a_rotation_at_any_turn_of_the_loop_fails_no_call(tmp_path):
    async def publish(body):
        async with connect(tmp_path) as handle:
            await handle.pub("t", body)

    async with open_runtime(tmp_path) as runtime, serve(runtime):
        for turns in range(100):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(publish, str(turns))
                for _ in range(turns):
                    await trio.lowlevel.checkpoint()
                await runtime.rotate_token()
        bodies = [message.body for message in (await runtime.read("t")).messages]
    assert bodies == [str(turns) for turns in range(100)]


@with_each(CLIENTS)
async def test_a_token_that_is_replaced_on_its_way_is_read_again(kind, moot, monkeypatch):
    moot("daemon", "start")
    authorization, reads = Endpoint.authorization, count()

    def read_and_rotate(endpoint):
        offered = authorization(endpoint)
        if next(reads) == 0:
            moot("token", "rotate")
        return offered

    monkeypatch.setattr(Endpoint, "authorization", read_and_rotate)
    async with kind.open(moot.home) as handle:
        assert (await handle.whoami()).role == "operator"
    assert next(reads) == 2


@with_each(CLIENTS)
async def test_a_file_that_keeps_its_wrong_token_is_refused(kind, daemon, tmp_path):
    (tmp_path / "operator.token").write_text("of-another-fleet\n")
    url = daemon("daemon", "status").json["url"]
    with refused("unauthorized"):
        async with kind.open(tmp_path, url=url):
            pass
