"""The two ends that a terminal runner joins: the person's terminal, and a program in a PTY."""

import fcntl
import os
import select
import subprocess
import sys
import termios
import time
import tty
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

_CHUNK = 1 << 16


class Device:
    """A pair of descriptors. Any thread may queue writes, so a stalled reader blocks nothing."""

    def __init__(self, input: int, output: int) -> None:
        self.input = input
        self.output = output
        self._queue: deque[bytes] = deque()

    @property
    def backlog(self) -> int:
        """The number of writes that wait."""
        return len(self._queue)

    def read(self) -> bytes:
        """Return the available input, or b"" if the other end has gone."""
        try:
            return os.read(self.input, _CHUNK)
        except OSError:
            return b""

    def write(self, data: bytes) -> None:
        self._queue.extend(data[at : at + _CHUNK] for at in range(0, len(data), _CHUNK))

    def drain(self, should_stop: Callable[[], bool]) -> None:
        while self._queue and not should_stop():
            select.select([], [self.output], [], 0.1)
            self.flush()

    def flush(self) -> None:
        """Write as much of the queue as can be written without blocking."""
        if not self._queue:
            return
        try:
            # The person's shell shares this flag, so it is set only for a moment.
            os.set_blocking(self.output, False)
            while self._queue:
                if rest := self._queue[0][os.write(self.output, self._queue[0]) :]:
                    self._queue[0] = rest
                else:
                    self._queue.popleft()
        except BlockingIOError:
            pass
        except OSError:
            self._queue.clear()  # nobody is left to read it
        finally:
            with suppress(OSError):  # macOS refuses it once the terminal is closed
                os.set_blocking(self.output, True)


class Console(Device):
    """The person's terminal."""

    def __init__(self) -> None:
        super().__init__(0, 1)
        self.mode = termios.tcgetattr(self.input)

    @property
    def size(self) -> tuple[int, int]:
        """The rows and columns, or 24 by 80 if the terminal does not say."""
        rows = columns = 0
        with suppress(termios.error):
            rows, columns = termios.tcgetwinsize(self.input)
        return rows or 24, columns or 80

    def make_raw(self) -> None:
        with suppress(termios.error):
            tty.setraw(self.input, termios.TCSANOW)  # the default would drop what was typed ahead

    @contextmanager
    def raw(self) -> Generator[None]:
        """Keep the terminal in raw mode during the block."""
        self.make_raw()
        try:
            yield
        finally:
            with suppress(termios.error):  # the terminal may have been closed
                termios.tcsetattr(self.input, termios.TCSANOW, self.mode)


class Program(Device):
    """The leader of a new session, in a PTY that starts out like the console."""

    def __init__(
        self,
        console: Console,
        command: Sequence[str],
        environment: Mapping[str, str],
        cwd: str,
        errors: IO[bytes] | None = None,
    ) -> None:
        master, self._slave = os.openpty()
        super().__init__(master, master)
        termios.tcsetattr(self._slave, termios.TCSANOW, console.mode)
        self.resize(console.size)
        try:
            self.process = subprocess.Popen(
                command,
                stdin=self._slave,
                stdout=self._slave,
                stderr=errors or self._slave,
                cwd=cwd,
                env=environment,
                start_new_session=True,
                preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            )
        except OSError:
            self.close()
            raise

    @property
    def has_unread_input(self) -> bool:
        waiting = bytes(4)
        with suppress(OSError):
            waiting = fcntl.ioctl(self._slave, termios.FIONREAD, waiting)
        return bool(self.backlog or int.from_bytes(waiting, sys.byteorder))

    def resize(self, size: tuple[int, int]) -> None:
        self.size = size
        with suppress(termios.error):
            termios.tcsetwinsize(self.output, size)

    def last_output(self, seconds: float = 0.5) -> Generator[bytes]:
        """Yield the output left after exit, for a limited time: an escaped child may write on."""
        deadline = time.monotonic() + seconds
        while select.select([self.input], [], [], 0)[0] and (data := self.read()):
            yield data
            if time.monotonic() > deadline:
                return

    def close(self) -> None:
        os.close(self._slave)
        os.close(self.input)
