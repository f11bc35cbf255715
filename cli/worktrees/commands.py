"""Runs a set-up or a check, and ends the processes that are left in a worktree."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from threading import Event
from typing import NamedTuple

import psutil

from ...actors.base.durations import format_duration
from ...actors.base.processes import birth_of, is_alive
from ..runs.groups import signal_group
from ..runs.scanner import without_terminal_codes
from .environment import WORKTREE_VARIABLE

_OUTPUT_BYTES = 8000
_POLL_SECONDS = 0.05
_LAST_OUTPUT_SECONDS = 0.5
_ACP_RUNNER = "moot.cli.hosts.acp.host"
# Standard input is a pipe that moot never writes to. When moot dies it closes, and the watcher in
# the background kills the command's process group. So no check outlives its daemon.
_WATCHED = 'exec 3<&0 </dev/null; ({ read _ <&3; kill -9 0; } >/dev/null 2>&1 &); exec "$@" 3<&-'


class CalledOff(Exception):
    """The job is no longer wanted."""


class Outcome(NamedTuple):
    """How a set-up or a check ended.

    `failure` completes "The check …", and is empty if it passed. `output` is only the end.
    """

    failure: str
    output: str


def run_command(
    command: str, folder: str, env: Mapping[str, str], time_limit: float, called_off: Event
) -> Outcome:
    """Runs a shell command until it exits, its time is up or it is called off."""
    deadline, output = time.monotonic() + time_limit, bytearray()
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHED, "sh", "/bin/sh", "-c", command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=folder,
        env=env,
        start_new_session=True,
    ) as process:
        assert process.stdout
        pipe = process.stdout.fileno()
        try:
            while process.poll() is None and time.monotonic() < deadline:
                if called_off.is_set():
                    raise CalledOff
                if not _read_into(output, pipe):
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_POLL_SECONDS)
            code = process.poll()
        finally:
            signal_group(process.pid, signal.SIGKILL)
        deadline = time.monotonic() + _LAST_OUTPUT_SECONDS  # a process that escaped may write on
        while time.monotonic() < deadline and _read_into(output, pipe):
            pass
    text = without_terminal_codes(output.decode(errors="replace")).replace("\0", "").strip("\n")
    if len(output) == _OUTPUT_BYTES:
        text = text.partition("\n")[2] or text
    return Outcome(_failure_of(code, time_limit), text)


def _read_into(output: bytearray, pipe: int) -> bool:
    """Keeps the end of what a pipe gives within a moment. Returns false once it has closed."""
    if not _is_readable(pipe):
        return True
    data = os.read(pipe, 1 << 16)
    output += data
    del output[:-_OUTPUT_BYTES]
    return bool(data)


def _is_readable(pipe: int) -> bool:
    poll = select.poll()  # `select` cannot take the high descriptors of a busy daemon
    poll.register(pipe, select.POLLIN)
    return bool(poll.poll(_POLL_SECONDS * 1000))


def _failure_of(code: int | None, time_limit: float) -> str:
    if code is None:
        return f"took longer than its limit of {format_duration(time_limit)}"
    if code < 0:
        return f"died of signal {-code}"
    return f"failed with exit code {code}" if code else ""


def end_leftover_processes(worktree: str) -> None:
    """Kills what agents and checks have left running in a worktree, which could still edit it.

    An ACP agent that waits for its next turn is spared, with its tool servers.
    """
    leftovers: list[tuple[int, float]] = []
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            is_from_here = process.environ().get(WORKTREE_VARIABLE) == worktree
            if is_from_here and not any(map(_is_an_acp_runner, process.parents())):
                birth = birth_of(pid)
                process.kill()
                leftovers.append((pid, birth))
    deadline = time.monotonic() + _LAST_OUTPUT_SECONDS
    while any(is_alive(*each) for each in leftovers) and time.monotonic() < deadline:
        time.sleep(0.002)


def _is_an_acp_runner(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return _ACP_RUNNER in process.cmdline()
    return False
