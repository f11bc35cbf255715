"""Starts a runner process for each run, and waits for the run to end.

Theory of operation. The daemon may die at any moment, while its agents go on. So a run is made of
things that outlive the daemon, and they are made in this order:

1. The row. The session commits a row for the run before the launcher is called.
2. The folder (`RunFolder`). The launcher writes the run's spec there.
3. The lock, a file in the folder. The run is live exactly while a process holds it. A headless
   runner inherits it from the launcher, and a terminal's runner takes it itself.
4. The runner, the process that wraps the command. It writes `begun` before it starts the command,
   so that no command runs twice, and then logs the output and acts on signals such as `stop`.
5. The exit record, which the runner syncs to disk before it releases the lock.

The launcher waits for the lock and reads the exit record. Without a record, a run that had not
begun is retried. One that had begun is lost, and what is left of its processes is ended. The
folder is removed (`forget`) only after the session has stored the outcome.

After a restart, the daemon calls `rejoin` for each row. That is the same wait for the lock, so it
does not matter whether the run is still live or ended while the daemon was away.
"""

import math
import os
import subprocess
from collections.abc import Callable, Generator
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
from ..spawning.folder import RunFolder, Signal
from ..spawning.process_groups import end_group, is_the_runs_group
from ..spawning.process_trees import ProcessTree
from ..spawning.spec import TmuxServer
from ..spawning.start_failures import RESTART_ADVICE, runner_failure
from ..spawning.subprocesses import python_command
from ..spawning.variable_rules import is_terminal_variable, session_environment
from .acp.daemon_connection import ControlSocket
from .build_spec import build_spec, commit_worktree, inherited_variables
from .terminal import tmux

T = TypeVar("T")

