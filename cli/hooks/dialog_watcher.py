"""A process that reports when the person has answered an agent's dialog, since no hook does.

Without it the session would be `needs-input`, and raise an alert, while an approved command runs.
"""

import json
import sys
import tempfile
import time
from contextlib import closing, suppress

import psutil

from ...gateway.client.blocking import BlockingClient
from ...gateway.client.endpoint import Endpoint, Json
from ...storage.errors import MootError
from .approvals import withdraw_answered_approvals
from .bindings import Binding, lock_bindings
from .processes import is_alive, start_detached

_POLL_SECONDS = 1
_CALL_TIMEOUT_SECONDS = 1  # hooks wait for the lock meanwhile


def start_watcher(event: Json, binding: Binding) -> None:
    """Start a watcher if the answer will show: in the agent's own state, or as a new process."""
    command = binding.adapter.command_in_dialog(event)
    state = binding.adapter.own_state(binding.pid)
    if not (command or state):
        return
    dialog = {
        "conversation": binding.conversation,
        "agent_id": event.get("agent_id") or "",
        "command": command,
        "was_open": state == "needs-input",
        "earlier": [p.pid for p in _processes_running(command, binding)] if command else [],
    }
    with tempfile.TemporaryFile() as file:  # a command may be too long for an argument or a pipe
        file.write(json.dumps(dialog).encode())
        file.seek(0)
        start_detached("moot.cli.hooks.dialog_watcher", stdin=file)


def _processes_running(command: str, binding: Binding) -> set[psutil.Process]:
    """Find the command below the agent. A shell may have wrapped it, or become a part of it."""
    found: set[psutil.Process] = set()
    for process in psutil.Process(binding.pid).children(recursive=True):
        with suppress(psutil.Error):
            line = " ".join(process.cmdline())
            if line and (command in line or line in command):
                found.add(process)
    return found


def _report_answered(state: str, before: Binding, dialog: Json, client: BlockingClient) -> bool:
    """Record the dialog as closed. Return False if a hook has changed the notes meanwhile."""
    with lock_bindings(before.home):
        binding = Binding.read(before.home, before.conversation)
        if not binding or binding.notes != before.notes:
            return False
        binding.notes["asking"].remove(dialog["agent_id"])
        if not binding.notes["asking"]:
            client.call("session.report", {"state": state})
        binding.write()
    return True


def _watch(endpoint: Endpoint, dialog: Json) -> None:
    """Poll until the dialog is answered or the agent exits, and report an answer."""
    was_open: bool = dialog["was_open"]
    while binding := Binding.read(endpoint.home, dialog["conversation"]):
        if not (is_alive(binding) and dialog["agent_id"] in (binding.notes.get("asking") or ())):
            return
        time.sleep(_POLL_SECONDS)
        if dialog["command"]:
            running = {process.pid for process in _processes_running(dialog["command"], binding)}
            state = "working" if running.difference(dialog["earlier"]) else ""
        else:
            state = binding.adapter.own_state(binding.pid)
        was_open |= state == "needs-input"
        has_approvals = dialog["agent_id"] in (binding.notes.get("approvals") or {}).values()
        # The operator may be asked before the dialog opens, and that must not be withdrawn.
        if state in ("", "needs-input") or (has_approvals and not was_open):
            continue
        client = BlockingClient(binding.applied_to(endpoint), 0, timeout=_CALL_TIMEOUT_SECONDS)
        with closing(client), suppress(MootError):  # it tries again until the daemon is back
            if has_approvals:
                withdraw_answered_approvals(dialog, binding, client)
            elif _report_answered(state, binding, dialog, client):
                return


if __name__ == "__main__":
    with suppress(psutil.NoSuchProcess):
        _watch(Endpoint.from_environment(), json.load(sys.stdin))
