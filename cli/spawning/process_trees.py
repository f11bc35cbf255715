"""Finds and ends every process that a command has started, however it has detached itself.

Theory of operation. The command, the *leader*, starts in a new process session, with a marker in
`MOOT_RUN`. No one sign finds all its processes, so a process belongs to its tree if:

- it has the marker, which outlasts the runner, but which `env -i` drops;
- its parent is the runner, which on Linux adopts the tree's orphans;
- its parent belongs to the tree, or the leader of its process session does.

A process that was started with another value in `MOOT_RUN` is spared, with its descendants. That is
how a daemon outlives the run whose command started it, and how runs stay apart. A process cannot
join an existing process session, so sessions that are older than the leader are never examined.
"""

import ctypes
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, cached_property

import psutil

from ...actors.base.processes import is_alive, process_start_stamp
from .folder import Json
from .variable_rules import RUN_VARIABLE

Pause = Callable[[float], object]

_PR_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.01
_DYING_SECONDS = 5  # A process that is stuck in the kernel outlasts even SIGKILL.
_EXEC_SECONDS = 0.2
_MOST_LISTINGS = 5
_STAMP_TOLERANCE_SECONDS = 1


class _Entry:
    """What a scan has read about one process."""

    def __init__(self, pid: int, session: int) -> None:
        self.process, self.session = psutil.Process(pid), session
        self.variables = _variables_of(self.process)

    @cached_property
    def parent(self) -> int:
        with suppress(psutil.Error):
            return self.process.ppid()
        return 0


def adopt_orphans() -> None:
    """On Linux, become the parent of each descendant whose own parent exits."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def reap_orphans(leader: int) -> bool:
    """Reap the adopted processes that have exited, and return whether any descendant may be left.

    The leader's exit status is left for the code that started it.
    """
    if sys.platform == "linux":
        try:
            flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
            while (exited := os.waitid(os.P_ALL, 0, flags)) and exited.si_pid != leader:
                with suppress(ChildProcessError):  # Another thread has reaped it.
                    os.waitpid(exited.si_pid, 0)
        except ChildProcessError:
            return False
    return True


class ProcessTree:
    """The processes of one command, whose `variable` is set to `marker`.

    `group` is the leader's `group_record`, if it is known. Its parent passes `is_parent`, and
    also `is_runner` if it has called `adopt_orphans` and has started nothing else. A process that
    `spares` accepts is not ended.
    """

    def __init__(
        self,
        marker: str,
        group: Json | None = None,
        *,
        variable: str = RUN_VARIABLE,
        spares: Callable[[psutil.Process], bool] = lambda _process: False,
        is_parent: bool = False,
        is_runner: bool = False,
    ) -> None:
        self._marker, self._variable, self._is_runner = marker, variable, is_runner
        self._spares = spares
        self._leader: int = group["group"] if group else 0
        self._born: float = group["born"] if group else 0
        # Once the leader's process session is empty, its id may be given to a stranger's.
        self._owns_session = bool(group and is_alive(self._leader, self._born)) or is_parent
        self._known: set[psutil.Process] = set()
        self._residents: set[psutil.Process] = set()
        self._out_of_reach: set[psutil.Process] = set()

    def end(self, grace: float, pause: Pause = time.sleep) -> None:
        """Send every process SIGTERM, and SIGKILL after `grace`. Return when all have gone.

        The `pause` of the leader's parent has to reap the leader.
        """
        self._end(self._find, grace, pause)

    def note_residents(self) -> None:
        """Remember the present processes as the long-lived ones, such as an agent's servers."""
        self._residents = {entry.process for entry in self._find()}

    def end_detached(self, grace: float) -> None:
        """Like `end`, but keep the residents, and their descendants that have not detached."""
        self._end(self._find_detached, grace, time.sleep)

    def _end(self, find: Callable[[], list[_Entry]], grace: float, pause: Pause) -> None:
        """End what `find` returns, over and over, since a dying process may start another."""
        kill_at = time.monotonic() + grace
        while left := {entry.process for entry in find()} - self._out_of_reach:
            if time.monotonic() < kill_at:
                self._signal(left, signal.SIGTERM, signal.SIGCONT)
                _wait_for_exits(left - self._out_of_reach, kill_at, pause)
            else:
                self._signal(left, signal.SIGKILL)
                deadline = time.monotonic() + _DYING_SECONDS
                self._out_of_reach |= _wait_for_exits(left - self._out_of_reach, deadline, pause)
                if time.monotonic() > kill_at + _DYING_SECONDS:
                    return

    def _signal(self, processes: Iterable[psutil.Process], *numbers: int) -> None:
        """Signal each process unless its id has been reused, which psutil checks.

        Older processes go first, so that a script does not go on when its command dies.
        """
        for process in sorted(processes, key=lambda p: (process_start_stamp(p.pid), p.pid)):
            try:
                for number in numbers:
                    process.send_signal(number)
            except psutil.AccessDenied:  # It runs as another user, as under `sudo`.
                self._out_of_reach.add(process)
            except psutil.NoSuchProcess:
                pass

    def _find(self) -> list[_Entry]:
        """Return the live processes of the tree, and remember them in case their parents exit."""
        if self._is_runner and not reap_orphans(self._leader):
            return []
        entries = _scan(self._born - _STAMP_TOLERANCE_SECONDS)
        if not (self._leader or self._known or any(map(self._is_marked, entries))):
            return []
        # A marked process is never spared: its runner, or that runner's daemon, may be.
        unmarked = [entry for entry in entries if not self._is_marked(entry)]
        spared = _with_descendants(filter(self._has_left, unmarked), unmarked)
        entries = [entry for entry in entries if entry.process.pid not in spared]
        roots = [entry for entry in entries if self._is_root(entry)]
        is_id_reused = process_start_stamp(self._leader) > self._born + _STAMP_TOLERANCE_SECONDS
        if not is_id_reused and (
            self._owns_session or any(entry.session == self._leader for entry in roots)
        ):
            roots += [entry for entry in entries if entry.session == self._leader]
        found = _with_descendants(roots, entries, lambda entry: (entry.parent, entry.session))
        live = [entry for entry in found.values() if _is_running(entry.process)]
        self._known = {entry.process for entry in live}
        return [entry for entry in live if not self._spares(entry.process)]

    def _find_detached(self) -> list[_Entry]:
        """Return the processes that no resident is an ancestor of within one process session."""
        entries = self._find()
        sessions = {entry.process.pid: entry.session for entry in entries}
        attached = [entry for entry in entries if sessions.get(entry.parent) == entry.session]
        kept = _with_descendants((e for e in entries if e.process in self._residents), attached)
        return [entry for entry in entries if entry.process.pid not in kept]

    def _is_root(self, entry: _Entry) -> bool:
        """Return whether a process belongs to the tree, whatever its relatives are."""
        is_child = self._is_runner and entry.parent == os.getpid()
        return is_child or self._is_marked(entry) or entry.process in self._known

    def _is_marked(self, entry: _Entry) -> bool:
        """Return whether a process is the leader, or has the marker and has not opted out."""
        if entry.process.pid == self._leader and is_alive(self._leader, self._born):
            return True
        has_marker = entry.variables.get(self._variable) == self._marker
        return has_marker and entry.variables.get(RUN_VARIABLE) != ""

    def _has_left(self, entry: _Entry) -> bool:
        """Return whether an unmarked process has another marker, or has opted out."""
        return self._variable in entry.variables or entry.variables.get(RUN_VARIABLE) == ""


