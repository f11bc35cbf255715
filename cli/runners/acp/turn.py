"""One run of an agent: what it reports while its prompt lasts, and what it asks leave for."""

import trio

from ....actors.adapters.base.acp import AcpDialect
from ....actors.adapters.base.permissions import Grant, ToolCalls
from ....actors.base.home import Home
from ....actors.base.text import one_line
from ...runs.folder import Json
from ...runs.spec import RunSpec
from .handshake import is_a_messaging_tool
from .permissions import (
    CANCELLED,
    ask_the_operator,
    choice_of,
    is_granted,
    note_completion,
    note_refusal,
)
from .transcript import Transcript

_TOOL_CALLS_KEPT = 256


class Turn:
    def __init__(self, spec: RunSpec, transcript: Transcript, dialect: AcpDialect) -> None:
        self.dialect = dialect
        self.cost_so_far: object = None  # of the whole conversation, in dollars
        self.calls = ToolCalls()
        self._spec = spec
        self._transcript = transcript
        self._tool_calls: dict[str, Json] = {}
        self._asking: set[trio.CancelScope] = set()
        self._is_over = False
        self._was_refused_leave = False

    def hear(self, update: Json) -> None:
        self.dialect.read_update(update)
        match update["sessionUpdate"]:
            case "agent_message_chunk":
                self._transcript.write(str(update["content"].get("text", "")))
            case "tool_call" | "tool_call_update":
                call = self._remember(update)
                if update.get("status") == "completed":
                    note_completion(call, self.calls)
                if update.get("status") in ("completed", "failed"):
                    self._transcript.line(f"[{update['status']}] {_title_of(call)}")
                else:
                    self._transcript.show_life()
            case "usage_update" if update.get("cost") and update["cost"]["currency"] == "USD":
                self.cost_so_far = update["cost"]["amount"]
            case _:
                self._transcript.show_life()

    async def permit(self, request: Json) -> Json:
        call = self._remember(request["toolCall"])
        self.dialect.has_called_a_tool = True
        if self._is_over:
            return CANCELLED
        grant = Grant(*self._spec.grant)
        if is_a_messaging_tool(call) or is_granted(call, grant, self._spec.cwd):
            return choice_of(request["options"], allow=True)
        verdict = "refused, since the session has no --approvals ask"
        if self._spec.approvals:
            with trio.CancelScope() as asking:
                self._asking.add(asking)
                verdict = await ask_the_operator(Home(self._spec.home), call, self._spec.cwd)
            self._asking.remove(asking)
            if asking.cancel_called:
                return CANCELLED
        self._transcript.line(f"moot: permission for {_title_of(call)}: {verdict}")
        if verdict != "approved":
            self._was_refused_leave = True
            note_refusal(call, self.calls)
        return choice_of(request["options"], allow=verdict == "approved")

    @property
    def has_tool_calls(self) -> bool:
        return bool(self._tool_calls)

    @property
    def may_end_early(self) -> bool:
        """Whether the agent was denied a call. It may then cancel its turn, yet keep the prompt."""
        return self._was_refused_leave and not self._is_over

    def withdraw_requests(self) -> None:
        """The protocol wants each of them answered as cancelled. The run's end does the rest."""
        self._is_over = True
        for asking in self._asking:
            asking.cancel()

    def _remember(self, update: Json) -> Json:
        """An update, like a request for permission, may have only the fields that changed."""
        known = self._tool_calls.pop(update["toolCallId"], {})
        call = known | {key: value for key, value in update.items() if value is not None}
        self._tool_calls[update["toolCallId"]] = call
        if len(self._tool_calls) > _TOOL_CALLS_KEPT:
            del self._tool_calls[next(iter(self._tool_calls))]
        return call


def _title_of(call: Json) -> str:
    return one_line(str(call.get("title") or call["toolCallId"]), 200)
