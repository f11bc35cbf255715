"""Tells a process from a later one that has been given its id."""

import os
from functools import cache

import psutil

_START_TOLERANCE_SECONDS = 2


def process_start_stamp(pid: int) -> float:
    """Return the kernel's record of a process's start, which setting the clock does not change.

    That is seconds since the boot on Linux, and since 1970 on macOS. It is 0 if it cannot be known.
    """
    try:
        while True:
            offset, started = _clock_offset(), psutil.Process(pid).create_time()
            if offset == _clock_offset():  # or else the clock was set between the readings
                return round(started - offset, 2)
    except (psutil.Error, OverflowError):
        return 0


def is_alive(pid: int, birth: float) -> bool:
    """Return whether the process with this pid and start stamp still runs. A zombie does not."""
    try:
        is_zombie = psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.AccessDenied:  # it is another user's, so all we may know is that it exists
        return True
    except (psutil.Error, OverflowError):
        return False
    return not is_zombie and abs(process_start_stamp(pid) - birth) < _START_TOLERANCE_SECONDS


def _clock_offset() -> float:
    """Return what psutil adds to the kernel's start times. It changes when the clock is set."""
    if psutil.LINUX:
        return psutil.boot_time()
    # On macOS it starts at 0 when psutil is imported, and moves our own start time like any other.
    return psutil.Process().create_time() - _initial_create_time(os.getpid())


@cache
def _initial_create_time(pid: int) -> float:
    return psutil.Process(pid).create_time()


if not psutil.LINUX:
    _initial_create_time(os.getpid())