# A runner takes a core while it starts, and the daemon must be left one to serve its clients.
_STARTS_AT_ONCE = max(2, (os.cpu_count() or 1) // 2)
_START_SECONDS = 30
_RETRY_SECONDS = 1
_TRANSIENT_ERRORS = (OSError, RuntimeError)  # a shortage of threads raises the latter
_ROOT = Path(__file__).parents[2]
_PACKAGES = ("actors", "cli", "gateway", "storage")


class ProcessLauncher(Launcher):
    """A launcher that runs each session's command or agent as a process.

    With `lends_variables`, this process's variables are the base of each run's environment.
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
        self._inherit = partial(inherited_variables, include_own=lends_variables)
        self._home = Home(home)
        sources = (file for each in _PACKAGES for file in (_ROOT / each).rglob("*.py"))
        self._source_sizes = {file: _size_of(file) for file in map(str, sources)}
        self._starting = trio.Semaphore(_STARTS_AT_ONCE)
        self._threads = trio.CapacityLimiter(math.inf)
        self._live: dict[str, RunFolder] = {}

    def manages(self, session: SessionInfo) -> bool:
        return session.mode != "external"

    async def start(self, launch: Launch) -> Exit:
        if launch.session.agent and not launch.profile:
            cause = f"config.toml has no profile {launch.session.agent} any more"
            return Exit(127, cause, started=False)
        with self._tracking(launch) as folder:
            profile = launch.profile or profile_of(launch.session.command)
            try:
                await self._in_thread(self._check_installation)
                if launch.session.mode != "headless":
                    async with self._starting:
                        last_error = await _last_line(await self._start_in_tmux(launch, folder))
                elif profile.protocol == "acp":
                    last_error = await self._start_acp(launch, folder)
                else:
                    last_error = await self._run_headless(launch, folder)
            except (*_TRANSIENT_ERRORS, MootError) as error:
                return _failed_start(error)
            return await self._wait_for_exit(launch, folder, last_error)

    async def rejoin(self, launch: Launch) -> Exit:
        with self._tracking(launch) as folder:
            if launch.session.mode == "interactive":
                try:
                    await self._retry_in_thread(
                        partial(self._write_spec_if_awaited, launch, folder)
                    )
                except MootError as error:
                    return _failed_start(error)
            return await self._wait_for_exit(launch, folder, "")

    async def stop(self, launch: Launch) -> None:
        await self._signal(RunFolder.of(self._home, launch.run_id), "stop")

    async def hint(self, session: SessionInfo, text: str, *, interrupt: bool) -> None:
        """Signal the runner. It fetches the text itself, since `text` may be stale by then."""
        await trio.lowlevel.checkpoint()  # a `rejoin` that was started beside this call goes first
        if folder := self._live.get(session.id):
            await self._signal(folder, "interrupt" if interrupt else "hint")

    async def forget(self, launch: Launch) -> None:
        RunFolder.of(self._home, launch.run_id).remove()

    async def run_job(self, order: JobOrder) -> JobResult:
        """Do one piece of git work for a worktree, in a thread."""

        def run() -> JobResult:
            from ..worktrees.jobs import run_job  # a daemon with no worktrees never loads it

            return run_job(order.spec, variables, self._home, cancelled)

        variables = self._inherit(order.environment, order.path) | order.env
        await self._retry_in_thread(
            self._check_installation
        )  # the job is run again after the restart
        cancelled = Event()
        try:
            return await self._in_thread(run)
        finally:
            cancelled.set()

    def _check_installation(self) -> None:
        """Raise if a source file has changed size, since a run or job would load different code."""
        for file, size in self._source_sizes.items():
            if _size_of(file) != size:
                raise RuntimeError(f"moot's file {file} has been replaced. {RESTART_ADVICE}")

    async def _wait_for_exit(self, launch: Launch, folder: RunFolder, last_error: str) -> Exit:
        """Wait for the run to end, and commit its work if it has a worktree of its own."""
        session_id, grace = launch.session.id, launch.stop_grace
        exit = await self._retry_in_thread(
            partial(wait_for_outcome, folder, session_id, grace, last_error)
        )
        has_its_own_worktree = launch.worktree and not launch.worktree.slot
        if has_its_own_worktree and exit.started and launch.session.mode == "headless":
            variables = self._inherit(launch.environment, launch.path) | variables_of(launch.env)
            await self._retry_in_thread(
                self._check_installation
            )  # it may have to load the code for git
            if cause := await self._retry_in_thread(partial(commit_worktree, launch, variables)):
                return evolve(exit, code=exit.code or 1, cause=cause)
        return exit

    @contextmanager
    def _tracking(self, launch: Launch) -> Generator[RunFolder]:
        """Yield the run's folder, and list the run as live during the block."""
        folder = self._live[launch.session.id] = RunFolder.of(self._home, launch.run_id)
        try:
            yield folder
        finally:
            del self._live[launch.session.id]

    async def _signal(self, folder: RunFolder, signal: Signal) -> None:
        """Signal a runner, and retry after errors for as long as its run is live."""
        while True:
            with suppress(OSError):
                folder.ring(signal)
                return
            await trio.sleep(_RETRY_SECONDS)
            if all(live.path != folder.path for live in self._live.values()):
                return

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await trio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=self._threads)

    async def _retry_in_thread(self, work: Callable[[], T]) -> T:
        """Retry `work` in a thread until it succeeds. Giving up could start a live run twice."""
        has_warned = False
        while True:
            try:
                return await self._in_thread(work)
            except _TRANSIENT_ERRORS as error:
                if not has_warned:
                    logger.warning("Cannot look after a run for now: %s.", error)
                has_warned = True
            await trio.sleep(_RETRY_SECONDS)

    async def _run_headless(self, launch: Launch, folder: RunFolder) -> str:
        """Start a headless runner, wait until it exits, and return its last line of stderr."""
        async with self._starting:
            launch = await _with_current_budget(launch)
            with await self._prepare(launch, folder) as lock:
                env = self._environment(launch) | {"MOOT_PROMPT_FILE": folder.prompt}
                command = python_command("moot.cli.runners.headless", folder.path)
                runner = await _spawn_runner(command, env, lock)
            last_error = await _last_line(runner.stderr)
        await runner.wait()  # unlike the wait for a lock, this needs no thread
        return last_error

    async def _start_acp(self, launch: Launch, folder: RunFolder) -> str:
        """Hand the run to the session's ACP runner, or start one. Return any start-up error."""
        control = ControlSocket(self._home, launch.session.id)
        with await self._prepare(launch, folder) as lock:
            if await self._in_thread(partial(control.hand_over, folder, lock.fileno())):
                return ""
            async with self._starting:
                await _with_current_budget(launch)
                command = python_command(
                    "moot.cli.runners.acp.runner", folder.path, str(lock.fileno())
                )
                runner = await _spawn_runner(command, self._environment(launch), lock)
                trio.lowlevel.spawn_system_task(runner.wait)  # or it would be left as a zombie
                return await _last_line(runner.stderr)

    async def _prepare(self, launch: Launch, folder: RunFolder) -> BinaryIO:
        """Write the spec and the prompt, and return the file that holds the run's lock."""

        def prepare() -> BinaryIO:
            self._write_spec(launch, folder, None)
            with open(folder.prompt, "w", encoding="utf-8") as prompt:
                print(launch.prompt, file=prompt)
            return open(folder.take_lock(), "rb")

        return await self._in_thread(prepare)

    async def _start_in_tmux(self, launch: Launch, folder: RunFolder) -> trio.abc.ReceiveStream:
        """Start a terminal runner in tmux, and return its stderr.

        tmux passes no descriptor on, so stderr is a named pipe, and the runner takes the lock.
        """
        server = TmuxServer(program=tmux.find_tmux(launch.path), socket=folder.socket)
        await self._in_thread(partial(self._write_spec, launch, folder, server))
        pipe = folder.file("host-stderr")
        os.mkfifo(pipe, 0o600)
        stderr = trio.lowlevel.FdStream(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK))
        command = ["/bin/sh", "-c", 'exec "$@" 2<>"$0"', pipe]
        command += python_command("moot.cli.runners.terminal.runner", folder.path)
        try:
            await self._in_thread(partial(tmux.start, server, command, self._environment(launch)))
        except (*_TRANSIENT_ERRORS, MootError):
            # tmux may have failed after it started the runner.
            if not await self._retry_in_thread(partial(_wait_and_withdraw, folder)):
                stderr.close()
                raise
        else:
            with trio.move_on_after(
                _START_SECONDS
            ):  # until the runner has opened it, it reads empty
                await trio.lowlevel.wait_readable(stderr.fileno())
        return stderr

    def _write_spec_if_awaited(self, launch: Launch, folder: RunFolder) -> None:
        """Write the spec if a `moot run` in a person's terminal holds the lock and waits for it."""
        if os.path.exists(folder.file("lock")) and not (folder.read_spec() or folder.has_begun):
            self._write_spec(launch, folder, None)

    def _write_spec(self, launch: Launch, folder: RunFolder, server: TmuxServer | None) -> None:
        """Write the run's specification, and mark the start of any later run in the log."""
        session = launch.session
        spec = build_spec(
            self._home, launch, self._inherit(launch.environment, launch.path), server
        )
        if session.runs > 1:
            with suppress(OSError):  # a full disk costs the log, not the run
                SessionLog(self._home, session.id).append(b"moot: run %d\n" % session.runs)
        folder.write_spec(spec)

    def _environment(self, launch: Launch) -> dict[str, str]:
        """Return the runner's environment. The run's own might break Python or tmux."""
        session = launch.session
        name = session.name.removeprefix(f"{session.project}::" if session.project else "")
        own = session_environment(self._home, self._url, session.id, name, launch.token)
        return {name: value for name, value in own.items() if not is_terminal_variable(name)}


