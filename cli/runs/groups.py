"""Ending a process group: politely, then by force."""

import os
import signal
import time
from collections.abc import Callable


def signal_group(group: int, number: int) -> bool:
    """False if the group has no process left."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):  # macOS says the latter of zombies
        return False
    return True


def end_group(group: int, grace: float, pause: Callable[[float], object] = time.sleep) -> None:
    """A parent passes a `pause` that reaps its child, since a zombie counts as a member."""
    deadline = time.monotonic() + grace
    if signal_group(group, signal.SIGTERM):
        signal_group(group, signal.SIGCONT)
        while signal_group(group, 0) and time.monotonic() < deadline:
            pause(0.01)
        signal_group(group, signal.SIGKILL)


def exit_record(returncode: int) -> dict[str, object]:
    if returncode >= 0:
        return {"code": returncode}
    name = signal.strsignal(-returncode)
    return {"code": 128 - returncode, "cause": f"its run died of signal {-returncode} ({name})"}
