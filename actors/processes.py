"""Notices the death of a process that is not our child."""

from contextlib import suppress

import psutil
import trio

_POLL_SECONDS = 0.4
_CLOCK_SLACK_SECONDS = 60


async def wait_for_death(pid: int, known_since: float) -> None:
    with suppress(psutil.NoSuchProcess, OverflowError):
        process = psutil.Process(pid)
        if process.create_time() > known_since + _CLOCK_SLACK_SECONDS:
            return  # the id has passed to a younger process
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            await trio.sleep(_POLL_SECONDS)
