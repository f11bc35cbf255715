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
from ...actors.kernel.nurseries import first_of
from ...actors.runtime.launcher import Launch, Launcher
from ...actors.sessions.lifecycle import Exit
from ...storage.errors import MootError
from ..runners.launcher import wait_for_outcome
from ..spawning.folder import Json, RunFolder
from ..spawning.start_failures import runner_failure

Report = Callable[[str, Json], Awaitable[Json]]

_CHUNK_BYTES = 256 << 10
_PAUSE_SECONDS = 0.05  # between the calls for a run that writes a little at a time
_CAUSE_CHARACTERS = 1000


class OrderedRun:
    """A run that the daemon has ordered. With a `refusal`, it is reported but not started.

    Its folder stays until it is released, so a host that restarts never starts it twice.
    """

    def __init__(
        self, home: Home, launcher: Launcher, report: Report, launch: Launch, refusal: str
    ) -> None:
        self.is_over = trio.Event()
        self._launcher, self._report, self._launch = launcher, report, launch
        self._refusal = refusal
        self._name = launch.session.name
        self._folder = RunFolder.of(home, launch.run_id)
        self._log = SessionLog(home, launch.session.id)
        self._last_seen: LiveRun | None = None
        self._has_to_stop, self._is_released = trio.Event(), trio.Event()

    async def apply_signals(self, live: LiveRun) -> None:
        """Pass on any stop, hint or interrupt that is new in the daemon's view of the run."""
        before, self._last_seen = self._last_seen, live
        if live.stops:
            self._has_to_stop.set()
        elif live.hints > (before.hints if before else 0):
            # An interrupt from before this host started may have been given, so it is not repeated.
            interrupt = before is not None and live.interrupts > before.interrupts
            await self._launcher.hint(self._launch.session, "", interrupt=interrupt)

    def release(self) -> None:
        """Stop and clean up the run, which the daemon has settled or abandoned."""
        if not self.is_over.is_set():
            logger.warning("The run of %s was given up, so it is stopped.", self._name)
        self._has_to_stop.set()
        self._is_released.set()

    async def carry_out(self, log_end: int) -> None:
        """Start or rejoin the run, send its output and exit, and clean up once it is released."""
        if not self._folder.has_begun:
            with suppress(OSError):  # a full disk costs the log, not the run
                self._log.skip_to(log_end)
        async with trio.open_nursery() as output, trio.open_nursery() as stopping:
            output.start_soon(self._forward_output, log_end)
            stopping.start_soon(self._stop_when_told)
            exit = await self._start_or_rejoin()
            self.is_over.set()
            stopping.cancel_scope.cancel()
        await self._report_exit(exit)
        await self._is_released.wait()
        await self._launcher.forget(self._launch)
        if self._launch.session.host:  # a standby keeps its own, for when it leads again
            self._log.remove()

    async def _start_or_rejoin(self) -> Exit:
        """Start the run if it is new and allowed, or else rejoin it, and return its exit."""
        launch = self._launch
        # Another daemon's order has no prompt if this machine's own daemon began the run.
        can_start = bool(launch.prompt) or launch.session.mode == "interactive"
        is_new = not os.path.exists(self._folder.file("lock"))
        try:
            if not (can_start and is_new) or self._has_to_stop.is_set():
                return await self._launcher.rejoin(launch)
            if self._refusal:
                logger.warning("%s is not started: %s.", self._name, self._refusal)
                return Exit(126, self._refusal, started=False)
            logger.info("Run %d of %s starts.", launch.session.runs, self._name)
            return await self._launcher.start(launch)
        except Exception as error:  # this must not end the host, which has other runs
            logger.exception("The run of %s raised", self._name)
            return Exit(**runner_failure(repr(error)))

    async def _stop_when_told(self) -> None:
        await self._has_to_stop.wait()
        await self._launcher.stop(self._launch)

    async def _forward_output(self, offset: int | None) -> None:
        """Send the log from `offset` to the daemon as it grows, until the run is over."""

        async def wait_for_output() -> None:
            await trio.sleep(_PAUSE_SECONDS)
            await trio.lowlevel.wait_readable(bell)
            os.read(bell, 1 << 16)

        with suppress(OSError, MootError), self._log.bell() as bell:
            while offset is not None:
                is_the_last = self.is_over.is_set()
                offset = await self._send_from(offset)
                if is_the_last:
                    return
                await first_of([wait_for_output, self.is_over.wait])

    async def _send_from(self, offset: int) -> int | None:
        """Send the log. Return where the daemon's copy ends, which a takeover may set back."""
        while True:
            start, data = self._log.read(offset, _CHUNK_BYTES)
            piece = {"offset": start, "data": b64encode(data).decode()}
            piece |= {"run_id": self._launch.run_id, "oldest": self._log.read(0, 0)[0]}
            end: int | None = (await self._report("host.log", piece)).get("end")
            if end is None or (end >= start and len(data) < _CHUNK_BYTES):
                return end
            offset = end

    async def _report_exit(self, exit: Exit) -> None:
        """Report the exit. If its usage, which an agent printed, is refused, report it without."""
        exit = evolve(exit, cause=one_line(exit.cause, _CAUSE_CHARACTERS))
        bare = Exit(exit.code, started=exit.started, prompt_taken=exit.prompt_taken)
        for version in (exit, bare):
            params = {"run_id": self._launch.run_id, "exit": converter.unstructure(version)}
            try:
                await self._report("host.settle", params)
                return
            except MootError as error:
                logger.warning("The end of %s was refused: %s", self._name, error)


def find_local_runs(home: Home) -> dict[str, str]:
    """Return the id of each run that has a folder here, with its session's id if known."""
    specs = {folder: folder.read_spec() for folder in RunFolder.all(home)}
    return {
        os.path.basename(folder.path): spec.session_id if spec else ""
        for folder, spec in specs.items()
        if spec or folder.has_begun  # the others are those of a `moot run` that is just starting
    }


async def end_abandoned_run(home: Home, run_id: str, session_id: str, grace: float) -> Exit | None:
    """Stop a run and remove its folder. Return its exit, or None if it could not be ended."""

    def end() -> Exit:
        folder = RunFolder.of(home, run_id)
        folder.ring("stop")
        exit = wait_for_outcome(folder, session_id, grace)
        folder.remove()
        return exit

    try:
        return await trio.to_thread.run_sync(end, abandon_on_cancel=True)
    except OSError as error:
        logger.warning("Cannot end the run %s, which was given up: %s.", run_id, error)
        return None
