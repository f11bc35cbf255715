"""Recognises the process group of a run whose host has died, so that no stranger is signalled."""

import os
from contextlib import suppress

import psutil

from ...actors.base.processes import birth_of, is_alive
from .folder import Json


def group_record(leader: int) -> Json:
    """Return what identifies a process group, even after its id has been reused."""
    return {"group": leader, "born": birth_of(leader)}


def is_the_runs_group(record: Json, session_id: str) -> bool:
    """A group's id may have passed to a stranger, above all after a reboot."""
    if is_alive(record["group"], record["born"]):
        return True
    # The leader may have gone, and left children behind.
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            is_member = os.getpgid(process.pid) == record["group"]
            if is_member and process.environ().get("MOOT_SESSION_ID") == session_id:
                return True
    return False
