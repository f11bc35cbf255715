"""Greets an agent, logs it in, and resumes its conversation or begins one."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec

import trio

from ....actors.adapters import AGENT_NAMES, full_adapter, full_adapters
from ....actors.adapters.base.acp import MCP_SERVER
from ....actors.adapters.base.adapter import Adapter
from ....actors.base.version import VERSION
from ...hooks.allowed_commands import MESSAGING_COMMANDS
from ...hooks.primer import primer
from ...spawning.folder import Json
from ...spawning.spec import RunSpec
from ...spawning.subprocesses import python_command
from .agent import Agent, AgentFailed, Refusal

_AS_TOOLS = """\
Here the tools of the MCP server `moot` take the place of those shell commands: where a text says \
`moot msg respond ID TEXT`, that is the tool msg_respond. Mail arrives as a prompt."""
_MESSAGING_TOOLS = {
    *("_".join(command.split()[1:]) for command in MESSAGING_COMMANDS),
    *(f"room_context_{verb}" for verb in ("show", "append", "edit", "history")),
}
# An agent passes few of its own variables on to an MCP server.
_PASSED_ON = ("MOOT_HOME", "MOOT_TOKEN", "MOOT_URL", "SSL_CERT_FILE")
_PROTOCOL_VERSION = 1
_RESOURCE_NOT_FOUND = -32002
_GREETING_SECONDS = 30
_OPENING_SECONDS = 120  # an agent starts its tools, and may replay a long conversation
_NO_SUCH_CONVERSATION = (
    r"(?i)\b(session|conversation)( \S+)? (not found|does not exist)"
    r"|\b(no such|unknown) (session|conversation)"
)


def mcp_servers(path: str) -> list[Json]:
    """Return the entry for moot's MCP server, or no entries without the `mcp` extra."""
    if not find_spec("mcp"):
        return []
    program, *arguments = python_command("moot.cli", "mcp")
    variables = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    env = [{"name": name, "value": value} for name, value in ({"PATH": path} | variables).items()]
    return [{"name": MCP_SERVER, "command": program, "args": arguments, "env": env}]


def introduction(session_name: str) -> str:
    """Return the text that goes before the first Page of a conversation."""
    return "\n\n".join([primer(session_name), *([_AS_TOOLS] if find_spec("mcp") else [])])


def is_a_messaging_tool(call: Json) -> bool:
    return any(adapter.acp.calls_one_of(_MESSAGING_TOOLS, call) for adapter in full_adapters())


