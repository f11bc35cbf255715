"""The protocol's side of a session: it opens the agent's conversation, and prompts it."""

import os
import re
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from ....actors.base.version import VERSION
from ...agents.adapters.acp import model_request
from ...runs.accounts import kind_of_error
from ...runs.folder import Json
from ...runs.identity import set_for_this_host
from .agent import OF_AN_ODD_MESSAGE, Agent, Broken, Refusal
from .permissions import CANCELLED
from .tools import extensions, introduction, mcp_servers
from .transcript import Transcript
from .turn import Turn

_PROTOCOL_VERSION = 1
_AUTHENTICATION_REQUIRED = -32000
_GREETING_SECONDS = 30
_OPENING_SECONDS = 120  # it starts its tool servers, and may replay a long conversation
# Claude Code would attach each file that a prompt mentions.
_VERBATIM = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}


class Conversation:
    """moot offers no files and no terminals, so of the agent's requests it serves only one."""

    def __init__(self, transcript: Transcript) -> None:
        self.agent: Agent | None = None
        self.id = ""
        self._transcript = transcript
        self._turn: Turn | None = None
        self._agents_name = ""
        self._is_new = False

    def log(self, text: str) -> None:
        self._transcript.line(text)

    def hear(self, method: str, params: Json) -> None:
        """Between turns there is only the replay of what the log has already."""
        if method == "session/update" and self._turn:
            self._turn.hear(params["update"])

    def handler_of(self, method: str) -> Callable[[Json], Awaitable[Json]] | None:
        return self._permit if method == "session/request_permission" else None

    async def start(self, plan: Json, nursery: trio.Nursery) -> None:
        env = plan["inherited"] | set_for_this_host() | _VERBATIM | plan["env"]
        self.agent = await Agent.start(plan["command"], plan["cwd"], env, self, nursery)

    async def open(self, plan: Json) -> Json | None:
        """Takes up the conversation in the plan, or begins one. Returns any failure's record."""
        assert self.agent
        try:
            capabilities = await self._greet()
            id, opened = await self._open(plan, capabilities)
            if model := plan["model"]:
                await self._call_within(_OPENING_SECONDS, *model_request(id, opened, model))
            self.id = id
        except Refusal as refusal:
            if refusal.code == _AUTHENTICATION_REQUIRED:
                return _provider_error(refusal)
            return _failed_start(f"it refused to open a conversation: {refusal}")
        except OF_AN_ODD_MESSAGE:
            return _failed_start("it does not keep to the Agent Client Protocol")
        except Broken as why:
            return _failed_start(f"{why}{_quoting(self.agent)}")
        return None

    async def prompt(self, plan: Json) -> Json:
        """Returns the run's exit record once the agent has ended its turn."""
        assert self.agent
        texts = [introduction(os.environ["MOOT_SESSION_NAME"])] if self._is_new else []
        text = "\n\n".join([*texts, self._verbatim(plan["prompt"])])
        turn = self._turn = Turn(plan, self._transcript)
        try:
            params = {"sessionId": self.id, "prompt": [{"type": "text", "text": text}]}
            result = await self.agent.call("session/prompt", params)
            record = _outcome_of(result, turn) | {"usage": _usage_in(result, self._agents_name)}
        except Refusal as refusal:
            record = _provider_error(refusal)
        except Broken as why:
            record = {"code": 1, "cause": f"its agent broke off: {why}{_quoting(self.agent)}"}
        finally:
            turn.withdraw_requests()
            self._turn = None
        self._is_new &= bool(record["code"])  # an agent may drop a prompt that did not end well
        cost = turn.cost_so_far if type(turn.cost_so_far) in (int, float) else None
        record |= turn.calls.record()
        return record | {"totals": {"conversation": self.id, "usage": {"cost_usd": cost}}}

    def cancel(self) -> None:
        if self.agent and self._turn:
            self.agent.notify("session/cancel", {"sessionId": self.id})
            self._turn.withdraw_requests()

    @property
    def is_prompted(self) -> bool:
        return self._turn is not None

    async def _permit(self, request: Json) -> Json:
        return await self._turn.permit(request) if self._turn else CANCELLED

    async def _greet(self) -> Json:
        greeting = {
            "protocolVersion": _PROTOCOL_VERSION,
            "clientCapabilities": {},
            "clientInfo": {"name": "moot", "version": VERSION},
        }
        answer = await self._call_within(_GREETING_SECONDS, "initialize", greeting)
        if (version := answer["protocolVersion"]) != _PROTOCOL_VERSION:
            raise Broken(f"it speaks version {version} of the protocol, and moot version 1")
        agent_info: Json = answer.get("agentInfo") or {}
        self._agents_name = str(agent_info.get("name"))
        return answer.get("agentCapabilities") or {}

    async def _open(self, plan: Json, capabilities: Json) -> tuple[str, Json]:
        """Returns the conversation's id, and the agent's answer to opening it."""
        servers = mcp_servers(plan["env"]["PATH"])
        setting = {"cwd": plan["cwd"], "mcpServers": servers, "_meta": extensions()}
        if not servers:
            self.log("moot: without the extra `mcp`, the agent has only the shell commands")
        if earlier := plan["resumes"]:
            try:
                if not capabilities.get("loadSession"):
                    raise Refusal("it cannot load one")
                load = setting | {"sessionId": earlier}
                return earlier, await self._call_within(_OPENING_SECONDS, "session/load", load)
            except Refusal as refusal:
                if refusal.code == _AUTHENTICATION_REQUIRED:
                    raise
                self.log(f"moot: a new conversation starts, since the last is lost: {refusal}")
        self._is_new = True
        opened = await self._call_within(_OPENING_SECONDS, "session/new", setting)
        return str(opened["sessionId"]), opened

    async def _call_within(self, seconds: float, method: str, params: Json) -> Json:
        assert self.agent
        with trio.move_on_after(seconds):
            return await self.agent.call(method, params)
        raise Broken(f"it did not answer `{method}` within {seconds} s")

    def _verbatim(self, page: str) -> str:
        """Codex would attach each skill that a prompt mentions, and has no way to say no."""
        return re.sub(r"\$(?=[\w:-])", r"$\\", page) if "codex" in self._agents_name else page


