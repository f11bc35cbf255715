"""A client that we did not write gets by on docs/protocol.md. Nothing here imports moot."""

import json

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect, unix_connect

from tests.support.waiting import TIMEOUT

from .pages import blocks, page

PAGE = page("protocol.md")
DIFFERENT_EACH_TIME = ("ids", "created_at", "id")


def dial(moot, transport, token):
    [handshake] = blocks(PAGE, "http")
    request, header = handshake.replace("TOKEN", token).splitlines()
    path, headers = request.split()[1], [header.split(": ")]
    status = moot("daemon", "status").json
    assert status["url"].endswith(path)
    if transport == "tcp":
        return connect(status["url"], additional_headers=headers, proxy=None)
    return unix_connect(status["socket"], f"ws://localhost{path}", additional_headers=headers)


def comparable(frame):
    def blank(record):
        varying = DIFFERENT_EACH_TIME if "seq" in record else ()
        return record | {key: type(record[key]) for key in varying if key in record}

    return json.loads(frame, object_hook=blank)


@pytest.mark.parametrize("transport", ["tcp", "unix"])
def test_the_websockets_package_publishes_subscribes_and_acks_as_the_page_shows(moot, transport):
    moot("daemon", "start")
    transcript = "\n".join(blocks(PAGE, "jsonrpc"))
    with dial(moot, transport, (moot.home / "operator.token").read_text().strip()) as socket:
        for line in filter(None, transcript.splitlines()):
            direction, frame = line.split(" ", 1)
            if direction == "-->":
                socket.send(frame)
            else:
                assert comparable(socket.recv(TIMEOUT)) == comparable(frame)

        moot("msg", "pub", "-t", "builds", "live")
        [message] = json.loads(socket.recv(TIMEOUT))["params"]["messages"]
        assert (message["seq"], message["body"]) == (2, "live")
    assert moot("msg", "sub", "-t", "builds").bodies == ["live"]


def test_a_wrong_token_is_refused_as_the_page_says(moot):
    moot("daemon", "start")
    with pytest.raises(InvalidStatus) as refusal, dial(moot, "tcp", "wrong"):
        pass
    assert refusal.value.response.status_code == 401
    assert json.loads(refusal.value.response.body).keys() == {"error", "code"}
