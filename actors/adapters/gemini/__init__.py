"""Gemini CLI, as its hooks and the commands in its shell see it."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress

from ...base.fast_imports import TYPE_CHECKING, json
from ..base import Environment, Json, LightAdapter, cut_if_longer, text_in

if TYPE_CHECKING:
    from psutil import Process

_SET_FOR_HOOKS = "GEMINI_SESSION_ID"


class LightGemini(LightAdapter):
    """The part of Gemini CLI's adapter that hooks and commands need at start-up."""

    shell_variable = "GEMINI_CLI"
    home_variable = "GEMINI_CLI_HOME"
    private_prefixes = (
        *("GEMINI_CLI_IN_SHELL", "GEMINI_CLI_MOOT_", "GEMINI_CLI_NESTED_", "GEMINI_CWD"),
        *("GEMINI_PLANS_DIR", "GEMINI_PROJECT_DIR", _SET_FOR_HOOKS),
    )
    # In GitHub Actions, or when it is set to redact, it hides most other variables.
    unhidden_prefix = "GEMINI_CLI_"
    output_bytes = 30_000  # It cuts at 40,000 characters, with the Page that a hook may add.

    events = {
        "SessionStart": "start",
        "BeforeAgent": "prompt",
        "BeforeTool": "delegates",
        "AfterTool": "tool-done",
        "Notification": "asks",
        "AfterAgent": "turn-over",
        "SessionEnd": "exit",
    }
    subagent_tool = "invoke_agent"
    primer_moment = "prompt"  # On resume, it forgets a prompt that got context at the start.
    bytes_beside_page = sys.maxsize
    drops_unanswered_input = True
    mail_pointer = (
        "New mail cannot be shown here, since it would be altered. Read it with: moot page"
    )

    def users_folder(self, env: Environment) -> str:
        home = env.get(self.home_variable) or env.get("HOME", "~")
        return super().users_folder({"HOME": home})

    def original_environments(self) -> Iterable[Environment]:
        own = {self.shell_variable, _SET_FOR_HOOKS}
        if own.isdisjoint(os.environ):
            return
        prefix = self.unhidden_prefix
        yield {k.removeprefix(prefix): v for k, v in os.environ.items() if k.startswith(prefix)}
        import psutil  # A hand-started Gemini has no copies, but it is an ancestor of this process.

        with suppress(psutil.Error):
            for ancestor in psutil.Process().parents():
                if own.isdisjoint(environment := ancestor.environ()):
                    yield environment
                    return

    def conversation_of(self, event: Json) -> str:
        """Return the id in the transcript, since Gemini takes a new one when it changes model."""
        if event["hook_event_name"] != "SessionStart":
            with (
                suppress(OSError, ValueError, KeyError, TypeError),
                open(event["transcript_path"], "rb") as transcript,
            ):
                return json.loads(transcript.readline())["sessionId"] or event["session_id"]
        return event["session_id"]

    def find_process(self, ancestors: "list[Process]") -> "Process | None":
        import psutil

        # Gemini sets the variable for its hooks, so every wrapper has it and Gemini has not.
        for process in ancestors if _SET_FOR_HOOKS in os.environ else ():
            with suppress(psutil.Error):  # A wrapper such as `sudo` may not be looked into.
                if process.environ().get(_SET_FOR_HOOKS) != os.environ[_SET_FOR_HOOKS]:
                    return process
        return None

    def arrives_exactly(self, text: str, event: Json) -> bool:
        # It escapes added context, but not the reason for going on with a turn.
        return event["hook_event_name"] == "AfterAgent" or not ("<" in text or ">" in text)

    def tool_output(self, event: Json) -> str:
        response: Json = event.get("tool_response") or {}
        # It cuts a result only after the hook has seen it, counting the Page that the hook adds.
        text = cut_if_longer(text_in(response.get("llmContent")), 31_000, kept=7_500)
        return text.removeprefix("<untrusted_context>").removesuffix("</untrusted_context>")

    def got_no_reply(self, event: Json) -> bool:
        return event.get("prompt_response") == "[no response text]"


ADAPTER = LightGemini
