"""Runs that were given up while this machine was away. They cannot act, but may still go on."""

import os

import trio

from ...actors.base.home import Home
from ...actors.kernel.actor import logger
from ...actors.sessions.lifecycle import Exit
from ..runs.folder import RunFolder
from .launcher import outcome_of


def runs_in(home: Home) -> dict[str, str]:
    """The id of each run that has a folder here, with its session's if that is still known."""
    specs = {folder: folder.read_spec() for folder in RunFolder.all(home)}
    return {
        os.path.basename(folder.path): spec.session_id if spec else ""
        for folder, spec in specs.items()
        if spec or folder.has_begun  # the others are those of a `moot run` that is just starting
    }


async def end_abandoned_run(home: Home, run_id: str, session_id: str, grace: float) -> Exit | None:
    """Returns how it ended, unless it could not be ended."""

    def end() -> Exit:
        folder = RunFolder.of(home, run_id)
        folder.ring("stop")
        exit = outcome_of(folder, session_id, grace)
        folder.remove()
        return exit

    try:
        return await trio.to_thread.run_sync(end, abandon_on_cancel=True)
    except OSError as error:
        logger.warning("Cannot end the run %s, which was given up: %s.", run_id, error)
        return None
