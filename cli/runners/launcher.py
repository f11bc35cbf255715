"""The daemon's launcher. Each run gets a host process, which outlives the daemon."""

import math
import os
import subprocess
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import BinaryIO, TypeVar

import trio
from attrs import evolve

from ...actors.base.codec import load
from ...actors.base.home import Home
from ...actors.base.session_logs import SessionLog
from ...actors.config.profiles import profile_of
from ...actors.kernel.actor import logger
from ...actors.queues.job_actor import JobOrder
from ...actors.runtime.launcher import Launch, Launcher
from ...actors.sessions.lifecycle import Exit
from ...actors.sessions.views import SessionInfo
from ...actors.writer.environments import variables_of
from ...storage.errors import MootError
from ...storage.jobs import JobResult
from ..runs.environment import environment_of, is_of_the_terminal
from ..runs.folder import RunFolder, Signal
from ..runs.process_groups import end_group, is_the_runs_group
from ..runs.spec import TmuxServer
from ..runs.start_failures import RESTART_ADVICE, runner_failure
from ..runs.subprocesses import python_command
from .acp.daemon_connection import ControlSocket
from .build_spec import build_spec, commit_a_sessions_work, inherited_variables
from .terminal import tmux

_PACKAGES = ("actors", "cli", "gateway", "storage")


class Installation:
    """Remembers the size of each source file. Installing the same code again changes none."""

    def __init__(self) -> None:
        folders = [Path(__file__).parents[2] / package for package in _PACKAGES]
        files = [str(file) for folder in folders for file in folder.rglob("*.py")]
        self._sizes = {file: _size_of(file) for file in files}

    def check(self) -> None:
        """Raises if a run or a job would meet other code than this process has, or half of it."""
        for file, size in self._sizes.items():
            if _size_of(file) != size:
                raise RuntimeError(f"moot's file {file} has been replaced. {RESTART_ADVICE}")


def _size_of(file: str) -> int | None:
    with suppress(FileNotFoundError):
        return os.stat(file).st_size
    return None


T = TypeVar("T")