class Handshake:
    """The opening of a conversation with an agent that was started with the variables `env`."""

    def __init__(self, agent: Agent, env: Json, log: Callable[[str], None]) -> None:
        self.adapter = Adapter("")  # The default holds until the agent names itself.
        self._agent = agent
        self._env = env
        self._log = log
        self._capabilities: Json = {}
        self._login_methods: list[Json] = []

    async def open(self, spec: RunSpec) -> tuple[str, bool]:
        """Resume or begin the conversation, and return its id and whether it is new."""
        await self._initialize()
        servers = mcp_servers(spec.env["PATH"])
        if not servers:
            self._log("moot: without the extra `mcp`, the agent has only the shell commands")
        meta: Json = {}
        for adapter in full_adapters():  # Each agent ignores the others' keys.
            meta |= adapter.acp.session_meta(_MESSAGING_TOOLS)
        params = {"cwd": spec.cwd, "mcpServers": servers, "_meta": meta}
        id = spec.resumes
        opened = await self._resume(id, params) if id else None
        is_new = opened is None
        if opened is None:
            opened = await self._call_logged_in("session/new", params)
            id = str(opened["sessionId"])
        if spec.model:
            await self._choose_model(id, opened, spec.model)
        return id, is_new

    async def log_in(self) -> bool:
        """Have the agent take an API key from its environment. Return False if it cannot."""
        ids = (str(each["id"]) for each in self._login_methods if each.get("type") != "terminal")
        method = next((id for id in ids if re.search("api.?key", id, re.IGNORECASE)), "")
        folder = self.adapter.users_folder(self._env)
        if method and self.adapter.acp.may_use_api_key(self._env, folder):
            try:
                await self._call("authenticate", {"methodId": method})
                return True
            except Refusal as refusal:
                self._log(f"moot: the agent could not log in with an API key: {refusal}")
        return False

    async def _choose_model(self, id: str, opened: Json, model: str) -> Json:
        """Set the conversation's model. `opened` is the result of the call that opened it."""
        options: Sequence[Json] = opened.get("configOptions") or ()
        for option in options:
            if option.get("category") == "model":
                choice = {"sessionId": id, "configId": option["id"], "value": model}
                return await self._call("session/set_config_option", choice)
        return await self._call("session/set_model", {"sessionId": id, "modelId": model})

    async def _initialize(self) -> None:
        """Check the protocol version, and note the agent's adapter, capabilities and logins."""
        greeting: Json = {
            "protocolVersion": _PROTOCOL_VERSION,
            # Without notices, an agent's own warnings could not be told from its model's text.
            "clientCapabilities": {"session": {"notices": {}}},
            "clientInfo": {"name": "moot", "version": VERSION},
        }
        answer = await self._call("initialize", greeting, _GREETING_SECONDS)
        if (version := int(answer["protocolVersion"])) != _PROTOCOL_VERSION:
            raise AgentFailed(f"it speaks version {version} of the protocol, and moot version 1")
        agent_info: Json = answer.get("agentInfo") or {}
        known = (full_adapter(name) for name in AGENT_NAMES if name in str(agent_info.get("name")))
        self.adapter = next(known, self.adapter)
        self._capabilities = answer.get("agentCapabilities") or {}
        self._login_methods = answer.get("authMethods") or []

    async def _resume(self, id: str, params: Json) -> Json | None:
        """Resume a conversation. Return the agent's answer, or None if it is gone for good.

        Any other error may be transient, so it fails this start and the conversation is kept.
        """
        can_resume = self._offers("resume")  # which spares the replay that `load` makes
        why = "the agent cannot load one"
        if can_resume or self._capabilities.get("loadSession"):
            method = "session/resume" if can_resume else "session/load"
            try:
                return await self._call_logged_in(method, params | {"sessionId": id})
            except Refusal as refusal:
                if refusal.needs_login or not await self._is_lost(id, params["cwd"], refusal):
                    raise
                why = str(refusal)
        self._log(f"moot: a new conversation starts, since the last is lost: {why}")
        return None

    async def _is_lost(self, id: str, cwd: str, refusal: Refusal) -> bool:
        """Return whether a refusal to resume means that the conversation no longer exists."""
        if refusal.code == _RESOURCE_NOT_FOUND:
            return True
        if pattern := self.adapter.acp.lost_pattern:
            return bool(re.search(pattern, str(refusal)))
        if self._offers("list"):  # Some agents give the same error whatever went wrong.
            with suppress(Refusal), trio.move_on_after(_OPENING_SECONDS):
                return not await self._is_listed(id, cwd)
        return bool(re.search(_NO_SUCH_CONVERSATION, str(refusal)))

    async def _is_listed(self, id: str, cwd: str) -> bool:
        """Return whether the agent lists the conversation `id` among those of `cwd`."""
        params = {"cwd": cwd}
        while True:
            page = await self._agent.call("session/list", params)
            if any(listed["sessionId"] == id for listed in page["sessions"]):
                return True
            if not page.get("nextCursor"):
                return False
            params = {"cwd": cwd, "cursor": page["nextCursor"]}

    def _offers(self, capability: str) -> bool:
        offered: Json = self._capabilities.get("sessionCapabilities") or {}
        return offered.get(capability) is not None

    async def _call_logged_in(self, method: str, params: Json) -> Json:
        """Call a method. Log in only if the agent demands it, to leave a working login alone."""
        try:
            return await self._call(method, params)
        except Refusal as refusal:
            if not (refusal.needs_login and await self.log_in()):
                raise
        return await self._call(method, params)

    async def _call(self, method: str, params: Json, seconds: float = _OPENING_SECONDS) -> Json:
        with trio.move_on_after(seconds):
            return await self._agent.call(method, params)
        raise AgentFailed(f"it did not answer `{method}` within {seconds} s")
