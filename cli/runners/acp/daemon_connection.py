"""An ACP runner's connections with the daemon: its control socket, and its own calls."""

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
from ...spawning.folder import RunFolder

TAKEN = b"taken"


class ControlSocket:
    """The socket on which a session's warm runner is handed each later run, with the run's lock."""

    def __init__(self, home: Home, session_id: str) -> None:
        # An id may come from outside, so it is not used as a file name as it stands.
        name = blake2s(session_id.encode(), digest_size=8).hexdigest()
        self._folder = home.file("warm", name)
        self._socket = Home(self._folder).socket

    @contextmanager
    def listening(self) -> Generator[socket.socket]:
        """Yield the listener once any earlier runner has gone, so no two share a conversation."""
        while True:
            os.makedirs(self._folder, exist_ok=True)
            with suppress(FileNotFoundError):  # an exiting runner removes the folder
                lock = os.open(self._folder, os.O_RDONLY)
                fcntl.flock(lock, fcntl.LOCK_EX)
                if os.path.samestat(os.fstat(lock), os.stat(self._folder)):
                    break
        with suppress(FileNotFoundError):
            os.remove(self._socket)
        try:
            with socket.create_server(self._socket, family=socket.AF_UNIX) as listener:
                yield listener
        finally:
            with suppress(OSError):
                os.remove(self._socket)
                os.rmdir(self._folder)

    def hand_over(self, run: RunFolder, lock: int) -> bool:
        """Pass a run to the warm runner. Return False if there is none, or it is exiting."""
        with suppress(OSError), socket.socket(socket.AF_UNIX) as runner:
            runner.connect(self._socket)
            socket.send_fds(runner, [os.fsencode(run.path)], [lock])
            return runner.recv(len(TAKEN)) == TAKEN
        return False


async def call_daemon(home: Home, method: str, params: Json, reconnect_timeout: float) -> Any:
    """Call a method as the session, waiting `reconnect_timeout` seconds for an absent daemon.

    It uses the blocking client, since the Trio one imports the whole runtime and so slows a start.
    """
    endpoint = Endpoint(home, os.environ.get("MOOT_URL", ""), os.environ["MOOT_TOKEN"])
    with closing(BlockingClient(endpoint, reconnect_timeout)) as client:
        return await trio.to_thread.run_sync(client.call, method, params, abandon_on_cancel=True)
