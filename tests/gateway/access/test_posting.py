"""`POST /v1` and `/healthz`, and what is refused there."""

import json
import socket
from contextlib import ExitStack

import pytest

from moot.actors.api.tokens import LINES_AT_ONCE
from moot.actors.base.limits import BODY_BYTES, FRAME_BYTES
from tests.support.waiting import eventually

from .wire import call, code_of, response_on


def bodies(daemon, topic):
    return [message.body for message in daemon.operator.read(topic).messages]


def test_a_flood_of_bad_tokens_is_refused_and_hardly_logged(daemon):
    with ExitStack() as stack:
        flood = [
            stack.enter_context(daemon.posting(f"moot_wrong{n}", length=9)) for n in range(200)
        ]
        assert daemon.status_for(daemon.token) == 200
        assert {response_on(connection).status for connection in flood} == {401}
    assert daemon.log.count("Refused a token from 127.0.0.1") == LINES_AT_ONCE
    assert daemon.log.count("WARNING") == LINES_AT_ONCE + 1
    assert "moot_wrong" not in daemon.log
    assert daemon.operator.metrics().refused_tokens == 200


def test_a_batch_takes_effect_in_order_and_has_each_ones_answer(daemon):
    publish = call("msg.pub", topic="batch", body="é")
    quietly = {key: value for key, value in publish.items() if key != "id"}
    batch = [
        publish,
        quietly,
        call("msg.read", topic="batch"),
        call("msg.subscribe", topic="batch"),
    ]
    first, read, subscribed = daemon.post(daemon.token, batch)
    assert first["result"]["seq"] == 1
    assert [message["body"] for message in read["result"]["messages"]] == ["é", "é"]
    assert code_of(subscribed) == "invalid-request"
    assert daemon.ask("POST", "/v1", daemon.token, json.dumps(quietly)).status == 204
    assert len(bodies(daemon, "batch")) == 3


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", "parse-error"),
        (b"\xff", "parse-error"),
        (b"[]", "invalid-request"),
        (b"\xef\xbb\xbf" + json.dumps(call("whoami"), indent=2).encode() + b"\r\n", None),
    ],
)
def test_a_body_as_people_save_it_is_taken_and_junk_is_named(daemon, body, code):
    assert code_of(json.loads(daemon.ask("POST", "/v1", daemon.token, body).body)) == code


def test_a_long_body_may_come_in_chunks_or_after_a_100_continue(daemon):
    frame = json.dumps(call("msg.pub", topic="long", body="x" * BODY_BYTES)).encode()
    assert daemon.ask("POST", "/v1", daemon.token, iter([frame[:9], frame[9:]])).status == 200
    expecting = "Expect: 100-continue\r\n"
    with daemon.posting(daemon.token, length=len(frame), headers=expecting) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(frame)
        assert json.loads(response_on(connection).body)["result"]["seq"] == 2


def test_a_foreign_page_is_refused_even_with_a_token(daemon):
    frame, own = (
        json.dumps(call("msg.pub", topic="page", body="x")),
        f"localhost:{daemon.address[1]}",
    )
    for origin in ("https://elsewhere.example", "null"):
        assert daemon.ask("POST", "/v1", daemon.token, frame, Origin=origin).status == 403
        assert daemon.ask("OPTIONS", "/v1", Origin=origin).status == 403
        assert daemon.ask("GET", "/metrics", daemon.token, Origin=origin).status == 403
    browser = daemon.browser_token()
    assert daemon.ask("POST", "/v1", browser, frame, Host="rebound.example").status == 403
    assert bodies(daemon, "page") == []
    assert daemon.ask("POST", "/v1", browser, frame, Origin=f"http://{own}").status == 200


def test_an_oversize_body_is_refused_before_it_is_sent_or_as_it_passes_the_limit(daemon):
    with daemon.posting(daemon.token, length=FRAME_BYTES + 1) as connection:
        assert response_on(connection).status == 413
    chunks = iter([b" " * (FRAME_BYTES // 4)] * 4 + [b" "])
    assert daemon.ask("POST", "/v1", daemon.token, chunks).status == 413


def test_slow_bodies_hold_up_nobody_and_half_a_call_does_nothing(daemon):
    frame = call("msg.pub", topic="half", body="x")
    with ExitStack() as stack:
        slow = [stack.enter_context(daemon.posting(daemon.token, frame, 999)) for _ in range(50)]
        assert daemon.status_for(daemon.token) == 200
        slow[0].shutdown(socket.SHUT_WR)
        assert response_on(slow[0]).status == 400
    assert bodies(daemon, "half") == []


def test_a_wait_is_answered_and_one_whose_client_hangs_up_marks_and_takes_nothing(daemon):
    operator, token = daemon.operator, daemon.operator.new_session("curl").token
    operator.create_queue("jobs")
    with daemon.posting(token, [call("queue.take", name="jobs", wait=True), call("page.arm")]):
        eventually(lambda: operator.session("curl").listening)
    eventually(lambda: not operator.session("curl").listening)
    operator.add_tasks("jobs", "one")

    with daemon.posting(token, call("page.arm")) as connection:
        eventually(lambda: operator.session("curl").listening)
        operator.send("curl", "hello")
        page = json.loads(response_on(connection).body)["result"]
    assert "hello" in page["text"]
    assert operator.queue("jobs").queue.waiting == operator.session("curl").unread == 1
    daemon.post(token, call("page.ack", receipt=page["receipt"]))
    assert operator.session("curl").unread == 0


def test_a_client_that_closes_its_side_first_still_gets_its_answer(daemon):
    with daemon.posting(daemon.token, call("msg.pub", topic="netcat", body="x")) as connection:
        connection.shutdown(socket.SHUT_WR)
        assert json.loads(response_on(connection).body)["result"]["seq"] == 1


def test_healthz_needs_no_token_and_tells_nothing(daemon):
    health = daemon.ask("GET", "/healthz", Host="balancer.internal")
    assert (health.status, health.body) == (200, b"ok\n")
    assert "crashed" not in daemon.log


def test_a_restart_ends_a_wait_with_an_error_that_says_so(daemon):
    token = daemon.operator.new_session("patient").token
    with daemon.posting(token, call("page.arm")) as connection:
        eventually(lambda: daemon.operator.session("patient").listening)
        daemon.shell("daemon", "restart")
        assert code_of(json.loads(response_on(connection).body)) == "unreachable"
