"""Codex, as its hooks and the commands in its shell see it."""

import os
from collections.abc import Mapping
from contextlib import suppress

from ...base.fast_imports import TYPE_CHECKING, json
from ..base import Json, LightAdapter, cut_if_longer

if TYPE_CHECKING:
    from psutil import Process

_THREAD = "CODEX_THREAD_ID"
_STOP_REASON_BYTES = 9500
_QUEUE_TIMEOUT_SECONDS = 20


class LightCodex(LightAdapter):
    """The part of Codex's adapter that hooks and commands need at start-up."""

    shell_variable = _THREAD
    shell_names_conversation = True
    home_variable = "CODEX_HOME"
    private_prefixes = ("CODEX_PERMISSION_PROFILE", "CODEX_SANDBOX", "CODEX_SESSION_ID")
    output_bytes = 9_500  # It cuts at 10,000 bytes, with a model that it does not know.
    shell_timeout = 9  # It waits for ten seconds, which begin before Python has started.

    events = {
        "SessionStart": "start",
        "UserPromptSubmit": "prompt",
        "PostToolUse": "tool-done",
        "PermissionRequest": "asks",
        "Stop": "turn-over",
        "Interrupt": "interrupt",
        "SessionEnd": "exit",
    }
    shares_its_process = True
    mail_pointer = (
        "New mail cannot be shown here. It follows any command, such as: moot session show"
    )
    approval_event = "PermissionRequest"
    has_prompt_queue = True

    def session_without_hooks(self) -> str:
        # moot's rules let commands out of the sandbox even where the hooks are not trusted.
        return os.environ.get(_THREAD, "")

    def is_subagents_command(self) -> bool:
        thread = os.environ.get(_THREAD)
        return bool(thread and thread != os.environ.get("CODEX_SESSION_ID", thread))

    def is_subagents_call(self, meta: Mapping[str, object]) -> bool:
        thread, session = meta.get("threadId"), meta.get("sessionId")
        return bool(thread and session and thread != session)

    def find_process(self, ancestors: "list[Process]") -> "Process | None":
        import psutil

        for process in ancestors:
            with suppress(psutil.Error):  # A wrapper such as `sudo` may not be looked into.
                if process.environ().get(_THREAD) != os.environ.get(_THREAD):
                    break  # Any Codex from here up is an enclosing one.
                if _is_codex(process):
                    return process
        return None

    def arrives_exactly(self, text: str, event: Json) -> bool:
        # It makes XML of the reason for going on with a turn, and cuts a long one.
        is_plain = len(text.encode()) <= _STOP_REASON_BYTES and not any(c in text for c in "&<>")
        return is_plain or event["hook_event_name"] != "Stop"

    def tool_output(self, event: Json) -> str:
        text = super().tool_output(event)
        # It cuts an MCP tool's result only after the hook has seen it.
        is_mcp = str(event.get("tool_name")).startswith("mcp__")
        return cut_if_longer(text, 10_000, kept=4_000) if is_mcp else text

    def asks_a_person(self, event: Json, pid: int) -> bool:
        return not _is_headless(pid) and _reviewer_of(event) == "user"

    def takes_queued_prompts(self, pid: int) -> bool:
        import psutil

        with suppress(psutil.Error):
            return _is_codex(psutil.Process(pid)) and not _is_headless(pid)
        return False

    def queue_prompt(self, pid: int, conversation: str, prompt: str) -> bool:
        """Run `codex queue` with the agent's own program and variables."""
        import subprocess

        import psutil

        with suppress(psutil.Error, OSError, subprocess.SubprocessError):
            process = psutil.Process(pid)
            subprocess.check_output(
                [process.exe(), "queue", "--thread", conversation, "--message", prompt],
                env=process.environ(),
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_QUEUE_TIMEOUT_SECONDS,
            )
            return True
        return False


def _is_codex(process: "Process") -> bool:
    return os.path.basename(process.exe()).startswith("codex")


def _is_headless(pid: int) -> bool:
    import psutil

    with suppress(psutil.Error):
        return bool({"exec", "e"} & {*psutil.Process(pid).cmdline()})
    return False


def _reviewer_of(event: Json) -> str:
    """Return who decides on permissions in this turn: `user`, or a model."""
    import mmap

    with (
        suppress(OSError, ValueError, KeyError, TypeError),
        open(event["transcript_path"], "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as transcript,
    ):
        transcript.seek(transcript.rfind(b"\n", 0, transcript.rfind(b'"type":"turn_context"')) + 1)
        return json.loads(transcript.readline())["payload"]["approvals_reviewer"]
    return "user"


ADAPTER = LightCodex
