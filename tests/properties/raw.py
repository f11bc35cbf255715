"""The wire with none of our client's checks in the way."""

import json

from websockets.sync.client import unix_connect

from moot.actors.base.home import Home
from tests.support.waiting import TIMEOUT


def connect(shell, query=""):
    token = (shell.home / "operator.token").read_text().strip()
    return unix_connect(
        Home(shell.home).socket,
        f"ws://localhost/v1{query}",
        additional_headers={"Authorization": f"Bearer {token}"},
        max_size=32 << 20,  # so every test also checks that no outbound frame is larger
        max_queue=1,
        open_timeout=TIMEOUT,
        close_timeout=0,
        ping_interval=None,
    )


def request(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def receive(socket):
    return json.loads(socket.recv(TIMEOUT))


def exchange(socket, frame):
    socket.send(frame if isinstance(frame, str | bytes) else json.dumps(frame))
    return receive(socket)
