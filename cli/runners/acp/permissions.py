"""Decides on an agent's request for permission: by the run's grant, or by asking the operator."""

import json
import os
import shlex
from contextlib import suppress
from typing import cast

import trio

from ....actors.adapters import full_adapters
from ....actors.adapters.base.permissions import Grant, ToolCalls
from ....actors.base.home import Home
from ....storage.addresses import new_key
from ....storage.errors import MootError
from ...spawning.folder import Json
from .daemon_connection import call_daemon

_RECONNECT_SECONDS = 60
_REPORT_SECONDS = 1
_TITLE_CHARACTERS = 200
EDIT_KINDS = ("edit", "delete", "move")

CANCELLED = {"outcome": {"outcome": "cancelled"}}


def is_granted(call: Json, grant: Grant, cwd: str) -> bool:
    """Return whether a tool call edits inside the worktree, or is a command of the grant."""
    if call.get("kind") in EDIT_KINDS:
        paths = [os.path.realpath(os.path.join(cwd, path)) for path in _paths_of(call)]
        is_inside = all(path.startswith(grant.worktree + os.sep) for path in paths)
        touches_git = any(".git" in path.split(os.sep) for path in paths)
        return bool(grant.worktree and paths) and is_inside and not touches_git
    return call.get("kind") == "execute" and grant.covers(_command_of(call))


def note_refusal(call: Json, calls: ToolCalls) -> None:
    """Record a refused call in `calls`, as an edit, a command or another tool."""
    if call.get("kind") in EDIT_KINDS:
        calls.refuse_edit(", ".join(_paths_of(call)))
    elif call.get("kind") == "execute" and (command := _command_of(call)):
        calls.refuse_command(command)
    else:
        calls.refuse_tool(str(call.get("title") or call.get("kind") or "a tool"))


def answer_with(options: list[Json], *, allow: bool) -> Json:
    """Return the answer that allows or rejects this one call, never a lasting option."""
    wanted = "allow_once" if allow else "reject_once"
    chosen = next((option["optionId"] for option in options if option["kind"] == wanted), None)
    return CANCELLED if chosen is None else {"outcome": {"outcome": "selected", "optionId": chosen}}


async def ask_the_operator(home: Home, call: Json, cwd: str) -> str:
    """Ask for an approval, and return the verdict. Only `approved` allows the call."""
    # Some agents give no input, and say what they would do in the title or the content.
    shown = {key: call[key] for key in ("title", "rawInput", "content") if call.get(key)}
    tool = str(call.get("title") or call.get("kind") or "a tool")[:_TITLE_CHARACTERS]
    asking = {"tool": tool, "input": json.dumps(shown), "cwd": cwd, "key": new_key()}
    try:
        asked = await call_daemon(home, "approval.ask", asking, _RECONNECT_SECONDS)
        wait = {"request_id": asked["request_id"], "timeout": asked["expires_in"]}
        decision = await call_daemon(home, "approval.wait", wait, asked["expires_in"])
    except MootError as error:
        return f"not asked ({error})"
    with suppress(MootError), trio.move_on_after(_REPORT_SECONDS):
        await call_daemon(home, "session.report", {"state": "working"}, reconnect_timeout=0)
    return "expired" if decision["verdict"] == "pending" else decision["verdict"]


def _paths_of(call: Json) -> list[str]:
    locations: list[Json] = [*(call.get("locations") or ()), *(call.get("content") or ())]
    return list(
        dict.fromkeys(str(location["path"]) for location in locations if location.get("path"))
    )


def _command_of(call: Json) -> str:
    """Return a call's shell command, or "". A title is no evidence, since a model may choose it."""
    for adapter in full_adapters():
        if found := adapter.acp.command_outside_input(call):
            return found
    arguments: Json = call.get("rawInput") or {}
    command: object = arguments.get("command", "")
    if not isinstance(command, list):
        return str(command)
    words = list(map(str, cast(list[object], command)))
    is_a_shell = len(words) == 3 and os.path.basename(words[0]) in ("sh", "bash", "zsh")
    return words[2] if is_a_shell and words[1] in ("-c", "-lc") else shlex.join(words)
