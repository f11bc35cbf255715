"""The daemon's launcher. Each run gets a host process, which outlives the daemon."""

import math
import os
import shutil
import subprocess
import sys

import psutil
import trio

from ...actors.home import Home
from ...actors.launcher import Exit, Launch, Launcher
from ...actors.views import SessionInfo
from .folder import Json, RunFolder
from .groups import end_group
from .plans import environment_of, plan_of

_CLOCK_SLACK_SECONDS = 5


class ProcessLauncher(Launcher):
    def __init__(self, home: Home) -> None:
        self._home = home
        self._threads = trio.CapacityLimiter(math.inf)

    def manages(self, session: SessionInfo) -> bool:
        return session.mode == "headless"

    async def start(self, launch: Launch) -> Exit:
        if launch.session.agent and not launch.profile:
            cause = f"config.toml has no profile {launch.session.agent} any more"
            return Exit(127, cause, started=False)
        try:
            host = await trio.to_thread.run_sync(self._spawn_host, launch, limiter=self._threads)
        except OSError as error:
            return Exit(127, f"could not start its host: {error}", started=False)
        return await self._wait(launch, host)

    async def rejoin(self, launch: Launch) -> Exit:
        return await self._wait(launch, None)

    async def stop(self, launch: Launch) -> None:
        self._folder(launch).ring("stop")

    async def forget(self, launch: Launch) -> None:
        shutil.rmtree(self._folder(launch).path, ignore_errors=True)

    def _folder(self, launch: Launch) -> RunFolder:
        return RunFolder(self._home.file("runs", launch.run_id))

    def _spawn_host(self, launch: Launch) -> subprocess.Popen[bytes]:
        folder, session = self._folder(launch), launch.session
        lock = folder.take_lock()
        try:
            folder.write("plan", plan_of(self._home, launch))
            with open(folder.prompt, "w", encoding="utf-8") as prompt:
                print(launch.prompt, file=prompt)
            environment = environment_of(self._home, session.id, session.name, launch.token)
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "moot.cli.runs.host", folder.path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=environment | {"MOOT_PROMPT_FILE": folder.prompt},
                pass_fds=[lock],
                start_new_session=True,
            )
        finally:
            os.close(lock)

    async def _wait(self, launch: Launch, host: subprocess.Popen[bytes] | None) -> Exit:
        def wait() -> Exit:
            folder = self._folder(launch)
            os.close(folder.take_lock())
            if host:
                host.wait()
            return _exit_of(folder, launch.stop_grace)

        return await trio.to_thread.run_sync(wait, abandon_on_cancel=True, limiter=self._threads)


def _exit_of(folder: RunFolder, grace: float) -> Exit:
    if record := folder.read("exit"):
        return Exit(**record)
    group = folder.read("group")
    if group is None:
        return Exit(1, "its host never started it", started=False)
    if _is_still_ours(group):
        end_group(group["group"], grace)
    return Exit(1, "its run was lost: the host died, or the machine restarted")


def _is_still_ours(group: Json) -> bool:
    """A process id may have passed to a stranger, above all after a reboot."""
    try:
        born = psutil.Process(group["group"]).create_time()
    except psutil.NoSuchProcess:
        born = psutil.boot_time()
    return born < group["since"] + _CLOCK_SLACK_SECONDS
