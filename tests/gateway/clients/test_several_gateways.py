"""`MOOT_URL` with commas. Relays stand in for the gateways of one fleet."""

import json
import os
import signal
import socket
from contextlib import ExitStack

import pytest

from moot.actors.base.home import Home
from moot.gateway.client import route
from moot.storage.addresses import new_key
from tests.support.helpers import refused
from tests.support.waiting import TIMEOUT

from .kinds import CLIENTS, with_each
from .relay import Relay

pytestmark = pytest.mark.slow_after_first


@pytest.fixture
def relay(daemon):
    with ExitStack() as stack:
        yield lambda *fault: stack.enter_context(Relay(Home(daemon.home).socket, *fault))


@pytest.fixture
def down():
    """The URL of a port that is ours, and where nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"ws://127.0.0.1:{bound.getsockname()[1]}/v1"


@pytest.fixture
def token(daemon):
    return (daemon.home / "operator.token").read_text()


@pytest.fixture(autouse=True)
def short_timeouts(monkeypatch):
    """A busy machine must not send a client past the relay whose fault is being tested."""
    monkeypatch.setattr(route, "_FIRST_HANDSHAKE_SECONDS", TIMEOUT)
    monkeypatch.setattr(route, "_SHORT_SILENCE_SECONDS", 1.5)


@pytest.mark.parametrize("fault", ["hang", "drop"])
@with_each(CLIENTS)
async def test_a_write_whose_answer_is_lost_goes_on_and_is_stored_once(
    kind, fault, relay, down, token, tmp_path
):
    first, second, topic = relay(fault, b'"seq"'), relay(), new_key()
    url = f"{down}, {first.url},{second.url},"
    async with kind.open(tmp_path, url=url, token=token) as moot:
        assert (await moot.call("msg.pub", {"topic": topic, "body": "once"}))["seq"] == 1
        assert len((await moot.read(topic)).messages) == 1
    assert first.is_broken


@pytest.mark.parametrize("fault", ["hang", "drop"])
@with_each(CLIENTS)
async def test_a_subscription_resumes_at_the_next(kind, fault, relay, token, daemon, tmp_path):
    first, second, topic = relay(fault, b"second"), relay(), new_key()
    async with kind.open(tmp_path, url=f"{first.url},{second.url}", token=token) as moot:
        messages = moot.subscribe(topic)
        for body in ("first", "second", "third"):
            daemon.client().pub(topic, body)
            assert (await anext(messages)).body == body
    assert first.is_broken


@with_each(CLIENTS)
async def test_a_silent_gateway_is_waited_for_only_once(kind, relay, token, tmp_path, monkeypatch):
    silent, sound = relay("hang"), relay()
    with monkeypatch.context() as patch:
        patch.setattr(route, "_FIRST_HANDSHAKE_SECONDS", 0.2)
        async with kind.open(tmp_path, url=f"{silent.url},{sound.url}", token=token):
            waits = silent.connections
    async with kind.open(tmp_path, url=f"{silent.url},{sound.url}", token=token) as moot:
        await moot.whoami()
    assert silent.connections == waits > 0


@with_each(CLIENTS)
async def test_a_wrong_token_is_not_tried_elsewhere(kind, relay, tmp_path):
    first, second = relay(), relay()
    with refused("unauthorized"):
        async with kind.open(tmp_path, url=f"{first.url},{second.url}", token="wrong"):
            pass
    assert second.connections == 0


@with_each(CLIENTS)
async def test_the_error_names_each_gateway_if_all_are_down(kind, relay, down, token, tmp_path):
    dropping = relay("drop")
    with refused("unreachable", f"(?=.*{down}: )(?=.*{dropping.url}: )"):
        async with kind.open(tmp_path, url=f"{down},{dropping.url}", token=token):
            pass


def test_commands_and_hooks_get_past_a_frozen_daemon(moot, daemon, down):
    frozen = moot("daemon", "start").json
    os.kill(frozen["pid"], signal.SIGSTOP)
    operator = daemon.client()
    urls = f"{down},{frozen['url']},{operator.status().url}"
    remote = moot.with_env(MOOT_URL=urls, MOOT_TOKEN=operator.new_session("far").token)
    assert remote("session", "show").json["name"] == "far"
    operator.send("far", "from afar")
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "c1", "prompt": "Go."}
    assert "from afar" in remote("hook", "claude", input=json.dumps(event)).out


def test_a_flaw_in_the_list_is_named(moot, down):
    error = moot.with_env(MOOT_URL=f"{down},http://x")("rooms", code=None).error
    assert "'http://x' is not a gateway's URL" in error["error"]


@with_each(CLIENTS)
async def test_a_subscription_that_pauses_keeps_its_connection(
    kind, relay, token, daemon, tmp_path
):
    only, topic = relay(), new_key()
    async with kind.open(tmp_path, url=only.url, token=token) as moot:
        messages = moot.subscribe(topic)
        for body in "abc":
            await moot.pub(topic, body)
            assert (await anext(messages)).body == body
    assert only.connections == 1