def _outcome_of(result: Json, turn: Turn) -> Json:
    """Only a turn that ran to its end has read its mail, since an agent may drop any other."""
    match result.get("stopReason"):
        case "cancelled" if not turn.may_end_early:
            return {"code": 143, "cause": "its agent called the turn off"}
        case "refusal":
            return {"code": 1, "cause": "its model refused to go on"}
        case _:
            return {"code": 0}


def _usage_in(result: Json, agents_name: str) -> Json:
    """Agents differ in which of their figures include others. The total shows it for the cache."""
    with suppress(*OF_AN_ODD_MESSAGE):
        usage = Counter({key: n for key, n in result["usage"].items() if isinstance(n, int)})
        input, output = usage["inputTokens"], usage["outputTokens"]
        if input + output != usage["totalTokens"]:
            input += usage["cachedReadTokens"] + usage["cachedWriteTokens"]
        # Only Codex counts thoughts as part of the output.
        if "codex" not in agents_name:
            output += usage["thoughtTokens"]
        cached = usage["cachedReadTokens"]
        return {"input_tokens": input, "output_tokens": output, "cached_tokens": cached}
    return {}


def _provider_error(refusal: Refusal) -> Json:
    needs_login = refusal.code == _AUTHENTICATION_REQUIRED
    # Gemini gives the provider's HTTP status as the code.
    kind = (
        "authentication-failed"
        if needs_login
        else kind_of_error(f"status {refusal.code} {refusal}")
    )
    return {"code": 1, "provider_error": kind, "cause": str(refusal)}


def _failed_start(why: str) -> Json:
    return {"code": 1, "started": False, "cause": f"its agent did not start: {why}"}


def _quoting(agent: Agent) -> str:
    return f" (its last line: {agent.last_words})" if agent.last_words else ""
