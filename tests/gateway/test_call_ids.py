"""A call's id comes back exactly as it was sent."""

import json

import pytest

from moot.gateway.protocol.rpc import read_frame
from tests.properties.raw import connect, exchange, receive, request


@pytest.mark.parametrize("id", [2**64 + 1, -(2**63) - 1, 10**200 + 1, 1.5])
def test_a_number_is_echoed_digit_for_digit(id):
    call = request("whoami", id)
    for frame in (call, [request("whoami"), call], call | {"params": {"x": [0] * 600_000}}):
        if isinstance(id, int) or frame is call:
            assert read_frame(json.dumps(frame))[0][-1].id == str(id).encode()


@pytest.mark.parametrize("digits", [257, 5000])
def test_an_id_with_too_many_digits_is_refused(digits):
    [call], _ = read_frame(f'{{"jsonrpc": "2.0", "method": "whoami", "id": {"9" * digits}}}')
    assert (call.id, call.error.code) == (b"null", "too-large")


def test_a_cancel_tells_two_large_ids_apart(moot):
    moot("daemon", "start")
    first, second = 2**64 + 1, 2**64 + 2
    with connect(moot) as peer:
        for id in (first, second):
            peer.send(json.dumps(request("msg.wait", id, topics=["t"])))
        cancel = {"jsonrpc": "2.0", "method": "call.cancel", "params": {"id": second}}
        answer = exchange(peer, cancel)
        assert (answer["id"], answer["error"]["data"]["code"]) == (second, "cancelled")
        moot("msg", "pub", "-t", "t", "Hello")
        answer = receive(peer)
        assert (answer["id"], answer["result"]["status"]) == (first, "arrived")
