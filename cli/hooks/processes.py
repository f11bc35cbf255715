"""Lookups of an agent in the process tree. psutil is slow to import, so few hooks use these."""

import os
import subprocess
from contextlib import suppress
from itertools import pairwise
from typing import IO

import psutil

from ...actors.adapters import adapters_owning
from ...actors.adapters.base import LightAdapter
from ...actors.base import processes
from ...gateway.client.variables import IDENTITY_VARIABLES, client_variables
from ..spawning.subprocesses import python_command
from .bindings import Binding

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "fish"}


def find_agent_process(adapter: LightAdapter) -> psutil.Process:
    """Return the agent that ran this hook. Wrappers such as `timeout` may lie in between."""
    ancestors = psutil.Process().parents()
    if found := adapter.find_process(ancestors):
        return found
    for child, parent in pairwise([psutil.Process(), *ancestors]):
        with suppress(psutil.Error):
            if not _is_wrapper(parent.cmdline(), child.cmdline()):
                return parent
    return ancestors[0]


def _is_wrapper(command: list[str], inner: list[str]) -> bool:
    """Return whether a command is a shell, or has the inner command among its arguments."""
    program, *arguments = command or [""]
    return (
        os.path.basename(program) in _SHELLS
        or any("moot hook " in argument for argument in arguments)
        or arguments[-1:] == inner[-1:]
    )


def is_alive(binding: Binding) -> bool:
    return processes.is_alive(binding.pid, binding.born)


def has_inherited_identity(agent: psutil.Process) -> bool:
    """Return whether the agent was started in another agent's shell, and shares its identity."""
    identity = {k: v for k, v in client_variables().items() if k in IDENTITY_VARIABLES}
    with suppress(psutil.Error):
        variables = agent.environ()
        is_in_a_shell = any(each.shell_variable in variables for each in adapters_owning(variables))
        if is_in_a_shell and (parent := agent.parent()):
            return identity.items() <= parent.environ().items()
    return False


def nearest_above(bindings: list[Binding]) -> list[Binding]:
    """Return the bindings of the closest agent among this process's ancestors."""
    for parent in psutil.Process().parents():
        if found := [b for b in bindings if b.pid == parent.pid and is_alive(b)]:
            return found
    return []


def start_detached(module: str, *arguments: str, stdin: IO[bytes] | None = None) -> None:
    """Start a module of moot's that outlives this hook, and keeps none of its pipes open."""
    command, null = python_command(module, *arguments), subprocess.DEVNULL
    subprocess.Popen(command, stdin=stdin or null, stdout=null, stderr=null, start_new_session=True)
