"""A run's folder: all that its host and the daemon share, so that either may outlive the other.

The host holds `lock` for as long as the run lasts. The daemon asks something of it by making a
file and writing to the `bell`.

People delete `runs/` to tidy up. A run that was forgotten so would be started a second time, so
its lock, bell and records each have a second name, a hard link under `run-spares/`.
"""

import errno
import fcntl
import json
import os
import shutil
import time
from contextlib import suppress
from typing import Literal

from ...actors.base.home import Home, sync, write_atomically
from ...gateway.client.endpoint import Json as Json
from .spec import RunSpec, TmuxServer

Record = Literal["plan", "group", "exit"]
Signal = Literal["stop", "hint", "interrupt"]

_RUNS, _SPARES = "runs", "run-spares"
_WORTH_WAITING_OUT = (errno.ENOSPC, errno.EDQUOT, errno.ENFILE, errno.ENOMEM, errno.ENOENT)


class RunFolder:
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
        run_ids: set[str] = set()
        for parent in (_RUNS, _SPARES):
            with suppress(FileNotFoundError):
                run_ids.update(os.listdir(home.file(parent)))
        return [cls.of(home, run_id) for run_id in sorted(run_ids)]

    @property
    def socket(self) -> str:
        """A path for the run's tmux server: among the spares, unless that is too long."""
        return Home(self._spares).socket

    @property
    def pager_socket(self) -> str:
        return f"{self.socket}.p"

    @property
    def has_begun(self) -> bool:
        """Whether its command may have run."""
        return os.path.exists(self.file("begun"))

    def file(self, name: str) -> str:
        """The path of a file of this run: that of its spare, if only that is left."""
        own, spare = os.path.join(self.path, name), os.path.join(self._spares, name)
        return spare if not os.path.exists(own) and os.path.exists(spare) else own

    def take_lock(self) -> int:
        """Blocks until nobody else holds the lock, and returns the descriptor that holds it."""
        self._make_if_missing("lock")
        lock = os.open(self.file("lock"), os.O_RDWR)
        fcntl.flock(lock, fcntl.LOCK_EX)
        return lock

    def record_beginning(self) -> None:
        """A host calls this before it runs the command, which is then never run again."""
        self._make_if_missing("begun")
        sync(self.path)

    def record_group(self, content: Json) -> None:
        with suppress(OSError):  # the command runs by now, and a full disk is no reason to end it
            self.write("group", content)

    def record_exit(self, content: Json) -> None:
        """Waits out a full disk: without this record, even a run that ended well counts as lost."""
        while os.path.isdir(self._home):
            try:
                self.write("exit", content)
                return
            except OSError as error:
                if error.errno not in _WORTH_WAITING_OUT:
                    raise
            time.sleep(1)

    def write(self, record: Record, content: Json) -> None:
        """Only `exit` is synced to disk, since the others mean nothing after a power cut."""
        _make_folder(self.path)
        synced = "fully" if record == "exit" else "no"
        write_atomically(self.file(record), json.dumps(content), synced=synced)
        self._keep_a_spare(record)

    def read(self, record: Record) -> Json | None:
        """None if it was never written, or was cut short by a power cut."""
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
        return spec._replace(tmux=TmuxServer(**stored["tmux"])) if spec.tmux else spec

    def withdraw_spec(self) -> None:
        """Delete the specification, so that a runner that starts later runs nothing."""
        for folder in (self.path, self._spares):
            with suppress(FileNotFoundError):
                os.remove(os.path.join(folder, "plan"))

    def remove(self) -> None:
        with suppress(OSError):
            os.remove(self.socket)
        with suppress(OSError):
            os.remove(self.pager_socket)
        for folder in (self._spares, self.path):
            shutil.rmtree(folder, ignore_errors=True)

    def open_bell(self) -> int:
        """Open it before looking for signals, and none can be missed."""
        _make_folder(self.path)
        with suppress(FileExistsError):
            os.mkfifo(self.file("bell"), 0o600)
        self._keep_a_spare("bell")
        return os.open(self.file("bell"), os.O_RDWR | os.O_NONBLOCK)

    def ring(self, signal: Signal) -> None:
        _make_folder(self.path)
        open(self.file(signal), "w").close()
        try:
            bell = os.open(self.file("bell"), os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENXIO):  # nobody listens yet
                return
            raise
        with suppress(BlockingIOError, BrokenPipeError):  # it is ringing, or the host just left
            os.write(bell, b".")
        os.close(bell)

    def take_signal(self, signal: Signal) -> bool:
        try:
            os.remove(self.file(signal))
        except FileNotFoundError:
            return False
        return True

    def _make_if_missing(self, name: str) -> None:
        if not os.path.exists(self.file(name)):
            _make_folder(self.path)
            os.close(os.open(self.file(name), os.O_RDWR | os.O_CREAT, 0o600))
        self._keep_a_spare(name)

    def _keep_a_spare(self, name: str) -> None:
        with suppress(OSError):  # it has one already, or has to do without on this disk
            _make_folder(self._spares)
            os.link(self.file(name), os.path.join(self._spares, name))


def _make_folder(path: str) -> None:
    """Makes it and its parent, but never brings back a state folder that was deleted."""
    for folder in (os.path.dirname(path), path):
        with suppress(FileExistsError):
            os.mkdir(folder)
