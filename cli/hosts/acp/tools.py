"""Gives an agent moot's own tools, and recognises a call of one."""

import os
from importlib.util import find_spec

from ....actors.adapters import full_adapters
from ....actors.adapters.base.acp import MCP_SERVER
from ...agents.allowed_commands import MESSAGING_COMMANDS
from ...agents.primer import primer
from ...runs.folder import Json
from ...runs.python import python_command

_AS_TOOLS = """\
Here the tools of the MCP server `moot` take the place of those shell commands: where a text says \
`moot msg respond ID TEXT`, that is the tool msg_respond. Mail arrives as a prompt."""
_MESSAGING_TOOLS = {
    *("_".join(command.split()[1:]) for command in MESSAGING_COMMANDS),
    *(f"room_context_{verb}" for verb in ("show", "append", "edit", "history")),
}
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
    return [{"name": MCP_SERVER, "command": program, "args": arguments, "env": env}]


def introduction(session_name: str) -> str:
    """What goes before the first Page of a conversation."""
    return "\n\n".join([primer(session_name), *([_AS_TOOLS] if find_spec("mcp") else [])])


def extensions() -> Json:
    """Return the `_meta` that tells agents about moot's tools. Each ignores the others' keys."""
    metas = (adapter.acp.session_meta(_MESSAGING_TOOLS) for adapter in full_adapters())
    return {key: value for meta in metas for key, value in meta.items()}


def is_a_messaging_tool(call: Json) -> bool:
    return any(adapter.acp.calls_one_of(_MESSAGING_TOOLS, call) for adapter in full_adapters())
