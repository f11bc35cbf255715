"""A slow link is not a silent one: a large message crosses it once, in either direction."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress

import pytest
import trio
from trio.testing import lockstep_stream_one_way_pair, memory_stream_one_way_pair

from moot.actors import Exit, Launcher
from moot.actors.base.home import Home
from moot.actors.base.session_logs import SessionLog
from moot.actors.kernel.nurseries import open_background
from moot.actors.runtime.opening import services_of
from moot.cli.host.reconciler import attend
from moot.gateway import connect, connect_asyncio, connect_blocking
from moot.gateway.client import route
from moot.gateway.client.endpoint import Endpoint
from moot.gateway.server.serving import serve_stream
from tests.support.helpers import refused

from .relay import Relay

pytestmark = pytest.mark.slow_after_first

RATE = 16_000  # bytes a second
LARGE = "x" * 2_000_000


class SlowLink:
    """Stands in for the daemon's socket, on the virtual clock. Its connections share the rate."""

    def __init__(self, runtime, nursery, pipe):
        self.connections = self.bytes_to_the_daemon = 0
        self.is_cut = False
        self._services, self._nursery, self._pipe = services_of(runtime), nursery, pipe
        self._wires = {True: trio.Lock(), False: trio.Lock()}

    async def dial(self, _path):
        self.connections += 1
        (client_out, daemon_in), (daemon_out, client_in) = self._one_way(True), self._one_way(False)
        self._nursery.start_soon(self._serve, trio.StapledStream(daemon_out, daemon_in))
        return trio.StapledStream(client_out, client_in)

    async def _serve(self, stream):
        async with stream:
            await serve_stream(self._services, stream)

    def _one_way(self, is_upwards):
        (start, source), (sink, end) = self._pipe(), memory_stream_one_way_pair()
        self._nursery.start_soon(self._carry, source, sink, is_upwards)
        return start, end

    async def _carry(self, source, sink, is_upwards):
        async with source, sink:
            with suppress(trio.BrokenResourceError):
                while data := await source.receive_some(RATE // 2):
                    async with self._wires[is_upwards]:
                        await trio.sleep(len(data) / RATE)
                    self.bytes_to_the_daemon += len(data) * is_upwards
                    if not self.is_cut:
                        await sink.send_all(data)


@pytest.fixture(
    params=[lockstep_stream_one_way_pair, memory_stream_one_way_pair],
    ids=["no buffers", "endless buffers"],
)
def open_link(request, runtime, monkeypatch):
    @asynccontextmanager
    async def open_link():
        async with open_background() as nursery:
            link = SlowLink(runtime, nursery, request.param)
            monkeypatch.setattr(trio, "open_unix_socket", link.dial)
            yield link

    return open_link


async def test_a_large_message_crosses_once_each_way_and_a_wait_behind_it_is_answered(
    runtime, open_link
):
    async def wait_meanwhile():
        await trio.sleep(1)
        assert (await moot.arm(timeout=10)).status == "timeout"

    async with open_link() as link, connect(services_of(runtime).home.path) as moot:
        await trio.sleep(19)  # so the daemon's ping comes as the message begins
        for call in (lambda: moot.pub("t", LARGE), lambda: moot.read("t", all=True)):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(wait_meanwhile)
                result = await call()
        assert [message.body for message in result.messages] == [LARGE]
        assert link.connections == 1


async def test_a_link_that_is_cut_in_mid_message_is_still_noticed(runtime, open_link):
    async def cut():
        await trio.sleep(30)
        link.is_cut = True

    async with (
        open_link() as link,
        connect(services_of(runtime).home.path) as moot,
        open_background() as nursery,
    ):
        nursery.start_soon(cut)
        with trio.fail_after(150), refused("outcome-unknown"):
            await moot.pub("t", LARGE)


class Talkative(Launcher):
    """Each run writes a long log at once, and then lasts until it is stopped."""

    def __init__(self, home):
        self._home, self.stopped = home, trio.Event()

    def manages(self, session):
        return True

    async def start(self, launch):
        SessionLog(self._home, launch.session.id).append(b"x" * 400_000)
        await self.stopped.wait()
        return Exit()

    async def stop(self, launch):
        self.stopped.set()


async def test_a_host_sends_each_log_once_and_stays_present_meanwhile(runtime, open_link, tmp_path):
    async def logs_are_whole():
        assert all(host.state == "present" for host in (await runtime.hosts()).hosts)
        return all(SessionLog(services_of(runtime).home, id).end() >= 400_000 for id in ids)

    (home := Home(tmp_path / "host")).create()
    (tmp_path / "host/config.toml").write_text("[host]\nallow_commands = true\n")
    endpoint = Endpoint(home, token=(await runtime.create_token("far", "host")).token)
    async with open_link() as link, open_background() as nursery:
        nursery.start_soon(attend, endpoint, Talkative(home), "far", "/", lambda _has_work: None)
        await trio.sleep(1)
        ids = [
            (await runtime.new_session(name, command=["true"], prompt="go", host="far")).id
            for name in "abcd"
        ]
        with trio.fail_after(300):
            while not await logs_are_whole():
                await trio.sleep(1)
        assert link.bytes_to_the_daemon < 1.1 * 4 * 400_000 * 4 / 3  # it is in Base64


def test_the_asyncio_and_blocking_clients_do_not_hang_up_on_a_slow_link(daemon, monkeypatch):
    """Each message takes longer than the silence that the clients bear here."""

    def through_a_slow_link(client, verb, *args):
        with Relay(str(daemon.home / "moot.sock"), rate=len(LARGE) // 4) as relay:
            return client(relay.url, verb, *args), relay.connections

    def blocking(url, verb, *args):
        with connect_blocking(daemon.home, url=url) as moot:
            return getattr(moot, verb)(*args)

    def with_asyncio(url, verb, *args):
        async def call():
            async with connect_asyncio(daemon.home, url=url) as moot:
                return await getattr(moot, verb)(*args)

        return asyncio.run(call())

    monkeypatch.setattr(route, "SILENCE_SECONDS", 3)
    operator = daemon.client()
    sent = operator.pub("slowly-down", LARGE)
    with ThreadPoolExecutor(4) as pool:
        calls = [
            pool.submit(through_a_slow_link, client, *call)
            for call in (("message", sent.id), ("pub", "slowly-up", LARGE))
            for client in (blocking, with_asyncio)
        ]
        results, connections = zip(*(call.result() for call in calls), strict=True)
    assert connections == (1, 1, 1, 1)
    assert [message.body for message in results[:2]] == [LARGE, LARGE]
    assert {receipt.seq for receipt in results[2:]} == {1, 2}
