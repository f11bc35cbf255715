"""A run's folder: all that its host and the daemon share, so that either may outlive the other.

The host holds `lock` for as long as the run lasts. The daemon asks something of it by making a
file and writing to the `bell`.
"""

import fcntl
import json
import os
from contextlib import suppress
from typing import Any, Literal

from ...actors.home import write_atomically

Json = dict[str, Any]
Record = Literal["plan", "group", "exit"]
Signal = Literal["stop", "hint", "interrupt"]


class RunFolder:
    def __init__(self, path: str) -> None:
        self.path = path
        self.prompt = self.file("prompt")

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    def take_lock(self) -> int:
        """Blocks until nobody else holds the lock, and returns the descriptor that holds it."""
        os.makedirs(self.path, exist_ok=True)
        lock = os.open(self.file("lock"), os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX)
        return lock

    def write(self, record: Record, content: Json) -> None:
        write_atomically(self.file(record), json.dumps(content))

    def read(self, record: Record) -> Json | None:
        try:
            with open(self.file(record), "rb") as file:
                return json.load(file)
        except FileNotFoundError:
            return None

    def open_bell(self) -> int:
        """Open it before looking for signals, and none can be missed."""
        with suppress(FileExistsError):
            os.mkfifo(self.file("bell"), 0o600)
        return os.open(self.file("bell"), os.O_RDWR | os.O_NONBLOCK)

    def ring(self, signal: Signal) -> None:
        os.makedirs(self.path, exist_ok=True)
        open(self.file(signal), "w").close()
        with suppress(OSError):  # nobody listens yet, or the bell is already ringing
            bell = os.open(self.file("bell"), os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(bell, b".")
            finally:
                os.close(bell)

    def take_signal(self, signal: Signal) -> bool:
        try:
            os.remove(self.file(signal))
        except FileNotFoundError:
            return False
        return True
