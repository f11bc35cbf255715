"""What moot adds to each agent's settings: its hooks, and leave to run its messaging commands."""

import json
import os
from collections.abc import Mapping
from typing import Any

from .events import MATCHERS, MOMENTS

Json = dict[str, Any]
Environment = Mapping[str, str]

# None of these starts a program, or controls a session or the daemon.
MESSAGING_COMMANDS = (
    "moot page",
    "moot primer",
    *(f"moot msg {verb}" for verb in ("send", "inbox", "request", "requests", "respond")),
    *(f"moot msg {verb}" for verb in ("pub", "sub", "ack", "topics", "show", "list", "search")),
    "moot rooms",
    *(f"moot room {verb}" for verb in ("list", "create", "join", "leave", "post", "read")),
    "moot room context",
    *(f"moot session {verb}" for verb in ("list", "show", "return")),
)

CODEX_RULES = "# moot's messaging commands run outside the sandbox, which blocks its socket.\n" + (
    "".join(
        f'prefix_rule(pattern={json.dumps(command.split())}, decision="allow")\n'
        for command in MESSAGING_COMMANDS
    )
)
GEMINI_TOOLS = tuple(f"run_shell_command({command})" for command in MESSAGING_COMMANDS)

_TIMEOUT_SECONDS = 15
_CODEX_LONGEST_GOODBYE_SECONDS = 3
_CODEX_PAGE_TOKENS = 10_000  # its usual limit would cut a full Page that is not in ASCII
_PAGER_TIMEOUT_SECONDS = 20 * 24 * 3600
_PAGER_EVENTS = ("SessionStart", "Stop", "StopFailure", "Notification")

_HOME_VARIABLES = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME"}


def users_folder(agent: str, env: Environment) -> str:
    home = (agent == "gemini" and env.get("GEMINI_CLI_HOME")) or env.get("HOME", "~")
    chosen = env.get(_HOME_VARIABLES.get(agent, "")) or os.path.join(home, f".{agent}")
    return os.path.abspath(os.path.expanduser(chosen))


def folder_of(agent: str, *, user: bool) -> str:
    """Where the agent keeps the user's settings, or this project's."""
    return users_folder(agent, os.environ) if user else os.path.abspath(f".{agent}")


def settings_path(agent: str, *, user: bool) -> str:
    name = "hooks.json" if agent == "codex" else "settings.json"
    return os.path.join(folder_of(agent, user=user), name)


def codex_rules_path(*, user: bool) -> str:
    return os.path.join(folder_of("codex", user=user), "rules", "moot.rules")


def hooks_of(agent: str, *, guard: str = "", pager: bool = False) -> dict[str, list[Json]]:
    hooks: dict[str, list[Json]] = {}
    for event in MOMENTS[agent]:
        hook = {"type": "command", "command": f"{guard}moot hook {agent}"}
        group: Json = {"hooks": [hook | _limits(agent, event)]}
        if pager and event in _PAGER_EVENTS:
            waking = {"asyncRewake": True, "timeout": _PAGER_TIMEOUT_SECONDS}
            group["hooks"].append(hook | {"command": f"{hook['command']} --pager"} | waking)
        matcher = MATCHERS.get((agent, event))
        hooks[event] = [{"matcher": matcher} | group if matcher else group]
    return hooks


def additions_for(agent: str, *, pager: bool = True) -> Json:
    """Objects and lists only, to be merged into the agent's settings."""
    hooks = {"hooks": hooks_of(agent, pager=pager and agent == "claude")}
    if agent == "claude":
        return hooks | {"permissions": {"allow": [f"Bash({c} *)" for c in MESSAGING_COMMANDS]}}
    return hooks | {"tools": {"allowed": list(GEMINI_TOOLS)}} if agent == "gemini" else hooks


def _limits(agent: str, event: str) -> Json:
    if agent == "gemini":
        return {"timeout": _TIMEOUT_SECONDS * 1000}
    if agent == "codex" and event in ("SessionEnd", "Interrupt"):
        return {"timeout": _CODEX_LONGEST_GOODBYE_SECONDS}
    if agent == "codex" and event in ("UserPromptSubmit", "PostToolUse"):
        return {"timeout": _TIMEOUT_SECONDS, "additionalContextLimit": _CODEX_PAGE_TOKENS}
    return {"timeout": _TIMEOUT_SECONDS}
