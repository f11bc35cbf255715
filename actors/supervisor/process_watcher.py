"""Watches the processes of hand-started agents. The kernel tells it when one exits."""

import ctypes
import os
import select
import sys
from collections.abc import Callable, Generator
from contextlib import closing, contextmanager

import trio
from attrs import Factory, define

from ..base.processes import is_alive

_WATCH_RETRY_SECONDS = 1
_SYS_PIDFD_OPEN = 434


@define
class _Watch:
    pid: int
    born: float
    scope: trio.CancelScope = Factory(trio.CancelScope)
    has_died: bool = False


@define
class ProcessWatcher:
    """A watcher of sessions' processes, which calls `on_death` when one exits."""

    _nursery: trio.Nursery
    _on_death: Callable[[str], None]
    _watches: dict[str, _Watch] = Factory(dict[str, _Watch])
    _one_by_one: trio.Lock = Factory(trio.Lock)

    def watch(self, session_id: str, pid: int, born: float) -> None:
        """Watch this process for the session, in place of any other. With pid 0, watch none."""
        if old := self._watches.get(session_id):
            if (old.pid, old.born) == (pid, born):
                return
            self._watches.pop(session_id).scope.cancel()
        if pid:
            self._watches[session_id] = watch = _Watch(pid, born)
            self._nursery.start_soon(self._report_death, session_id, watch)

    def has_died(self, session_id: str, pid: int, born: float) -> bool:
        watch = self._watches.get(session_id)
        return bool(watch and watch.has_died and (watch.pid, watch.born) == (pid, born))

    async def _report_death(self, session_id: str, watch: _Watch) -> None:
        with watch.scope:
            await wait_for_exit(watch.pid, watch.born)
            watch.has_died = True
            async with self._one_by_one:  # or many deaths at once would block the loop
                self._on_death(session_id)


async def wait_for_exit(pid: int, born: float) -> None:
    while is_alive(pid, born):
        try:
            with _readable_at_exit(pid) as descriptor:
                if is_alive(pid, born):  # or else the descriptor may be for a later process
                    await trio.lowlevel.wait_readable(descriptor)
                return
        except OSError:  # it has just gone, descriptors are short, or the kernel cannot watch it
            await trio.sleep(_WATCH_RETRY_SECONDS)


@contextmanager
def _readable_at_exit(pid: int) -> Generator[int]:
    """Yield a descriptor that becomes readable when the process exits."""
    if sys.platform == "linux":
        # Some builds of Python, such as conda-forge's, lack `os.pidfd_open`.
        arguments = map(ctypes.c_long, (_SYS_PIDFD_OPEN, pid, 0))
        if (descriptor := ctypes.CDLL(None, use_errno=True).syscall(*arguments)) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        try:
            yield descriptor
        finally:
            os.close(descriptor)
    else:
        with closing(select.kqueue()) as queue:
            exit = select.kevent(pid, select.KQ_FILTER_PROC, fflags=select.KQ_NOTE_EXIT)
            queue.control([exit], 0)
            yield queue.fileno()
