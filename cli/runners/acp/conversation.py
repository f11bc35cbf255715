"""An ACP agent's conversation: starts the agent, opens the conversation, and prompts it."""

import os
import re
from contextlib import suppress
from subprocess import PIPE

import trio

from ....actors.adapters import full_adapters
from ....actors.adapters.base.last_lines import LastLines
from ...spawning.folder import Json
from ...spawning.last_words import with_safe_last_words
from ...spawning.output_scanner import CONVERSATION_LOST
from ...spawning.spec import RunSpec
from ...spawning.variable_rules import RUN_VARIABLE, runner_variables
from . import exit_records
from .agent import MALFORMED_MESSAGE, Agent, AgentFailed, Handlers, Refusal
from .handshake import Handshake, introduction
from .permissions import CANCELLED
from .turn import Transcript, Turn


class Conversation:
    """The client's side of ACP. It offers no files or terminals, and serves only permissions."""

    def __init__(self, transcript: Transcript) -> None:
        self.agent: Agent | None = None
        self.id = ""
        self._transcript = transcript
        self._turn: Turn | None = None
        self._handshake: Handshake | None = None
        self._is_new = False  # no prompt is sure to be in it yet, so the next has the primer
        self._has_work = self._uses_an_api_key = False
        self._is_first_prompt = True
        self._variables: dict[str, str] = {}
        self._other_output = LastLines()  # What the agent printed outside the protocol.

    def _on_other_output(self, line: str) -> None:
        self._other_output.add(line)
        self._transcript.line(line)

    def _on_notification(self, method: str, params: Json) -> None:
        """Handle a notification. Between turns only notices count, since the rest is a replay."""
        if method == "_auth/status_update":
            self._uses_an_api_key = params["authStatus"]["kind"] == "api_key"
        elif method == "session/update":
            update = params["update"]
            if update["sessionUpdate"] == "notice":
                notice = f"[notice] {update['title']} {update.get('description') or ''}"
                self._transcript.line(notice.rstrip())
            elif self._turn:
                self._turn.on_update(update)

    async def start(self, spec: RunSpec, marker: str, nursery: trio.Nursery) -> None:
        """Spawn the agent's process and prepare the handshake, without sending anything."""
        env = spec.inherited | runner_variables()
        for adapter in full_adapters():  # The agent has not said yet which it is.
            env |= adapter.verbatim_variables
        env |= spec.env | {RUN_VARIABLE: marker}
        self._variables = env
        pipes: Json = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE}
        process = await trio.lowlevel.open_process(
            spec.command, cwd=spec.cwd, env=env, start_new_session=True, **pipes
        )
        requests = {"session/request_permission": self._answer_permission}
        handlers = Handlers(self._on_other_output, self._on_notification, requests)
        self.agent = Agent(process, marker, handlers, nursery)
        self._handshake = Handshake(self.agent, env, self._transcript.line)

    async def open(self, spec: RunSpec) -> Json | None:
        """Resume the spec's conversation, or begin one. Return an exit record if that fails."""
        assert self._handshake
        try:
            self.id, self._is_new = await self._handshake.open(spec)
        except Refusal as refusal:
            self._log_refusal(refusal)
            record = exit_records.for_refused_opening(refusal)
        except MALFORMED_MESSAGE:
            why = "it does not keep to the Agent Client Protocol"
            record = exit_records.for_failed_start(why, self._other_output.ending())
        except AgentFailed as why:
            last_words = self._other_output.error() or self._other_output.ending()
            record = exit_records.for_failed_start(str(why), last_words)
        else:
            return None
        return with_safe_last_words(record, self._variables)

    async def prompt(self, spec: RunSpec) -> Json:
        """Send the run's prompt, wait for the turn to end, and return the exit record."""
        assert self.agent
        assert self._handshake
        dialect = self._handshake.adapter.acp()
        texts = [introduction(os.environ["MOOT_SESSION_NAME"])] if self._is_new else []
        text = "\n\n".join([*texts, dialect.escape_page(spec.prompt)])
        turn = self._turn = Turn(spec, self._transcript, dialect)
        try:
            params = {"sessionId": self.id, "prompt": [{"type": "text", "text": text}]}
            try:
                result = await self.agent.call("session/prompt", params)
            except Refusal as refusal:
                if not await self._log_in_again(refusal):
                    raise
                turn.dialect = self._handshake.adapter.acp()  # The first has seen the error.
                result = await self.agent.call("session/prompt", params)
            record = exit_records.for_ended_turn(result, turn)
        except Refusal as refusal:
            record = self._handle_refused_prompt(refusal)
        except AgentFailed as why:
            last_words = self._other_output.error() or self._other_output.ending()
            record = exit_records.for_broken_agent(str(why), last_words or turn.dialect.final_text)
        finally:
            turn.withdraw_requests()
            self._turn, self._is_first_prompt = None, False
            self._has_work |= bool(turn.calls_by_id)
        self._is_new &= not record.get("prompt_taken")
        cost = turn.cost_so_far if type(turn.cost_so_far) in (int, float) else None
        record = with_safe_last_words(record, self._variables) | turn.calls.record()
        return record | {"totals": {"conversation": self.id, "usage": {"cost_usd": cost}}}

    @property
    def id_to_resume(self) -> str:
        """The conversation's id, or "" if it is empty, since a resume would skip the primer."""
        return "" if self._is_new and not self._has_work else self.id

    def cancel(self) -> bool:
        """Ask the agent to end its turn, and return whether there was one."""
        if self.agent and self._turn:
            self.agent.notify("session/cancel", {"sessionId": self.id})
            self._turn.withdraw_requests()
        return self._turn is not None

    async def _answer_permission(self, request: Json) -> Json:
        return await self._turn.answer_permission(request) if self._turn else CANCELLED

    async def _log_in_again(self, refusal: Refusal) -> bool:
        """Replace a stored key that was refused with the environment's, which may be newer."""
        assert self._handshake
        if refusal.needs_login and self._uses_an_api_key:
            with suppress(AgentFailed, *MALFORMED_MESSAGE):
                return await self._handshake.log_in()
        return False

    def _handle_refused_prompt(self, refusal: Refusal) -> Json:
        """Return the exit record of a prompt that got an error."""
        assert self._handshake
        self._log_refusal(refusal)
        lost = self._handshake.adapter.acp.lost_pattern
        if self._is_first_prompt and lost and re.search(lost, str(refusal)):
            # An agent may resume a conversation whose file is gone, and find out only now.
            self.id = ""
            return CONVERSATION_LOST | {"code": 1}
        return exit_records.for_refused_prompt(refusal)

    def _log_refusal(self, refusal: Refusal) -> None:
        self._transcript.line(f"moot: the agent answered with an error: {refusal}")
