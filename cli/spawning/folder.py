"""A run's folder: all that its runner and the daemon share, so that either may outlive the other.

The runner holds `lock` for as long as the run lasts. To signal the runner, the daemon makes a file
named after the signal, and writes to `bell`, a named pipe on which the runner waits.

People delete `runs/` to tidy up, and a run that lost its files would be started a second time. So
its lock, bell and records each have a "spare": a hard link under `run-spares/`.
"""

import errno
import fcntl
import json
import os
import shutil
import time
from contextlib import suppress
from typing import Literal

from ...actors.adapters.base.permissions import Grant
from ...actors.base.home import Home, sync, write_atomically
from ...gateway.client.endpoint import Json as Json
from .spec import RunSpec, TmuxServer

Record = Literal["plan", "group", "exit"]
Signal = Literal["stop", "hint", "interrupt"]

_RUNS, _SPARES = "runs", "run-spares"
_TRANSIENT_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.ENFILE, errno.ENOMEM, errno.ENOENT)


class RunFolder:
    """The files through which one run's runner and the daemon communicate."""

    def __init__(self, path: str) -> None:
        runs, run_id = os.path.split(path)
        self.path = path
        self.prompt = os.path.join(path, "prompt")
        self._home = os.path.dirname(runs)
        self._spares = os.path.join(self._home, _SPARES, run_id)

    @classmethod
    def of(cls, home: Home, run_id: str) -> "RunFolder":
        return cls(home.file(_RUNS, run_id))

    @classmethod
    def all(cls, home: Home) -> list["RunFolder"]:
        """Return the folder of every run in the home, even if only its spares are left."""
        run_ids: set[str] = set()
        for parent in (_RUNS, _SPARES):
            with suppress(FileNotFoundError):
                run_ids.update(os.listdir(home.file(parent)))
        return [cls.of(home, run_id) for run_id in sorted(run_ids)]

    @property
    def socket(self) -> str:
        """The socket of the run's tmux server. It is among the spares, unless that is too long."""
        return Home(self._spares).socket

    @property
    def pager_socket(self) -> str:
        return f"{self.socket}.p"

    @property
    def has_begun(self) -> bool:
        """Whether its command may have run."""
        return os.path.exists(self.file("begun"))

    def file(self, name: str) -> str:
        """Return the path of one of the run's files, or of its spare if only that is left."""
        own, spare = os.path.join(self.path, name), os.path.join(self._spares, name)
        return spare if not os.path.exists(own) and os.path.exists(spare) else own

    def take_lock(self) -> int:
        """Block until the run's lock is free, take it, and return the descriptor that holds it."""
        self._make_if_missing("lock")
        lock = os.open(self.file("lock"), os.O_RDWR)
        fcntl.flock(lock, fcntl.LOCK_EX)
        return lock

    def record_beginning(self) -> None:
        """Record that the command is about to run, so that it is never run again."""
        self._make_if_missing("begun")
        sync(self.path)

    def record_group(self, content: Json) -> None:
        with suppress(OSError):  # the command runs by now, and a full disk is no reason to end it
            self.write("group", content)

    def record_exit(self, content: Json) -> None:
        """Write the exit record. Wait out a full disk, since a run without one counts as lost."""
        while os.path.isdir(self._home):
            try:
                self.write("exit", content)
                return
            except OSError as error:
                if error.errno not in _TRANSIENT_ERRORS:
                    raise
            time.sleep(1)

    def write(self, record: Record, content: Json) -> None:
        """Write a record. Only `exit` is synced: the others mean nothing after a power cut."""
        _make_folder(self.path)
        synced = "fully" if record == "exit" else "no"
        write_atomically(self.file(record), json.dumps(content), synced=synced)
        self._link_spare(record)

    def read(self, record: Record) -> Json | None:
        """Return a record, or None if it was never written or was cut short by a power cut."""
        try:
            with open(self.file(record), "rb") as file:
                return json.load(file)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None

    def write_spec(self, spec: RunSpec) -> None:
        self.write("plan", spec._asdict() | {"tmux": spec.tmux and spec.tmux._asdict()})

    def read_spec(self) -> RunSpec | None:
        """Return the run's specification, or None if it has none.

        A run may outlast an upgrade, so keys that this version does not know are ignored.
        """
        if not (stored := self.read("plan")):
            return None
        spec = RunSpec(**{name: stored[name] for name in RunSpec._fields if name in stored})
        tmux = spec.tmux and TmuxServer(**stored["tmux"])
        return spec._replace(tmux=tmux, grant=Grant(*spec.grant))

    def withdraw_spec(self) -> None:
        """Delete the specification, so that a runner that starts later runs nothing."""
        for folder in (self.path, self._spares):
            with suppress(FileNotFoundError):
                os.remove(os.path.join(folder, "plan"))

    def remove(self) -> None:
        for socket in (self.socket, self.pager_socket):
            with suppress(OSError):
                os.remove(socket)
        for folder in (self._spares, self.path):
            shutil.rmtree(folder, ignore_errors=True)

    def open_bell(self) -> int:
        """Open the pipe that wakes the runner. Do so before checking for signals, to miss none."""
        _make_folder(self.path)
        with suppress(FileExistsError):
            os.mkfifo(self.file("bell"), 0o600)
        self._link_spare("bell")
        return os.open(self.file("bell"), os.O_RDWR | os.O_NONBLOCK)

    def ring(self, signal: Signal) -> None:
        """Leave a signal for the runner, and wake it."""
        _make_folder(self.path)
        open(self.file(signal), "w").close()
        try:
            bell = os.open(self.file("bell"), os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENXIO):  # nobody listens yet
                return
            raise
        with suppress(BlockingIOError, BrokenPipeError):  # the pipe is full, or the runner left
            os.write(bell, b".")
        os.close(bell)

    def take_signal(self, signal: Signal) -> bool:
        """Remove a signal, and return whether it was pending."""
        try:
            os.remove(self.file(signal))
        except FileNotFoundError:
            return False
        return True

    def _make_if_missing(self, name: str) -> None:
        """Create an empty file unless it exists, and link its spare."""
        if not os.path.exists(self.file(name)):
            _make_folder(self.path)
            os.close(os.open(self.file(name), os.O_RDWR | os.O_CREAT, 0o600))
        self._link_spare(name)

    def _link_spare(self, name: str) -> None:
        with suppress(OSError):  # the link exists, or this disk has no hard links
            _make_folder(self._spares)
            os.link(self.file(name), os.path.join(self._spares, name))


def _make_folder(path: str) -> None:
    """Make a folder and its parent, but never bring back a home that was deleted."""
    for folder in (os.path.dirname(path), path):
        with suppress(FileExistsError):
            os.mkdir(folder)
