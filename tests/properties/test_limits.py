"""Input past each limit is refused with its number, by processes that have little memory."""

import resource
import sys
from contextlib import suppress

import psutil
import pytest
from websockets.exceptions import ConnectionClosed

from moot.actors import MootError

from .raw import connect, exchange, receive, request

pytestmark = pytest.mark.slow_after_first

MIB = 1 << 20
DAEMON_CAP = 1024 * MIB  # of address space, of which orjson reserves far more than it uses
COMMAND_CAP = 256 * MIB
BODY = 4 * MIB


def capped(shell, cap, *args, **options):
    def limit():
        if sys.platform == "linux":  # macOS has no such limit
            resource.setrlimit(resource.RLIMIT_AS, (cap, cap))

    return shell.spawn(*args, preexec_fn=limit, **options)


@pytest.fixture(scope="module")
def started(shared):
    pid = capped(shared, DAEMON_CAP, "daemon", "start").finish().json["pid"]
    shared.client().create_room("hall")
    shared.client().new_session("ann")
    return pid


@pytest.fixture
def daemon(shared, started):
    yield shared
    assert shared.client().status().pid == started
    assert "Traceback" not in (shared.home / "daemon.log").read_text()


def assert_too_large(response, limit):
    assert response["error"]["data"]["code"] == "too-large"
    assert str(limit) in response["error"]["message"]


LIMITS = [
    ("msg.pub", {"topic": "t"}, "body", BODY),
    ("msg.pub", {"body": "b"}, "topic", 512),
    ("msg.pub", {"topic": "t", "body": "b"}, "reply_to", 512),
    ("msg.pub", {"topic": "t", "body": "b"}, "thread_id", 1024),
    ("msg.pub", {"topic": "t", "body": "b"}, "key", 1024),
    ("msg.send", {"to": "ann"}, "body", BODY),
    ("room.post", {"room": "hall"}, "body", BODY),
    ("session.resume", {"session": "ann"}, "prompt", BODY),
]


@pytest.mark.parametrize(("method", "others", "name", "limit"), LIMITS)
def test_a_limit_in_bytes_is_exact(daemon, method, others, name, limit):
    at_the_limit = "é" + "x" * (limit - 2)
    with connect(daemon) as socket:
        over = exchange(socket, request(method, **others, **{name: at_the_limit + "x"}))
        assert_too_large(over, limit)
        assert "result" in exchange(socket, request(method, **others, **{name: at_the_limit}))


@pytest.mark.parametrize("method", ["session.new", "room.create"])
def test_a_name_may_have_128_characters_of_any_size(daemon, method):
    with connect(daemon) as socket:
        assert_too_large(exchange(socket, request(method, name="x" * 129)), 128)
        assert "result" in exchange(socket, request(method, name="語" * 128))


def test_a_context_cannot_grow_past_its_limit_by_steps(daemon):
    operator = daemon.client()
    operator.append_context("hall", "x" * (BODY - 2))
    operator.append_context("hall", "y")
    with pytest.raises(MootError, match=str(BODY)):
        operator.append_context("hall", "z")
    with pytest.raises(MootError, match=str(BODY)):
        operator.edit_context("hall", "y", "yy")
    assert operator.context("hall").revision == 2


def test_a_batch_may_have_1024_calls_and_a_larger_one_stores_nothing(daemon):
    batch = [request("msg.pub", topic="batch", body="b")] * 1024
    with connect(daemon) as socket:
        assert_too_large(exchange(socket, [*batch, batch[0]]), 1024)
        assert [r["result"]["seq"] for r in exchange(socket, batch)] == list(range(1, 1025))


@pytest.mark.parametrize("item", ["{}", "[]", "0"])
def test_a_frame_of_millions_of_values_is_refused_without_building_them(daemon, item):
    frame = "[" + f"{item}," * (31 * MIB // (len(item) + 1)) + "0]"
    with connect(daemon) as socket:
        assert exchange(socket, frame)["error"]["data"]["code"] == "too-large"


def test_a_list_without_end_is_refused(daemon):
    with connect(daemon) as socket:
        response = exchange(socket, request("msg.read", topic="t", senders=["ann"] * 300_000))
    assert response["error"]["data"]["code"] == "too-large"


def test_a_frame_past_32_mib_ends_only_its_own_connection(daemon):
    with connect(daemon) as bystander, connect(daemon) as socket:
        with suppress(ConnectionClosed):
            socket.send([" " * MIB] * 32 + [" "])
        with pytest.raises(ConnectionClosed):
            receive(socket)
        assert "result" in exchange(bystander, request("whoami"))


def test_the_frame_limit_counts_bytes(daemon):
    with connect(daemon) as socket:
        assert_too_large(exchange(socket, "語" * (11 * MIB)), 32 * MIB)


def test_our_client_refuses_an_oversize_call_before_it_sends_it(daemon):
    with pytest.raises(MootError, match=str(32 * MIB)):
        daemon.client().pub("t", "x" * 32 * MIB)


@pytest.mark.parametrize("text", ["a\0b", "a\ud800b"], ids=["NUL", "lone surrogate"])
def test_what_is_not_text_is_refused(daemon, text):
    with connect(daemon) as socket:
        assert "error" in exchange(socket, request("msg.pub", topic="not-text", body=text))
    assert not daemon.client().read("not-text").messages


@pytest.mark.parametrize("source", [("--file", "/dev/zero"), ()], ids=["file", "stdin"])
def test_a_command_refuses_a_body_without_end(daemon, source):
    with open("/dev/zero", "rb") as endless:
        command = capped(daemon, COMMAND_CAP, "msg", "pub", "-t", "t", *source, stdin=endless)
        assert str(BODY) in command.finish(code=1).error["error"]


def test_a_backlog_of_large_messages_comes_in_bounded_frames(daemon):
    operator = daemon.client()
    for _ in range(2):  # each takes 18 MiB as JSON
        operator.pub("large", "\x01" * 3 * MIB)
    with connect(daemon) as socket:
        exchange(socket, request("msg.subscribe", topic="large"))
        assert [len(receive(socket)["params"]["messages"]) for _ in range(2)] == [1, 1]
        answers = exchange(socket, [request("msg.read", topic="large")] * 2)
    assert len(answers[0]["result"]["messages"]) == 1
    assert_too_large(answers[1], 32 * MIB)


def test_ids_cannot_swell_a_response_past_the_frame_limit(daemon):
    with connect(daemon) as socket:
        answers = exchange(socket, [{"id": "x" * 32_700, "method": "m", "jsonrpc": "2.0"}] * 1024)
    assert all("error" in answer for answer in answers)


def test_no_session_can_make_the_list_of_sessions_too_large_to_read(daemon):
    ann = daemon.client(acting_as="ann")
    for name in ("one", "two"):
        with suppress(MootError):
            ann.new_session(name, cwd="x" * 17 * MIB)
    assert daemon.client().sessions().sessions


def test_a_client_that_subscribes_many_times_and_does_not_read_costs_little_memory(moot):
    operator = moot.client()
    operator.pub("large", "x" * BODY)
    process = psutil.Process(operator.status().pid)
    before = process.memory_info().rss
    with connect(moot) as socket:
        answers = exchange(socket, [request("msg.subscribe", topic="large")] * 100)
        assert all("result" in answer for answer in answers)
        receive(socket)
        operator.pub("other", "by now, every subscription has had its turn")
        assert process.memory_info().rss - before < 200 * MIB