# A host takes a core while it starts, and the daemon must be left one to serve its clients.
_STARTS_AT_ONCE = max(2, (os.cpu_count() or 1) // 2)
_START_SECONDS = 30
_RETRY_SECONDS = 1
_TROUBLE = (OSError, RuntimeError)  # the latter is what a shortage of threads raises


class ProcessLauncher(Launcher):
    """Runs each session that has a command or an agent, as a process.

    With `lends_variables`, this process's own are the base of each run's environment.
    With a `url`, runs call the daemon there.
    """

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        lends_variables: bool = True,
        url: str = "",
    ) -> None:
        self._url = url
        self._lends_variables = lends_variables
        self._home = Home(home)
        self._installation = Installation()
        self._starting = trio.Semaphore(_STARTS_AT_ONCE)
        self._threads = trio.CapacityLimiter(math.inf)
        self._live: dict[str, RunFolder] = {}

    def manages(self, session: SessionInfo) -> bool:
        return session.mode != "external"

    async def start(self, launch: Launch) -> Exit:
        if launch.session.agent and not launch.profile:
            cause = f"config.toml has no profile {launch.session.agent} any more"
            return Exit(127, cause, started=False)
        with self._attending(launch) as folder:
            is_headless = launch.session.mode == "headless"
            profile = launch.profile or profile_of(launch.session.command)
            try:
                await self._in_a_thread(self._installation.check)
                if is_headless and profile.protocol == "acp":
                    complaint = await self._start_with_a_warm_host(launch, folder)
                elif is_headless:
                    complaint = await self._run_headless(launch, folder)
                else:
                    async with self._starting:
                        complaint = await _last_line(await self._start_in_tmux(launch, folder))
            except (*_TROUBLE, MootError) as error:
                return _failed_start(error)
            return await self._wait_for_its_end(launch, folder, complaint)

    async def rejoin(self, launch: Launch) -> Exit:
        with self._attending(launch) as folder:
            if launch.session.mode == "interactive":
                try:
                    await self._insist(partial(self._give_a_waiting_host_its_spec, launch, folder))
                except MootError as error:
                    return _failed_start(error)
            return await self._wait_for_its_end(launch, folder, "")

    async def stop(self, launch: Launch) -> None:
        await self._ring(RunFolder.of(self._home, launch.run_id), "stop")

    async def hint(self, session: SessionInfo, text: str, *, interrupt: bool) -> None:
        """The host asks for the text itself, since a hint may have to wait until it is stale."""
        await trio.lowlevel.checkpoint()  # a `rejoin` that was started beside this call goes first
        if folder := self._live.get(session.id):
            await self._ring(folder, "interrupt" if interrupt else "hint")

    async def forget(self, launch: Launch) -> None:
        RunFolder.of(self._home, launch.run_id).remove()

    async def run_job(self, order: JobOrder) -> JobResult:
        """Does one piece of git work for a worktree, in a thread."""

        def run() -> JobResult:
            from ..worktrees.jobs import run_job  # a daemon with no worktrees never loads it

            return run_job(order.spec, variables, self._home, called_off)

        variables = self._inherited(order.environment, order.path) | order.env
        await self._insist(self._installation.check)  # the job is run again after the restart
        called_off = Event()
        try:
            return await self._in_a_thread(run)
        finally:
            called_off.set()

    def _inherited(self, creators: Mapping[str, str], path: str) -> dict[str, str]:
        return inherited_variables(creators, path, lends=self._lends_variables)

    async def _wait_for_its_end(self, launch: Launch, folder: RunFolder, complaint: str) -> Exit:
        session_id, grace = launch.session.id, launch.stop_grace
        exit = await self._insist(partial(outcome_of, folder, session_id, grace, complaint))
        has_its_own_worktree = launch.worktree and not launch.worktree.slot
        if has_its_own_worktree and exit.started and launch.session.mode == "headless":
            variables = self._inherited(launch.environment, launch.path) | variables_of(launch.env)
            await self._insist(self._installation.check)  # it may have to load the code for git
            if cause := await self._insist(partial(commit_a_sessions_work, launch, variables)):
                return evolve(exit, code=exit.code or 1, cause=cause)
        return exit

    @contextmanager
    def _attending(self, launch: Launch) -> Generator[RunFolder]:
        folder = self._live[launch.session.id] = RunFolder.of(self._home, launch.run_id)
        try:
            yield folder
        finally:
            del self._live[launch.session.id]

    async def _ring(self, folder: RunFolder, signal: Signal) -> None:
        """Tries for as long as the run lasts."""
        while True:
            with suppress(OSError):
                folder.ring(signal)
                return
            await trio.sleep(_RETRY_SECONDS)
            if all(live.path != folder.path for live in self._live.values()):
                return

    async def _in_a_thread(self, work: Callable[[], T]) -> T:
        return await trio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=self._threads)

    async def _insist(self, work: Callable[[], T]) -> T:
        """For a run that may be live. To give it up over a trouble of ours would start a twin."""
        has_warned = False
        while True:
            try:
                return await self._in_a_thread(work)
            except _TROUBLE as error:
                if not has_warned:
                    logger.warning("Cannot look after a run for now: %s.", error)
                has_warned = True
            await trio.sleep(_RETRY_SECONDS)

    async def _run_headless(self, launch: Launch, folder: RunFolder) -> str:
        """Returns the last thing that the host said, once it has gone."""
        async with self._starting:
            with await self._prepare(launch, folder) as lock:
                env = self._environment(launch) | {"MOOT_PROMPT_FILE": folder.prompt}
                host = await _open_host(_host_command("headless", folder), env, lock)
            complaint = await _last_line(host.stderr)
        await host.wait()  # unlike the wait for a lock, this needs no thread
        return complaint

    async def _start_with_a_warm_host(self, launch: Launch, folder: RunFolder) -> str:
        """Hands the run to the session's host, or else starts one, which outlives the run."""
        doorway = ControlSocket(self._home, launch.session.id)
        with await self._prepare(launch, folder) as lock:
            if await self._in_a_thread(partial(doorway.hand_over, folder, lock.fileno())):
                return ""
            async with self._starting:
                command = [*_host_command("acp.runner", folder), str(lock.fileno())]
                host = await _open_host(command, self._environment(launch), lock)
                trio.lowlevel.spawn_system_task(host.wait)  # or it would be left as a zombie
                return await _last_line(host.stderr)

    async def _prepare(self, launch: Launch, folder: RunFolder) -> BinaryIO:
        """Writes what a host needs, and returns the file that holds the run's lock."""

        def prepare() -> BinaryIO:
            self._write_spec(launch, folder)
            with open(folder.prompt, "w", encoding="utf-8") as prompt:
                print(launch.prompt, file=prompt)
            return open(folder.take_lock(), "rb")

        return await self._in_a_thread(prepare)

    async def _start_in_tmux(self, launch: Launch, folder: RunFolder) -> trio.abc.ReceiveStream:
        """Returns the host's stderr.

        tmux hands no descriptor on, so that is a named pipe, and this host takes the lock itself.
        """
        server = TmuxServer(program=tmux.find_tmux(launch.path), socket=folder.socket)
        await self._in_a_thread(partial(self._write_spec, launch, folder, server))
        pipe = folder.file("host-stderr")
        os.mkfifo(pipe, 0o600)
        stderr = trio.lowlevel.FdStream(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK))
        command = ["/bin/sh", "-c", 'exec "$@" 2<>"$0"', pipe]
        command += _host_command("terminal.runner", folder)
        try:
            await self._in_a_thread(partial(tmux.start, server, command, self._environment(launch)))
        except (*_TROUBLE, MootError):
            # tmux may have failed after it started the host.
            if not await self._insist(partial(_call_off, folder)):
                stderr.close()
                raise
        else:
            with trio.move_on_after(_START_SECONDS):  # until the host has opened it, it reads empty
                await trio.lowlevel.wait_readable(stderr.fileno())
        return stderr

    def _give_a_waiting_host_its_spec(self, launch: Launch, folder: RunFolder) -> None:
        """A `moot run` in a person's own terminal holds the lock, and waits for its spec."""
        if os.path.exists(folder.file("lock")) and not (folder.read_spec() or folder.has_begun):
            self._write_spec(launch, folder)

    def _write_spec(
        self, launch: Launch, folder: RunFolder, server: TmuxServer | None = None
    ) -> None:
        session = launch.session
        spec = build_spec(self._home, launch, lends_variables=self._lends_variables, tmux=server)
        if session.runs > 1:
            with suppress(OSError):  # a full disk costs the log, not the run
                SessionLog(self._home, session.id).append(b"moot: run %d\n" % session.runs)
        folder.write_spec(spec)

    def _environment(self, launch: Launch) -> dict[str, str]:
        """That of the host. The run's own might keep Python or tmux from starting."""
        session = launch.session
        name = session.name.removeprefix(f"{session.project}::" if session.project else "")
        own = environment_of(self._home, self._url, session.id, name, launch.token)
        return {name: value for name, value in own.items() if not is_of_the_terminal(name)}


