"""Asks the system not to idle into sleep."""

import os
import signal
import sys
from contextlib import suppress
from subprocess import DEVNULL, PIPE

import trio
from attrs import define

# The request lasts as long as `cat`, which reads a pipe from this process and so dies with it.
_ON_MACOS = ("caffeinate", "-i", "cat")
_ON_LINUX = ("systemd-inhibit", "--what=idle", "--who=moot", "--why=Agents have work to do", "cat")


@define
class KeepAwake:
    """A request to stay awake that can be switched on and off. It ends with its nursery."""

    _nursery: trio.Nursery
    _request: trio.CancelScope | None = None

    def set(self, wanted: bool) -> None:
        if wanted and not self._request:
            self._request = trio.CancelScope()
            self._nursery.start_soon(_request_until_cancelled, self._request)
        elif self._request and not wanted:
            self._request.cancel()
            self._request = None


async def _request_until_cancelled(scope: trio.CancelScope) -> None:
    """Run the system's program until `scope` is cancelled. Ignore a missing or refusing one."""
    command = _ON_MACOS if sys.platform == "darwin" else _ON_LINUX
    with scope, suppress(OSError, RuntimeError):  # a shortage of threads raises the latter
        process = await trio.lowlevel.open_process(
            command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
        )
        assert process.stdin
        async with process.stdin:
            try:
                await process.wait()
            finally:
                if process.returncode is None:
                    with suppress(OSError):
                        os.killpg(process.pid, signal.SIGKILL)
                    with trio.CancelScope(shield=True):
                        await process.wait()