async def _with_current_budget(launch: Launch) -> Launch:
    """Return the launch with what its budgets have left by now, or raise `over-budget`."""
    if not launch.budget_left:
        return launch
    return evolve(launch, budget_left=(await launch.handle.budget_left()).left)


def _size_of(file: str) -> int | None:
    with suppress(FileNotFoundError):
        return os.stat(file).st_size
    return None


def _failed_start(error: Exception) -> Exit:
    """Return the exit of a run that could not be started."""
    if isinstance(error, MootError) and error.code == "git-failed":  # this is not transient
        return Exit(1, f"it has no worktree: {error.message.rstrip('.')}", started=False)
    return Exit(**runner_failure(error))


async def _spawn_runner(command: list[str], env: dict[str, str], lock: BinaryIO) -> trio.Process:
    """Start a runner in a process session of its own, with the run's lock inherited."""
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
    """Read a runner's stderr until it is up or has failed, and return the last line."""
    assert stderr
    output = b""
    with trio.move_on_after(_START_SECONDS):
        async for data in stderr:
            output += data
    await stderr.aclose()
    return output.decode(errors="replace").strip().rpartition("\n")[2]


def _wait_and_withdraw(folder: RunFolder) -> bool:
    """Wait until no runner is live, keep a late one from starting, and say if the run began."""
    with open(folder.take_lock(), "rb"):
        folder.withdraw_spec()
    return folder.has_begun


def _end_lost_run(folder: RunFolder, session_id: str, grace: float) -> None:
    """End the processes of a run whose runner has died. Of a terminal's, end only the group."""
    group = folder.read("group")
    if not group:  # The runner died before it could write the record.
        ProcessTree(os.path.basename(folder.path)).end(grace)
    elif "marker" in group:
        ProcessTree(group["marker"], group).end(grace)
    elif is_the_runs_group(group, session_id):
        end_group(group["group"], grace)


def wait_for_outcome(
    folder: RunFolder, session_id: str, grace: float, last_error: str = ""
) -> Exit:
    """Block until the run is over, and return its exit. `last_error` is the runner's last line."""
    has_begun = _wait_and_withdraw(folder)
    if record := folder.read("exit"):
        return load({"prompt_taken": False} | record, Exit)  # unless the runner saw it
    if not has_begun:
        return Exit(**runner_failure(last_error or "it was ended before it ran the command"))
    _end_lost_run(folder, session_id, grace)
    return Exit(
        1, "its run was lost: the runner died, or the machine restarted", prompt_taken=False
    )