def _failed_start(error: Exception) -> Exit:
    """Returns the exit of a run that could not be started.

    A worktree that git cannot make is the session's own trouble, and is not tried for ever.
    """
    if isinstance(error, MootError) and error.code == "git-failed":
        return Exit(1, f"it has no worktree: {error.message.rstrip('.')}", started=False)
    return Exit(**runner_failure(error))


def _host_command(module: str, folder: RunFolder) -> list[str]:
    return python_command(f"moot.cli.runners.{module}", folder.path)


async def _open_host(command: list[str], env: dict[str, str], lock: BinaryIO) -> trio.Process:
    return await trio.lowlevel.open_process(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=env,
        pass_fds=[lock.fileno()],
        start_new_session=True,
    )


async def _last_line(stderr: trio.abc.ReceiveStream | None) -> str:
    """A host lets go of its stderr once it is up, or says there why it cannot start."""
    assert stderr
    said = b""
    with trio.move_on_after(_START_SECONDS):
        async for data in stderr:
            said += data
    await stderr.aclose()
    return said.decode(errors="replace").strip().rpartition("\n")[2]


def _call_off(folder: RunFolder) -> bool:
    """Waits until no host is live, keeps a late one from starting, and says if the run began."""
    lock = folder.take_lock()
    try:
        folder.withdraw_spec()
    finally:
        os.close(lock)
    return folder.has_begun


def outcome_of(folder: RunFolder, session_id: str, grace: float, complaint: str = "") -> Exit:
    """Blocks until the run is over. `complaint` is the last thing that its host said."""
    has_begun = _call_off(folder)
    if record := folder.read("exit"):
        return load({"prompt_taken": False} | record, Exit)  # a process has to show it
    if not has_begun:
        return Exit(**runner_failure(complaint or "it was ended before it ran the command"))
    group = folder.read("group")
    if group and is_the_runs_group(group, session_id):
        end_group(group["group"], grace)
    return Exit(1, "its run was lost: the host died, or the machine restarted", prompt_taken=False)
