"""One turn of an ACP agent: its updates and permission requests, and their transcript."""

from contextlib import suppress

import trio

from ....actors.adapters.base.acp import AcpDialect
from ....actors.adapters.base.permissions import ToolCalls
from ....actors.base.home import Home
from ....actors.base.session_logs import SessionLog
from ....actors.base.text import one_line
from ...spawning.folder import Json
from ...spawning.spec import RunSpec
from .handshake import is_a_messaging_tool
from .permissions import (
    CANCELLED,
    EDIT_KINDS,
    answer_with,
    ask_the_operator,
    is_granted,
    note_refusal,
)

_TOOL_CALLS_KEPT = 256
_BATCH_SECONDS = 0.05
_SILENCE_SECONDS = 30


class Transcript:
    """A writer to the session's log. It batches, since an agent streams a word at a time."""

    def __init__(self, log: SessionLog, nursery: trio.Nursery) -> None:
        self._log = log
        self._nursery = nursery
        self._unwritten: list[str] = []
        self._is_in_a_line = False
        self._written_at = trio.current_time()

    def write(self, text: str) -> None:
        """Buffer text for the log, and schedule a flush."""
        if text:
            if not self._unwritten:
                self._nursery.start_soon(self._flush_soon)
            self._unwritten.append(text)
            self._is_in_a_line = not text.endswith("\n")

    def line(self, text: str) -> None:
        self.end_line()
        self.write(text.removesuffix("\n") + "\n")

    def end_line(self) -> None:
        self.write("\n" if self._is_in_a_line else "")

    def show_activity(self) -> None:
        """Write a dot after a long silence, since only output counts as activity."""
        if trio.current_time() > self._written_at + _SILENCE_SECONDS and not self._unwritten:
            self.write(".")

    def flush(self) -> None:
        text, self._unwritten = "".join(self._unwritten), []
        if text:
            self._written_at = trio.current_time()
            with suppress(OSError):  # a full disk costs the log, not the run
                self._log.append(text.encode(errors="replace"))

    async def _flush_soon(self) -> None:
        await trio.sleep(_BATCH_SECONDS)
        self.flush()


class Turn:
    """The state of one prompt to an ACP agent: its tool calls, permissions and cost."""

    def __init__(self, spec: RunSpec, transcript: Transcript, dialect: AcpDialect) -> None:
        self.dialect = dialect
        self.cost_so_far: object = None  # of the whole conversation, in dollars
        self.calls = ToolCalls()
        self._spec = spec
        self._transcript = transcript
        self.calls_by_id: dict[str, Json] = {}
        self._asking: set[trio.CancelScope] = set()
        self._is_over = self._was_denied = False

    def on_update(self, update: Json) -> None:
        """Apply a session update to the transcript, the tool calls and the cost."""
        self.dialect.read_update(update)
        match update["sessionUpdate"]:
            case "agent_message_chunk":
                self._transcript.write(str(update["content"].get("text", "")))
            case "tool_call" | "tool_call_update":
                call = self._merge_tool_call(update)
                if update.get("status") == "completed":
                    self.calls.has_edited |= call.get("kind") in EDIT_KINDS
                if update.get("status") in ("completed", "failed"):
                    self._transcript.line(f"[{update['status']}] {_title_of(call)}")
                else:
                    self._transcript.show_activity()
            case "usage_update" if update.get("cost") and update["cost"]["currency"] == "USD":
                self.cost_so_far = update["cost"]["amount"]
            case _:
                self._transcript.show_activity()

    async def answer_permission(self, request: Json) -> Json:
        """Allow a messaging or granted call. Ask the operator about any other, or refuse it."""
        call = self._merge_tool_call(request["toolCall"])
        self.dialect.has_called_a_tool = True
        if self._is_over:
            return CANCELLED
        if is_a_messaging_tool(call) or is_granted(call, self._spec.grant, self._spec.cwd):
            return answer_with(request["options"], allow=True)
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
            self._was_denied = True
            note_refusal(call, self.calls)
        return answer_with(request["options"], allow=verdict == "approved")

    @property
    def may_end_early(self) -> bool:
        """Whether the agent was denied a call. It may then cancel its turn, yet keep the prompt."""
        return self._was_denied and not self._is_over

    def withdraw_requests(self) -> None:
        """Answer each open permission request as cancelled, as the protocol requires."""
        self._is_over = True
        for asking in self._asking:
            asking.cancel()

    def _merge_tool_call(self, update: Json) -> Json:
        """Merge a partial update into what is known of its tool call, and return the whole."""
        known = self.calls_by_id.pop(update["toolCallId"], {})
        call = known | {key: value for key, value in update.items() if value is not None}
        self.calls_by_id[update["toolCallId"]] = call
        if len(self.calls_by_id) > _TOOL_CALLS_KEPT:
            del self.calls_by_id[next(iter(self.calls_by_id))]
        return call


def _title_of(call: Json) -> str:
    return one_line(str(call.get("title") or call["toolCallId"]), 200)
