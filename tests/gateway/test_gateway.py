import asyncio
import json
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from urllib.error import URLError
from urllib.parse import urlsplit
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

import psutil
import pytest
import trio
import trustme
from cryptography.hazmat.primitives import serialization as keys
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect as websocket

from moot.actors import open_runtime
from moot.actors.base.home import Home
from moot.gateway import connect, connect_asyncio, serve
from moot.gateway.client.endpoint import Endpoint
from moot.gateway.client.plain_socket import PlainSocket
from moot.gateway.server.connection import Connection
from tests.support.helpers import bodies, refused
from tests.support.shell import Shell
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("gateway"))
    shell.status = shell("daemon", "start").json
    shell.bearer = {
        "Authorization": f"Bearer {(shell.home / 'operator.token').read_text().strip()}"
    }
    yield shell
    shell.close()


def call(id, method, /, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


@contextmanager
def peer(shell, **options):
    with websocket(
        shell.status["url"], additional_headers=shell.bearer, proxy=None, **options
    ) as ws:
        yield ws


def receive(ws):
    return json.loads(ws.recv(60))


def exchange(ws, request):
    ws.send(json.dumps(request))
    return receive(ws)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_a_handshake_needs_a_token_and_no_foreign_origin(shared, headers, status):
    with pytest.raises(InvalidStatus) as caught:
        websocket(shared.status["url"], additional_headers=shared.bearer | headers, proxy=None)
    assert caught.value.response.status_code == status


UPGRADE = (
    b"Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
)


@pytest.mark.parametrize(
    "junk",
    [
        b"\x16\x03\x01\xff\r\n\r\n",
        b"GET /v1 HTTP/1.1\r\nHost: \xff\r\n" + UPGRADE + b"\r\n",
        b"GET /v1 HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer \xff\r\n"
        + UPGRADE
        + b"\r\n",
        b"GET //[ HTTP/1.1\r\nHost: localhost\r\n" + UPGRADE + b"\r\n",
    ],
)
def test_junk_ends_only_its_own_connection(shared, junk):
    with socket.create_connection(("127.0.0.1", urlsplit(shared.status["url"]).port), 60) as raw:
        raw.sendall(junk)
        assert not raw.recv(100).startswith(b"HTTP/1.1 101")
    assert shared.client().status().pid == shared.status["pid"]


@pytest.mark.parametrize(
    ("frame", "number", "slug"),
    [
        ("{", -32700, "parse-error"),
        (b"{}", -32600, "invalid-request"),
        ("[]", -32600, "invalid-request"),
        ('{"id": 1, "method": "whoami"}', -32600, "invalid-request"),
        (json.dumps(call(1, "nope")), -32601, "unknown-method"),
        (json.dumps(call(1, "msg.pub", topic="t", body=1)), -32602, "invalid"),
        (json.dumps(call(1, "msg.send", to="nobody", body="x")), -32000, "unknown-target"),
        (json.dumps([call(1, "whoami")] * 1025), -32000, "too-large"),
    ],
    ids=range(8),
)
def test_a_bad_frame_gets_an_error_and_the_connection_lives(shared, frame, number, slug):
    with peer(shared) as ws:
        ws.send(frame)
        error = receive(ws)["error"]
        assert (error["code"], error["data"]["code"]) == (number, slug)
        assert "result" in exchange(ws, call(2, "whoami"))


def test_calls_take_effect_in_order(shared):
    silent = {"jsonrpc": "2.0", "method": "msg.pub", "params": {"topic": "order", "body": "1"}}
    batch = [
        silent,
        call(1, "msg.pub", topic="order", body="2"),
        call(2, "msg.read", topic="order"),
        call(3, "session.new", name="ordered"),
        call(4, "session.kill", session="ordered"),
        call(5, "session.show", session="ordered"),
        call(6, "msg.ack", topic="order", through=2),
    ]
    with peer(shared) as ws:
        results = {response["id"]: response["result"] for response in exchange(ws, batch)}
    assert [message["body"] for message in results[2]["messages"]] == ["1", "2"]
    assert (results[5]["state"], results[6], len(results)) == ("ended", {"unread": 0}, 6)


def test_a_waiting_call_holds_up_no_other_and_can_be_cancelled(shared):
    with peer(shared) as ws:
        ws.send(json.dumps(call("w", "msg.wait", topics=["never"])))
        assert exchange(ws, call(1, "whoami"))["id"] == 1
        responses = [exchange(ws, call(2, "call.cancel", id="w")), receive(ws)]
    assert [r["error"]["data"]["code"] for r in responses if r["id"] == "w"] == ["cancelled"]


def test_a_stalled_subscriber_costs_no_memory_slows_nobody_and_misses_nothing(shared):
    daemon = psutil.Process(shared.status["pid"])
    with peer(shared, max_queue=1, max_size=None) as stalled, peer(shared) as publisher:
        assert (
            "subscription" in exchange(stalled, call(1, "msg.subscribe", topic="flood"))["result"]
        )
        sizes = []
        for _ in range(100):
            batch = [call(n, "msg.pub", topic="flood", body="-" * 8000) for n in range(100)]
            assert all("result" in response for response in exchange(publisher, batch))
            sizes.append(daemon.memory_info().rss)
        assert sizes[-1] - sizes[20] < 25 << 20  # of the 64 MB published in between
        seqs = []
        while len(seqs) < 10_000:
            seqs += [message["seq"] for message in receive(stalled)["params"]["messages"]]
    assert seqs == list(range(1, 10_001))


def test_subscribers_that_do_not_read_a_backlog_share_its_bodies(moot):
    client = moot.client()
    for letter in "abcd":
        client.pub("big", letter * (4 << 20))
    daemon = psutil.Process(client.status().pid)
    before = daemon.memory_info().rss
    with ExitStack() as stack:
        stalled = [PlainSocket.open(Endpoint(Home(moot.home))) for _ in range(50)]
        for subscriber in stalled:
            stack.callback(subscriber.close)
            subscriber.send(json.dumps(call(1, "msg.subscribe", topic="big")).encode())
        for subscriber in stalled:
            subscriber.receive()
            subscriber._read(1)  # its first batch is on its way
        grown = daemon.memory_info().rss - before
        assert grown < 100 << 20


def test_a_peer_that_vanishes_in_mid_batch_harms_nobody(shared):
    waiting = shared.spawn("msg", "sub", "-t", "vanish", "--wait", "--count", "20")
    batch = [call(1, "msg.subscribe", topic="vanish"), call(2, "msg.pub", topic="vanish", body="x")]
    for _ in range(20):
        with peer(shared) as ws:
            ws.send(json.dumps(batch))
            ws.socket.shutdown(socket.SHUT_WR)
        shared.client().pub("vanish", "y")
    waiting.finish()
    assert "crashed" not in (shared.home / "daemon.log").read_text()


def test_listening_beyond_loopback_needs_tls(moot):
    moot.configure('[gateway]\nhost = "0.0.0.0"')
    assert "tls_cert" in moot("daemon", "start", code=1).error["error"]


async def test_every_client_speaks_tls_and_checks_the_certificate(moot, monkeypatch):
    async def read_on_asyncio():
        async with connect_asyncio(moot.home, url=url) as handle:
            return await bodies(handle, "t")

    authority = trustme.CA()
    moot.configure('[gateway]\ntls_cert = "server.pem"')
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(moot.home / "server.pem")
    authority.cert_pem.write_to_path(trusted := str(moot.folder / "ca.pem"))
    url = moot("daemon", "start").json["url"]
    remote = moot.with_env(MOOT_URL=url)
    assert "SSL_CERT_FILE" in remote("rooms", code=5).error["error"]
    with refused("unreachable", "CERTIFICATE.*SSL_CERT_FILE"):
        async with connect(moot.home, url=url):
            pass
    with refused("unreachable", "CERTIFICATE.*SSL_CERT_FILE"):
        await trio.to_thread.run_sync(asyncio.run, read_on_asyncio())
    remote.with_env(SSL_CERT_FILE=trusted)("msg", "pub", "-t", "t", "secure")
    monkeypatch.setenv("SSL_CERT_FILE", trusted)
    async with connect(moot.home, url=url) as handle:
        assert await bodies(handle, "t") == ["secure"]
    assert await trio.to_thread.run_sync(asyncio.run, read_on_asyncio()) == ["secure"]


def test_a_reload_takes_up_a_renewed_certificate_but_no_broken_one(moot):
    def issue(name):
        authority = trustme.CA()
        pem = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        pem.write_to_path(moot.home / name)
        authority.configure_trust(context := ssl.create_default_context())
        return context

    def is_trusted_by(context):
        health = url.replace("wss", "https").replace("/v1", "/healthz")
        with (
            suppress(URLError),
            build_opener(ProxyHandler({}), HTTPSHandler(context=context)).open(health),
        ):
            return True
        return False

    moot.configure('[gateway]\ntls_cert = "server.pem"')
    first, operator = issue("server.pem"), moot.client()
    url, second = operator.status().url, issue("server.pem")
    assert is_trusted_by(first)
    operator.reload()
    assert (is_trusted_by(first), is_trusted_by(second)) == (False, True)

    (moot.home / "server.pem").write_text("half written")
    with refused("bad-config", "server.pem"):
        operator.reload()
    assert is_trusted_by(second)

    moot.configure('[gateway]\ntls_cert = "other.pem"')
    third = issue("other.pem")
    assert operator.reload().needs_restart == ()
    assert is_trusted_by(third)


def test_a_key_with_a_passphrase_is_refused_without_a_prompt(moot):
    moot.configure('[gateway]\ntls_cert = "cert.pem"\ntls_key = "key.pem"')
    certificate = trustme.CA().issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(moot.home / "cert.pem")
    key = keys.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    locked = (keys.Encoding.PEM, keys.PrivateFormat.PKCS8, keys.BestAvailableEncryption(b"secret"))
    (moot.home / "key.pem").write_bytes(key.private_bytes(*locked))
    assert "passphrase" in moot("daemon", "restart", code=1).error["error"]


async def test_the_trio_client_batches_and_keeps_order(tmp_path, monkeypatch):
    frames = []
    take = Connection._take
    monkeypatch.setattr(Connection, "_take", lambda self, f: (frames.append(f), take(self, f))[1])
    async with open_runtime(tmp_path) as runtime, serve(runtime), connect(tmp_path) as handle:
        async with trio.open_nursery() as nursery:
            for _ in range(500):
                nursery.start_soon(handle.pub, "t", "x")
        assert len(frames) < 10
        assert len(await bodies(runtime, "t")) == 500
        with refused("invalid"):
            await handle.pub("t", "\ud800")
        with refused("unknown-target"):
            await handle.acting_as("nobody")


async def test_a_write_whose_answer_was_lost_is_stored_once(moot, nursery):
    """A relay on loopback drops the first answer, and the daemon is killed before the retry."""
    status = moot("daemon", "start").json

    async def relay(client):
        async def forward(source, sink):
            async for data in source:
                if b'"seq"' in data and not dropped:
                    dropped.append(data)
                    moot.kill_daemon()
                    moot("daemon", "start")
                    break
                await sink.send_all(data)
            pair.cancel_scope.cancel()

        daemon = await trio.open_unix_socket(status["socket"])
        async with daemon, trio.open_nursery() as pair:
            pair.start_soon(forward, client, daemon)
            pair.start_soon(forward, daemon, client)

    dropped = []
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    nursery.start_soon(trio.serve_listeners, relay, listeners)
    url = f"ws://127.0.0.1:{listeners[0].socket.getsockname()[1]}/v1"
    async with connect(moot.home, url=url) as handle:
        receipt = await handle.pub("t", "once")
    assert receipt.id.encode() in dropped[0]
    assert moot("msg", "sub", "-t", "t").bodies == ["once"]


def test_closing_a_blocking_handle_ends_another_threads_wait(moot):
    a = moot.session("a").client()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(a.arm)
        eventually(lambda: moot.client().session("a").listening)
        a.close()
        with refused("unreachable", "closed"):
            waiting.result(60)
    eventually(lambda: not moot.client().session("a").listening)


async def test_the_trio_client_refuses_a_frame_that_the_daemon_could_not_answer(tmp_path):
    async with open_runtime(tmp_path) as runtime, serve(runtime), connect(tmp_path) as handle:
        with refused("too-large", "JSON values"):
            await handle.ack("t", range(1, 250_000))
