"""The socket through which the daemon hands a run to the host that keeps its agent warm.

The run's lock goes with it, so the run is over when that host lets go of it or dies.
"""

import fcntl
import os
import socket
from collections.abc import Generator
from contextlib import closing, contextmanager, suppress
from hashlib import blake2s
from typing import Any

import trio

from ....actors.base.home import Home
from ....gateway.client.blocking import BlockingClient
from ....gateway.client.endpoint import Endpoint, Json
from ...runs.folder import RunFolder

TAKEN = b"taken"


class ControlSocket:
    def __init__(self, home: Home, session_id: str) -> None:
        # An id may come from outside, so it is not used as a file name as it stands.
        name = blake2s(session_id.encode(), digest_size=8).hexdigest()
        self._folder = home.file("warm", name)
        self._socket = Home(self._folder).socket

    @contextmanager
    def keeping(self) -> Generator[socket.socket]:
        """Waits until any earlier host has gone, so that no two agents share a conversation."""
        while True:
            os.makedirs(self._folder, exist_ok=True)
            with suppress(FileNotFoundError):  # a host that leaves takes the folder with it
                lock = os.open(self._folder, os.O_RDONLY)
                fcntl.flock(lock, fcntl.LOCK_EX)
                if os.path.samestat(os.fstat(lock), os.stat(self._folder)):
                    break
        with suppress(FileNotFoundError):
            os.remove(self._socket)
        try:
            with socket.create_server(self._socket, family=socket.AF_UNIX) as door:
                yield door
        finally:
            with suppress(OSError):
                os.remove(self._socket)
                os.rmdir(self._folder)

    def hand_over(self, run: RunFolder, lock: int) -> bool:
        """False if no host is there, or it is on its way out."""
        with suppress(OSError), socket.socket(socket.AF_UNIX) as door:
            door.connect(self._socket)
            socket.send_fds(door, [os.fsencode(run.path)], [lock])
            return door.recv(len(TAKEN)) == TAKEN
        return False


async def call_daemon(home: Home, method: str, params: Json, reconnect_timeout: float) -> Any:
    """Waits `reconnect_timeout` seconds for a daemon that is away.

    It uses the blocking client, since the Trio one imports the whole runtime and so slows a start.
    """
    endpoint = Endpoint(home, os.environ.get("MOOT_URL", ""), os.environ["MOOT_TOKEN"])
    with closing(BlockingClient(endpoint, reconnect_timeout)) as client:
        return await trio.to_thread.run_sync(client.call, method, params, abandon_on_cancel=True)
