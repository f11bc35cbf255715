"""The times when this machine's daemon was away: after a crash, a reboot or the machine's sleep.

A daemon that dies can record nothing. So a live one keeps the file `heartbeat`, whose text is its
`State` and whose modification time is its last activity. Whoever finds that file with no daemon
behind it records the outage. Both are files, since the database may be shared or out of reach.
"""

import json
import os
import time
from contextlib import suppress
from typing import Literal, NamedTuple

from .home import Home, read_if_there, write_atomically

OutageKind = Literal["crash", "reboot", "sleep"]
State = Literal["idle", "working", "stopped-with-work"]

MOST_OUTAGES = 200
# A shutdown stops the daemon cleanly. A boot this soon after the stop shows that it was one.
_REBOOT_SECONDS = 600
_STABLE_SECONDS = 60


class StoredOutage(NamedTuple):
    """An outage, with its start and end on the wall clock."""

    kind: OutageKind
    start: float
    end: float
    had_work: bool


def read_outages(home: Home) -> list[StoredOutage]:
    """Return the latest outages, oldest first. A damaged file counts as empty."""
    try:
        rows = json.loads(read_if_there(home.outages))
        return [StoredOutage(kind, float(a), float(b), bool(work)) for kind, a, b, work in rows]
    except (OSError, ValueError, TypeError):
        return []


def record_outage(home: Home, outage: StoredOutage) -> None:
    with suppress(OSError):  # a full disk must not keep the daemon from starting
        outages = [*read_outages(home), outage][-MOST_OUTAGES:]
        write_atomically(home.outages, json.dumps(outages), synced="no")


def crashes_in_a_row(home: Home) -> int:
    """Count the latest crashes, back to when a daemon last stayed up for a minute."""
    count, next_crash = 0, time.time()
    for outage in reversed(read_outages(home)):
        if outage.kind != "crash" or next_crash - outage.end > _STABLE_SECONDS:
            break
        count, next_crash = count + 1, outage.start
    return count


def write_heartbeat(home: Home, state: State) -> None:
    with suppress(OSError):
        write_atomically(home.heartbeat, state, synced="no")


def touch_heartbeat(home: Home) -> None:
    with suppress(OSError):
        os.utime(home.heartbeat)


def end_outage(home: Home) -> None:
    """Record any outage that the last daemon's heartbeat shows. No other daemon may be running."""
    try:
        state, last_alive = read_if_there(home.heartbeat), os.stat(home.heartbeat).st_mtime
        os.remove(home.heartbeat)
    except (OSError, ValueError):
        return
    import psutil  # only here, since most starts and stops find no heartbeat

    if kind := _kind_of_outage(state, seconds_to_boot=psutil.boot_time() - last_alive):
        now = time.time()
        record_outage(home, StoredOutage(kind, min(last_alive, now), now, state != "idle"))


def _kind_of_outage(state: str, seconds_to_boot: float) -> OutageKind | None:
    if state == "stopped-with-work":
        return "reboot" if 0 < seconds_to_boot < _REBOOT_SECONDS else None
    if seconds_to_boot > 0:
        return None if state == "idle" else "reboot"
    return "crash"
