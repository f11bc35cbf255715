"""A run's process group: recognising it after its runner has died, and ending it."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from ...actors.base.processes import is_alive, process_start_stamp
from .folder import Json


def signal_group(group: int, number: int) -> bool:
    """Signal a group, and return False if it has no process left."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):  # macOS says the latter of zombies
        return False
    return True


def end_group(group: int, grace: float, pause: Callable[[float], object] = time.sleep) -> None:
    """Send SIGTERM, and SIGKILL after `grace`. A parent's `pause` has to reap its zombie child."""
    deadline = time.monotonic() + grace
    if signal_group(group, signal.SIGTERM):
        signal_group(group, signal.SIGCONT)
        while signal_group(group, 0) and time.monotonic() < deadline:
            pause(0.01)
        signal_group(group, signal.SIGKILL)


def exit_record(returncode: int) -> dict[str, object]:
    """Return the exit record for a process's return code, which is negative after a signal."""
    if returncode >= 0:
        return {"code": returncode}
    name = signal.strsignal(-returncode)
    return {"code": 128 - returncode, "cause": f"its run died of signal {-returncode} ({name})"}


def group_record(leader: int) -> Json:
    """Return what identifies a process group, even after its id has been reused."""
    return {"group": leader, "born": process_start_stamp(leader)}


def is_the_runs_group(record: Json, session_id: str) -> bool:
    """Return whether a group is still the run's. Its id may have been reused since."""
    if is_alive(record["group"], record["born"]):
        return True
    # The leader may have gone, and left children behind.
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            is_member = os.getpgid(process.pid) == record["group"]
            if is_member and process.environ().get("MOOT_SESSION_ID") == session_id:
                return True
    return False
