"""Running a set-up or a check within its time limit, and killing processes left in a worktree."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from threading import Event

import psutil

from ...actors.adapters.base.last_lines import without_terminal_codes
from ...actors.base.units import format_duration
from ..spawning.process_groups import group_record, signal_group
from ..spawning.process_trees import ProcessTree
from ..spawning.variable_rules import RUN_VARIABLE
from .workspace import WORKTREE_VARIABLE

_OUTPUT_BYTES = 8000
_POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 0.5  # for the rest of a longer one, this process was frozen or asleep
_GRACE_SECONDS = 0.5
_SERVICE_GRACE_SECONDS = 2
_ACP_RUNNER = "moot.cli.runners.acp.runner"
# Standard input is a pipe that moot never writes to. When moot dies it closes, and the watcher in
# the background kills the command's process group. So no check outlives its daemon.
_WATCHDOG_SCRIPT = (
    'exec 3<&0 </dev/null; ({ read _ <&3; kill -9 0; } >/dev/null 2>&1 &); exec "$@" 3<&-'
)


class JobCancelled(Exception):
    """The exception that ends a job which is no longer wanted."""


def run_command(
    command: str,
    folder: str,
    env: Mapping[str, str],
    time_limit: float,
    cancelled: Event,
    *,
    may_leave_services: bool,
) -> tuple[str, str]:
    """Run a shell command until it exits, times out or is cancelled, and kill its processes.

    `env` has their marker. With `may_leave_services`, a command that passes keeps those that have
    left its process group.

    Return words that complete "The check …" (or "" if it passed), and the end of its output.
    """
    left, now, output = time_limit, time.monotonic(), bytearray()
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG_SCRIPT, "sh", "/bin/sh", "-c", command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=folder,
        env=env,
        start_new_session=True,
    ) as process:
        assert process.stdout
        pipe, code = process.stdout.fileno(), None
        tree = ProcessTree(env[RUN_VARIABLE], group_record(process.pid), is_parent=True)
        try:
            while process.poll() is None and left > 0:
                if cancelled.is_set():
                    raise JobCancelled
                if not _read_tail(output, pipe):
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_POLL_SECONDS)
                before, now = now, time.monotonic()
                left -= min(now - before, _LONGEST_POLL_SECONDS)
            code = process.poll()
        finally:
            if not (may_leave_services and code == 0):
                tree.end(0)
            signal_group(process.pid, signal.SIGKILL)
        deadline = time.monotonic() + _GRACE_SECONDS  # a process that was spared may keep writing
        while time.monotonic() < deadline and _read_tail(output, pipe):
            pass
    text = without_terminal_codes(output.decode(errors="replace")).replace("\0", "").strip("\n")
    if len(output) == _OUTPUT_BYTES:
        text = text.partition("\n")[2] or text
    if code is None:
        return f"took longer than its limit of {format_duration(time_limit)}", text
    if code < 0:
        return f"died of signal {-code}", text
    return f"failed with exit code {code}" if code else "", text


def _read_tail(output: bytearray, pipe: int) -> bool:
    """Wait briefly for output, and keep only its end. Return False once the pipe has closed."""
    poll = select.poll()  # `select` cannot take the high descriptors of a busy daemon
    poll.register(pipe, select.POLLIN)
    if not poll.poll(_POLL_SECONDS * 1000):
        return True
    data = os.read(pipe, 1 << 16)
    output += data
    del output[:-_OUTPUT_BYTES]
    return bool(data)


def kill_background_processes(worktree: str) -> None:
    """Kill what is still running from a worktree's earlier runs and checks, and could edit it.

    Each of those ends its own processes, unless its daemon or host has died first.
    """
    ProcessTree(worktree, variable=WORKTREE_VARIABLE, spares=_is_below_an_acp_runner).end(0)


def end_services(worktree: str) -> None:
    """End the processes that a worktree's set-ups have left running."""
    ProcessTree(command_marker("setup", worktree)).end(_SERVICE_GRACE_SECONDS)


def command_marker(kind: str, worktree: str) -> str:
    """Return the value of `MOOT_RUN` for a worktree's set-ups, or for its checks."""
    return f"{kind}:{worktree}"


def _is_below_an_acp_runner(process: psutil.Process) -> bool:
    """Return whether a process is an ACP agent that waits for its next turn, or a server of its."""
    with suppress(psutil.Error):
        return any(map(_is_acp_runner, process.parents()))
    return False


def _is_acp_runner(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return _ACP_RUNNER in process.cmdline()
    return False
