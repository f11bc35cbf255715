"""The protocol's corners, as a client that we did not write meets them."""

import json
import socket

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode
from websockets.sync.client import connect as websocket

from moot.actors.api.secrets import Secrets
from moot.actors.api.tokens import Tokens
from moot.actors.base.home import Home
from tests.properties.raw import connect, exchange, request
from tests.support.shell import Shell
from tests.support.waiting import TIMEOUT


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("corners"))
    shell("daemon", "start")
    yield shell
    log = (shell.home / "daemon.log").read_text()
    shell.close()
    assert "Traceback" not in log


def publishing(body, id=7):
    return json.dumps(request("msg.pub", id, topic="t", body="BODY")).replace('"BODY"', body)


def close_code(peer):
    with pytest.raises(ConnectionClosed) as closed:
        peer.recv(TIMEOUT)
    return closed.value.rcvd and closed.value.rcvd.code


BAD_VALUES = {
    "surrogate": r'"cut \ud83d"',
    "surrogate in a key": r'{"\udc00": 1}',
    "nan": "NaN",
    "infinite": "1e999",
    "long number": "9" * 5000,
}
# From 3.14 on, only the size of its stack limits how deeply Python reads JSON.
TOO_BIG = {"deep": "[" * 400_000 + "]" * 400_000, "wide": json.dumps([10000] * 300_000)}


@pytest.mark.parametrize("name", BAD_VALUES | TOO_BIG)
def test_a_flaw_inside_a_call_is_answered_with_its_id(daemon, name):
    with connect(daemon) as peer:
        answer = exchange(peer, publishing((BAD_VALUES | TOO_BIG)[name]))
    slug = "invalid" if name in BAD_VALUES else "too-large"
    assert (answer["id"], answer["error"]["data"]["code"]) == (7, slug)


@pytest.mark.parametrize("name", BAD_VALUES)
def test_a_flawed_call_costs_its_batch_nothing(daemon, name):
    calls = [publishing('"😀"', 1), publishing(BAD_VALUES[name], 2), publishing('"x"', "\ud83d")]
    with connect(daemon) as peer:
        answers = exchange(peer, f"[{','.join(calls)}]")
    assert [(a["id"], "result" in a) for a in answers] == [(1, True), (2, False), ("\ud83d", True)]


@pytest.mark.parametrize("params", [[], None])
def test_empty_params_are_no_params(daemon, params):
    with connect(daemon) as peer:
        assert "result" in exchange(peer, request("whoami") | {"params": params})
        assert "error" in exchange(peer, request("whoami") | {"params": [1]})


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        (Frame(Opcode.TEXT, b"{}").serialize(mask=False), 1002),
        (b"\x83\x80mask", 1002),  # there is no opcode 3
        (Frame(Opcode.TEXT, b"\xff").serialize(mask=True), 1007),
        (Frame(Opcode.CLOSE, b"\x03\xe8").serialize(mask=True), 1000),
    ],
    ids=["unmasked", "opcode", "not utf-8", "close"],
)
def test_a_frame_that_ends_the_connection_gets_a_close_frame(daemon, frame, code):
    with connect(daemon) as peer:
        peer.socket.sendall(frame)
        assert close_code(peer) == code


def test_an_oversize_frame_gets_a_close_frame(daemon):
    with connect(daemon) as peer:
        size = 33 << 20
        peer.socket.sendall(b"\x81\xff" + size.to_bytes(8) + bytes(4) + b" " * ((32 << 20) + 1))
        assert close_code(peer) == 1009


def test_a_revoke_sends_a_close_frame(daemon):
    browsers = Tokens(Secrets(Home(daemon.home))).browsers
    token = browsers.exchange(browsers.new_link(now := 4e9), now)
    url = daemon("daemon", "status").json["url"]
    with websocket(url, subprotocols=["moot.v1", f"moot.bearer.{token}"], proxy=None) as peer:
        daemon("web", "--revoke")
        assert close_code(peer) == 1008


def test_a_stop_sends_a_close_frame_and_waits_for_no_silent_peer(moot):
    path = moot("daemon", "start").json["socket"]
    with connect(moot) as peer, socket.socket(socket.AF_UNIX) as silent:
        silent.connect(path)
        moot("daemon", "stop")
        assert close_code(peer) == 1001
