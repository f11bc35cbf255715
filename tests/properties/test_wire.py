"""Whatever a client sends, the real daemon answers as JSON-RPC 2.0 says, and goes on."""

import json
from collections.abc import Sequence
from types import UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moot.actors.api.methods import TABLE
from moot.actors.api.methods.base import Wait
from moot.actors.api.methods.tasks import TakeTask

from .hostile import texts
from .raw import connect, exchange, receive, request

# These would end the daemon or our token, or reach programs that are not part of the test.
DANGEROUS = {"daemon.stop", "run.open", "token.rotate"}
DANGEROUS_PARAMS = {"command", "agent", "pid"}

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
values = st.recursive(
    scalars, lambda v: st.lists(v, max_size=3) | st.dictionaries(st.text(), v, max_size=3)
)
ids = st.integers(-(2**63), 2**63 - 1) | texts.map(lambda text: text[:30])
KNOWN = st.sampled_from(["ann", "bob", "hall", "plans", "inbox:", "room:hall", "operator", ""])
BY_TYPE = {
    str: KNOWN | KNOWN | texts | st.sampled_from(["\0", "\ud800", "*", '"', "msg_" + "7" * 16]),
    int: st.sampled_from([0, 1, 2, 2**31, 2**62 - 1, 2**63, -1]),
    float: st.sampled_from([0, 0.5, 1e18, 1e308]),
    bool: st.booleans(),
    type(None): st.none(),
}


def fitting(kind):
    """Values of the right type, so that they get past the converter and into the method."""
    origin, args = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return fitting(args[0])
    if origin is Literal:
        return st.sampled_from(args)
    if origin in (Union, UnionType):
        return st.one_of(*map(fitting, args))
    if origin in (Sequence, tuple):
        return st.lists(fitting(args[0]), max_size=3)
    if origin is dict:
        return st.dictionaries(*map(fitting, args), max_size=2)
    if attrs.has(kind):
        fields = [f for f in attrs.fields(kind) if f.name not in DANGEROUS_PARAMS]
        return st.fixed_dictionaries(
            {f.name: fitting(f.type) for f in fields if f.default is attrs.NOTHING},
            optional={f.name: fitting(f.type) for f in fields if f.default is not attrs.NOTHING},
        )
    return BY_TYPE[kind]


@pytest.fixture(scope="module")
def daemon(shared):
    operator = shared.client()
    operator.new_session("ann")
    operator.new_session("bob", parent="ann")
    operator.create_room("hall")
    operator.pub("plans", "hello")
    yield shared
    assert "Traceback" not in (shared.home / "daemon.log").read_text()


@pytest.fixture
def socket(daemon):
    with connect(daemon) as socket:
        yield socket


def assert_well_formed(response):
    assert response.keys() in ({"jsonrpc", "id", "result"}, {"jsonrpc", "id", "error"})
    assert response["jsonrpc"] == "2.0"
    if error := response.get("error"):
        assert -32768 <= error["code"] <= -32000
        assert error["message"]
        assert error["data"]["code"] != "internal", error


def assert_nothing_else_comes(socket):
    assert exchange(socket, request("whoami", "last"))["id"] == "last"


@given(frame=st.text() | st.binary() | values.map(json.dumps) | st.just("[" * 100_000))
def test_junk_gets_an_error_and_the_connection_lives(socket, frame):
    answer = exchange(socket, frame)
    for response in answer if isinstance(answer, list) else [answer]:
        assert_well_formed(response)
        assert response["error"]["code"] in (-32700, -32600)
    assert_nothing_else_comes(socket)


calls = st.fixed_dictionaries(
    {
        "jsonrpc": st.just("2.0"),
        "method": st.sampled_from(["whoami", "msg.pub", "msg.read", "call.cancel", "nonesuch"]),
    },
    optional={"id": ids, "params": st.sampled_from([{"topic": "t", "body": "b"}, [], 7, None])},
)


@given(batch=st.lists(calls | st.integers(0, 9), min_size=1))
def test_a_batch_gets_one_response_for_each_call_and_none_for_a_notification(socket, batch):
    due = [
        c["id"] if isinstance(c, dict) else None for c in batch if isinstance(c, int) or "id" in c
    ]
    socket.send(json.dumps(batch))
    responses = receive(socket) if due else []
    assert [response["id"] for response in responses] == due
    for response in responses:
        assert_well_formed(response)
    assert_nothing_else_comes(socket)


@given(body=texts, thread_id=texts.map(lambda text: text[:200]))
def test_json_returns_any_text_unchanged(socket, body, thread_id):
    sent = exchange(socket, request("msg.pub", topic="t", body=body, thread_id=thread_id))
    read = exchange(socket, request("msg.read", topic="t", after=sent["result"]["seq"] - 1))
    assert [(m["body"], m["thread_id"]) for m in read["result"]["messages"]] == [(body, thread_id)]


@pytest.mark.parametrize("method", sorted(TABLE.keys() - DANGEROUS))
def test_no_parameters_crash_a_method(daemon, method):
    kind = TABLE[method]
    names = st.sampled_from(sorted({*attrs.fields_dict(kind), "extra"} - DANGEROUS_PARAMS))
    spoilers = st.just({}) | st.dictionaries(names, scalars, max_size=1)

    @settings(max_examples=12)
    @given(params=fitting(kind), spoiler=spoilers)
    def call(params, spoiler):
        params |= spoiler | ({"timeout": 0} if issubclass(kind, Wait | TakeTask) else {})
        for socket in (operator, session):
            socket.send(json.dumps(request(method) | {"params": params}))
        for socket in (operator, session):
            while "id" not in (response := receive(socket)):
                assert response["method"] == "msg.batch"
            assert_well_formed(response)

    caller = daemon.client().new_session(method).name
    with connect(daemon) as operator, connect(daemon, f"?as={caller}") as session:
        call()
