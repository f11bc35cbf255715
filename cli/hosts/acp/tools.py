"""Gives an agent moot's own tools, and recognises a call of one."""

import os
from importlib.util import find_spec

from ...agents.primer import primer
from ...agents.settings import MESSAGING_COMMANDS
from ...runs.folder import Json
from ...runs.python import python_command

_SERVER = "moot"
_AS_TOOLS = """\
Here the tools of the MCP server `moot` take the place of those shell commands: where a text says \
`moot msg respond ID TEXT`, that is the tool msg_respond. Mail arrives as a prompt."""
_MESSAGING_TOOLS = {
    *("_".join(command.split()[1:]) for command in MESSAGING_COMMANDS),
    *(f"room_context_{verb}" for verb in ("show", "append", "edit", "history")),
}
_AS_GEMINI_NAMES_THEM = {f"mcp_{_SERVER}_{tool}" for tool in _MESSAGING_TOOLS}
_SERVER_START_SECONDS = 30
_PASSED_ON = ("MOOT_HOME", "MOOT_TOKEN", "MOOT_URL", "SSL_CERT_FILE")


def mcp_servers(path: str) -> list[Json]:
    """None without the `mcp` extra. An agent gives a server few of its own variables."""
    if not find_spec("mcp"):
        return []
    program, *arguments = python_command("moot.cli", "mcp")
    variables = {"PATH": path} | {
        name: os.environ[name] for name in _PASSED_ON if name in os.environ
    }
    env = [{"name": name, "value": value} for name, value in variables.items()]
    return [{"name": _SERVER, "command": program, "args": arguments, "env": env}]


def introduction(session_name: str) -> str:
    """What goes before the first Page of a conversation."""
    return "\n\n".join([primer(session_name), *([_AS_TOOLS] if find_spec("mcp") else [])])


def extensions() -> Json:
    """What the adapters need to hear about moot's tools. Any other agent ignores `_meta`."""
    allowed = [f"mcp__{_SERVER}__{tool}" for tool in sorted(_MESSAGING_TOOLS)]
    return {
        "claudeCode": {"options": {"allowedTools": allowed}},
        # Codex would otherwise take its first prompt before it has the tools.
        "mcpStartupAwaitTimeoutMs": _SERVER_START_SECONDS * 1000,
    }


def is_a_messaging_tool(call: Json) -> bool:
    """The protocol does not name a call's tool, so this knows how Gemini and Codex do it.

    A title is no evidence, since a model can choose that of a shell command.
    """
    meta: Json = call.get("_meta") or {}
    if meta.get("is_mcp_tool_call"):
        return (
            call["rawInput"]["server"] == _SERVER and call["rawInput"]["tool"] in _MESSAGING_TOOLS
        )
    geminis_name = call["toolCallId"].partition("__")[0]
    return call.get("kind") == "other" and geminis_name in _AS_GEMINI_NAMES_THEM
