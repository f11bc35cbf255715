"""One run on this machine, from its order until the daemon no longer lists it."""

import os
from base64 import b64encode
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio
from attrs import evolve

from ...actors.base.codec import converter
from ...actors.base.home import Home
from ...actors.base.session_logs import SessionLog
from ...actors.base.text import one_line
from ...actors.hosts.host_actor import LiveRun
from ...actors.kernel.actor import logger
from ...actors.runtime.launcher import Launch, Launcher
from ...actors.sessions.lifecycle import Exit
from ...storage.errors import MootError
from ..runners.launcher import outcome_of
from ..runs.folder import Json, RunFolder
from ..runs.start_failures import runner_failure

Report = Callable[[str, Json], Awaitable[Json]]

_CHUNK_BYTES = 256 << 10
_PAUSE_SECONDS = 0.05  # between the calls for a run that writes a little at a time
_CAUSE_CHARACTERS = 1000


class OrderedRun:
    """Its folder stays until it is released, so a host that restarts never starts it twice.

    With a `refusal`, it is not started.
    """

    def __init__(
        self, home: Home, launcher: Launcher, report: Report, launch: Launch, refusal: str
    ) -> None:
        self._launcher = launcher
        self._report = report
        self._launch = launch
        self._refusal = refusal
        self._folder = RunFolder.of(home, launch.run_id)
        self._log = SessionLog(home, launch.session.id)
        self._heard: LiveRun | None = None
        self._has_to_stop = trio.Event()
        self._is_over = trio.Event()
        self._is_released = trio.Event()

    async def heed(self, live: LiveRun) -> None:
        before, self._heard = self._heard, live
        if live.stops:
            self._has_to_stop.set()
        elif live.hints > (before.hints if before else 0):
            # One from before this host started may have been given. Only a hint bears repeating.
            interrupt = before is not None and live.interrupts > before.interrupts
            await self._launcher.hint(self._launch.session, "", interrupt=interrupt)

    def release(self) -> None:
        """The daemon has settled it, or else has given it up."""
        if not self._is_over.is_set():
            logger.warning(
                "The run of %s was given up, so it is stopped.", self._launch.session.name
            )
        self._has_to_stop.set()
        self._is_released.set()

    async def wait_until_over(self) -> None:
        await self._is_over.wait()

    async def carry_out(self, log_end: int) -> None:
        if not self._folder.has_begun:
            with suppress(OSError):  # a full disk costs the log, not the run
                self._log.skip_to(log_end)
        async with trio.open_nursery() as output, trio.open_nursery() as stopping:
            output.start_soon(self._pass_on_output, log_end)
            stopping.start_soon(self._stop_when_told)
            exit = await self._start_or_rejoin()
            self._is_over.set()
            stopping.cancel_scope.cancel()
        await self._settle(exit)
        await self._is_released.wait()
        await self._launcher.forget(self._launch)
        if self._launch.session.host:  # a standby keeps its own, for when it leads again
            self._log.remove()

    async def _start_or_rejoin(self) -> Exit:
        launch = self._launch
        # Another daemon's order has no prompt if this machine's own daemon began the run.
        can_start = bool(launch.prompt) or launch.session.mode == "interactive"
        is_new = not os.path.exists(self._folder.file("lock"))
        try:
            if not (can_start and is_new) or self._has_to_stop.is_set():
                return await self._launcher.rejoin(launch)
            if self._refusal:
                logger.warning("%s is not started: %s.", launch.session.name, self._refusal)
                return Exit(126, self._refusal, started=False)
            logger.info("Run %d of %s starts.", launch.session.runs, launch.session.name)
            return await self._launcher.start(launch)
        except Exception as error:  # the other runs must not lose their host over it
            logger.exception("The run of %s raised", launch.session.name)
            return Exit(**runner_failure(repr(error)))

    async def _stop_when_told(self) -> None:
        await self._has_to_stop.wait()
        await self._launcher.stop(self._launch)

    async def _pass_on_output(self, offset: int | None) -> None:
        with suppress(OSError, MootError), self._log.bell() as bell:
            while offset is not None:
                is_the_last = self._is_over.is_set()
                offset = await self._send_from(offset)
                if is_the_last:
                    return
                await self._wait_for_output(bell)

    async def _send_from(self, offset: int) -> int | None:
        """Returns where the daemon's log then ends. After a takeover that may be further back."""
        while True:
            start, data = self._log.read(offset, _CHUNK_BYTES)
            piece = {"offset": start, "data": b64encode(data).decode()}
            piece |= {"run_id": self._launch.run_id, "oldest": self._log.read(0, 0)[0]}
            end: int | None = (await self._report("host.log", piece)).get("end")
            if end is None or (end >= start and len(data) < _CHUNK_BYTES):
                return end
            offset = end

    async def _wait_for_output(self, bell: int) -> None:
        async def hear_the_bell() -> None:
            await trio.sleep(_PAUSE_SECONDS)
            await trio.lowlevel.wait_readable(bell)
            os.read(bell, 1 << 16)
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(hear_the_bell)
            await self._is_over.wait()
            nursery.cancel_scope.cancel()

    async def _settle(self, exit: Exit) -> None:
        """Its figures come from the agent's output. If they are refused, the rest still counts."""
        exit = evolve(exit, cause=one_line(exit.cause, _CAUSE_CHARACTERS))
        bare = Exit(exit.code, started=exit.started, prompt_taken=exit.prompt_taken)
        for version in (exit, bare):
            params = {"run_id": self._launch.run_id, "exit": converter.unstructure(version)}
            try:
                await self._report("host.settle", params)
                return
            except MootError as error:
                logger.warning("The end of %s was refused: %s", self._launch.session.name, error)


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