def _scan(since: float) -> list[_Entry]:
    """Read the live processes of every process session that is not older than `since`."""

    @cache
    def is_recent(session: int) -> bool:
        return session not in (0, os.getsid(0)) and not 0 < process_start_stamp(session) < since

    entries: list[_Entry] = []
    seen: set[int] = set()
    # A process may fork and exit before it is read. Its child is then in the next listing.
    for _ in range(_MOST_LISTINGS):
        if not (new := set(psutil.pids()) - seen):
            break
        seen |= new
        for pid in sorted(new):
            try:
                if is_recent(session := os.getsid(pid)):
                    entries.append(_Entry(pid, session))
            except (psutil.Error, OSError):
                continue
    return entries


def _variables_of(process: psutil.Process) -> Mapping[str, str]:
    """Return the variables that a process was started with, or none if they cannot be read."""
    deadline = time.monotonic() + _EXEC_SECONDS
    with suppress(psutil.AccessDenied):
        if variables := process.environ():
            return variables
        # In the middle of an `exec`, both the variables and the command line read as empty.
        while not process.cmdline() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS / 10)
        return process.environ()
    return {}


def _with_descendants(
    roots: Iterable[_Entry],
    entries: Iterable[_Entry],
    ancestors_of: Callable[[_Entry], Iterable[int]] = lambda entry: (entry.parent,),
) -> dict[int, _Entry]:
    """Return the roots and their descendants among `entries`, by process id."""
    children = defaultdict[int, list[_Entry]](list)
    for entry in entries:
        for ancestor in ancestors_of(entry):
            children[ancestor].append(entry)
    found, waiting = dict[int, _Entry](), list(roots)
    while waiting:
        entry = waiting.pop()
        found[entry.process.pid] = entry
        waiting += children.pop(entry.process.pid, [])
    return found


def _wait_for_exits(
    processes: set[psutil.Process], deadline: float, pause: Pause
) -> set[psutil.Process]:
    """Wait until the processes have exited or `deadline` has come, and return those left."""
    while processes and time.monotonic() < deadline:
        pause(_POLL_SECONDS)
        processes = set(filter(_is_running, processes))
    return processes


def _is_running(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
