"""Claude Code, as its hooks and the commands in its shell see it."""

import os
from contextlib import suppress

from ...base.fast_imports import json
from ..base import Json, LightAdapter, text_in

_ATTENDED = "CLAUDE_CODE_SESSION_ATTENDED"
_DIALOGS = (
    *("permission_prompt", "worker_permission_prompt", "agent_needs_input"),
    *("elicitation_dialog", "elicitation_url_dialog"),
)
_STATES = {"waiting": "needs-input", "busy": "working", "idle": "awaiting"}


class LightClaude(LightAdapter):
    """The part of Claude Code's adapter that hooks and commands need at start-up."""

    shell_variable = "CLAUDE_CODE_SESSION_ID"
    shell_names_conversation = True
    pid_variable = "CLAUDE_PID"  # It puts a shell between itself and its hooks.
    home_variable = "CLAUDE_CONFIG_DIR"
    private_prefixes = (
        *("CLAUDECODE", "CLAUDE_CODE_CHILD_", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_MESSAGING_"),
        *("CLAUDE_CODE_SESSION_", "CLAUDE_ENV_FILE", "CLAUDE_PID", "CLAUDE_PROJECT_DIR"),
    )
    terminal_variables = ("CLAUDE_CODE_SSE_PORT",)
    output_bytes = 24_000  # It cuts at 30,000 characters from the shell, 25,000 tokens from MCP.

    events = {
        "SessionStart": "start",
        "UserPromptSubmit": "prompt",
        "PostToolBatch": "tool-done",
        "PermissionRequest": "asks",
        "Notification": "asks",  # Some dialogs have no other hook, such as those of auto mode.
        "Stop": "turn-over",
        "StopFailure": "failed",
        "SessionEnd": "exit",
    }
    most_continuations = 7  # After the eighth, it drops what a hook says.
    background_marker = "<task-notification>"
    # The second form is how it wraps a hint that comes from its pager.
    hint_pattern = (
        r"{hint}|<task-notification>\s*<summary>[^<]*</summary>\s*</task-notification>\s*"
        r"<system-reminder>[^<|]*: {hint}\s*</system-reminder>"
    )
    approval_event = "PermissionRequest"
    question_tools = ("AskUserQuestion", "ExitPlanMode")
    asks_during_approval = True
    has_pager_hook = True

    def reads_this_output(self) -> bool:
        # An IDE sets CLAUDECODE in a person's terminal too.
        return super().reads_this_output() or ("CLAUDECODE" in os.environ and not os.isatty(1))

    def tool_output(self, event: Json) -> str:
        calls = event.get("tool_calls") or [event]
        return "\n".join(text_in(call.get("tool_response")) for call in calls)

    def continue_turn(self, text: str, event: Json) -> Json:
        return self.add_context(text, event)

    def refuse_prompt(self, reason: str) -> Json:
        # A prompt that is blocked in the usual way would go back to the editor.
        return {"continue": False, "stopReason": reason}

    def asks_a_person(self, event: Json, pid: int) -> bool:
        if event["hook_event_name"] == "PermissionRequest":
            return os.environ.get(_ATTENDED) != "0"
        # Its list of agents also announces the dialogs of other conversations.
        is_its_own = self.own_state(pid) in ("needs-input", "")
        return is_its_own and event.get("notification_type") in _DIALOGS

    def may_repeat_dialog(self, event: Json) -> bool:
        return "notification_type" in event  # It notifies once a dialog is six seconds old.

    def command_in_dialog(self, event: Json) -> str:
        return ""  # `own_state` shows any answer.

    def own_state(self, pid: int) -> str:
        """Read the state that an interactive Claude Code records for `claude agents`."""
        import psutil

        with suppress(psutil.Error, OSError, ValueError, KeyError):
            folder = self.users_folder(psutil.Process(pid).environ())
            with open(os.path.join(folder, "sessions", f"{pid}.json"), "rb") as file:
                record = json.loads(file.read())
            if record["kind"] == "interactive":
                return _STATES[record["status"]]
        return ""

    def may_run_pager(self) -> bool:
        return os.environ.get(_ATTENDED) == "1"  # `claude -p` would wait for it.


ADAPTER = LightClaude
