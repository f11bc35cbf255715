"""The protocol's side of a session: it opens the agent's conversation, and prompts it."""

import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from ....actors.adapters import full_adapters
from ...runs.environment import runner_variables
from ...runs.folder import Json
from ...runs.spec import RunSpec
from . import exit_records
from .agent import OF_AN_ODD_MESSAGE, Agent, Broken, Refusal
from .handshake import Handshake, introduction
from .permissions import CANCELLED
from .transcript import Transcript
from .turn import Turn


class Conversation:
    """moot offers no files and no terminals, so of the agent's requests it serves only one."""

    def __init__(self, transcript: Transcript) -> None:
        self.agent: Agent | None = None
        self.id = ""
        self._transcript = transcript
        self._turn: Turn | None = None
        self._handshake: Handshake | None = None
        self._is_new = False  # no prompt is sure to be in it yet, so the next has the primer
        self._has_work = False
        self._is_first_prompt = True
        self._uses_an_api_key = False

    def log(self, text: str) -> None:
        self._transcript.line(text)

    def hear(self, method: str, params: Json) -> None:
        """Between turns there are only notices, and the replay of what the log has already."""
        if method == "_auth/status_update":
            self._uses_an_api_key = params["authStatus"]["kind"] == "api_key"
        elif method == "session/update":
            update = params["update"]
            if update["sessionUpdate"] == "notice":
                self.log(f"[notice] {update['title']} {update.get('description') or ''}".rstrip())
            elif self._turn:
                self._turn.hear(update)

    def handler_of(self, method: str) -> Callable[[Json], Awaitable[Json]] | None:
        return self._permit if method == "session/request_permission" else None

    async def start(self, spec: RunSpec, nursery: trio.Nursery) -> None:
        env = spec.inherited | runner_variables()
        for adapter in full_adapters():  # The agent has not said yet which it is.
            env |= adapter.verbatim_variables
        env |= spec.env
        self.agent = await Agent.start(spec.command, spec.cwd, env, self, nursery)
        self._handshake = Handshake(self.agent, env, self.log)

    async def open(self, spec: RunSpec) -> Json | None:
        """Takes up the conversation in the spec, or begins one. Returns any failure's record."""
        assert self._handshake
        try:
            self.id, self._is_new = await self._handshake.open(spec)
        except Refusal as refusal:
            self._log_refusal(refusal)
            if refusal.needs_login:
                return exit_records.provider_error(refusal)
            return exit_records.failed_start("it refused to open its conversation")
        except OF_AN_ODD_MESSAGE:
            return exit_records.failed_start("it does not keep to the Agent Client Protocol")
        except Broken as why:
            return exit_records.failed_start(str(why))
        return None

    async def prompt(self, spec: RunSpec) -> Json:
        """Returns the run's exit record once the agent has ended its turn."""
        assert self.agent
        assert self._handshake
        dialect = self._handshake.adapter.acp()
        texts = [introduction(os.environ["MOOT_SESSION_NAME"])] if self._is_new else []
        text = "\n\n".join([*texts, dialect.escape_page(spec.prompt)])
        turn = self._turn = Turn(spec, self._transcript, dialect)
        try:
            params = {"sessionId": self.id, "prompt": [{"type": "text", "text": text}]}
            result = await self.agent.call("session/prompt", params)
            record = exit_records.ended_turn(result, turn)
        except Refusal as refusal:
            record = await self._after_a_refused_prompt(refusal)
        except Broken as why:
            record = exit_records.broken_off(str(why))
        finally:
            turn.withdraw_requests()
            self._turn, self._is_first_prompt = None, False
            self._has_work |= turn.has_tool_calls
        self._is_new &= not record.get("prompt_taken")
        cost = turn.cost_so_far if type(turn.cost_so_far) in (int, float) else None
        record |= turn.calls.record()
        return record | {"totals": {"conversation": self.id, "usage": {"cost_usd": cost}}}

    @property
    def id_to_resume(self) -> str:
        """The conversation's id, unless nothing is in it: resumed, it would lack the primer."""
        return "" if self._is_new and not self._has_work else self.id

    def cancel(self) -> None:
        if self.agent and self._turn:
            self.agent.notify("session/cancel", {"sessionId": self.id})
            self._turn.withdraw_requests()

    @property
    def is_prompted(self) -> bool:
        return self._turn is not None

    async def _permit(self, request: Json) -> Json:
        return await self._turn.permit(request) if self._turn else CANCELLED

    async def _after_a_refused_prompt(self, refusal: Refusal) -> Json:
        assert self._handshake
        self._log_refusal(refusal)
        lost = self._handshake.adapter.acp.lost_pattern
        if self._is_first_prompt and lost and re.search(lost, str(refusal)):
            # An agent may resume a conversation whose file is gone, and find out only now.
            self.id = ""
            return exit_records.conversation_lost()
        if refusal.needs_login and self._uses_an_api_key:
            # An agent may store a key at login. The environment may have a newer one for the retry.
            with suppress(Broken, *OF_AN_ODD_MESSAGE):
                await self._handshake.log_in()
        return exit_records.provider_error(refusal)

    def _log_refusal(self, refusal: Refusal) -> None:
        self.log(f"moot: the agent answered with an error: {refusal}")
