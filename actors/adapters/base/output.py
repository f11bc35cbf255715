"""Parsing a headless run's output: whether its model answered, what it used, and why it failed.

Only the top level of the JSON lines on standard output is believed. Whatever a peer or the model
wrote lies deeper, or inside a string, so it cannot pass for the agent's own report.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from glob import escape, glob
from typing import Literal, cast

from . import Json
from .failures import ReportedFailure, classify
from .last_lines import LastLines, without_middle
from .permissions import ToolCalls

# One thing that an agent said or did. Neighbouring `streamed` steps are pieces of one text.
StepKind = Literal["said", "streamed", "used", "got", "failed"]
Step = tuple[StepKind, str]

_UNEXPECTED_LINE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_TRANSCRIPT_TAIL_BYTES = 4 << 20
_COULD_NOT_EXECUTE = (126, 127)  # The exit codes of a shell or of `env`.
_BAD_FLAG = r"error: (unknown option|unexpected argument)|Unknown arguments?: "


def tokens(input: int, output: int, cached: int) -> Json:
    """Return a usage record. `input` includes `cached`, and `output` includes thoughts."""
    return {"input_tokens": int(input), "output_tokens": int(output), "cached_tokens": int(cached)}


def tool_step(name: str, arguments: object) -> Step:
    command = cast(Json, arguments).get("command") if isinstance(arguments, dict) else None
    shown = command or json.dumps(arguments, separators=(",", ":"), ensure_ascii=False)
    return "used", f"{name} {shown}"


class OutputParser:
    """The reader of one run's output. By default, an exit code of 0 means that the model answered.

    A subclass overrides the `read_` methods, each of which gets every JSON line that has a `type`.
    They may index it freely, since a line of an unexpected shape is skipped.
    """

    # Every run that prints JSON has an event of one of these types.
    routine_events: tuple[str, ...] = ()
    # Without JSON, a last line that matches this is the agent's report of a failure.
    last_error_pattern = ""
    # The same for the first line of standard output, since a report may have several lines.
    first_error_pattern = ""
    # A command line that matches this makes the agent print an event as its conversation begins.
    streaming_pattern = ""
    # An agent whose prompt a hook has refused exits 0. Without JSON, only such a line shows it.
    stdout_refusal_pattern = ""
    stderr_refusal_pattern = ""
    # A glob for a conversation's transcript in the user's folder, with `{}` for its id.
    transcript_glob = ""

    def __init__(self, *, is_json: bool) -> None:
        self.has_answered = False
        self.failure: ReportedFailure | None = None
        self.final_text = ""  # What the model said last.
        self.crash_report = ""  # The agent's words about an error of no known kind.
        self.calls = ToolCalls()
        self.conversation = ""
        self.usage: Json = {}  # Of this run.
        self.totals: Json = {}  # Of the whole conversation.
        self._is_json = is_json
        self._has_events = False
        self._stdout_refusal = self._stderr_refusal = ""
        self._stdout, self._stderr = LastLines(), LastLines()

    def read_outcome(self, event: Json) -> None:
        """Set `has_answered`, `final_text`, and `failure` or `crash_report`."""

    def read_usage(self, event: Json) -> None:
        """Set `usage`, or `conversation` and `totals`."""

    def read_tool_calls(self, event: Json) -> None:
        """Record edits and refused calls in `calls`."""

    def read_saved_totals(self, entry: Json) -> Json | None:
        """Return the totals in a line of the transcript, or None to go on to the line before."""
        return None

    @staticmethod
    def read_steps(event: Json) -> list[Step] | None:
        """Return what the agent said or did in one JSON line, or None if that is not its line."""
        return None

    def feed(self, line: str, *, is_stdout: bool) -> None:
        """Parse one line of the run's output."""
        if not is_stdout:
            self._stderr.add(line)
            if _matches(self.stderr_refusal_pattern, line):
                self._stderr_refusal = line
        elif line.strip():
            # Further down in plain text, the model may be quoting the words of a refusal.
            may_refuse = self._is_json or not self._stdout.first
            if may_refuse and _matches(self.stdout_refusal_pattern, line):
                self._stdout_refusal = line
            self._stdout.add(line)
        if is_stdout and self._is_json and line.startswith("{"):
            with suppress(*_UNEXPECTED_LINE):
                event = json.loads(line)
                self._has_events |= event["type"] in self.routine_events
                for read in (self.read_usage, self.read_tool_calls, self.read_outcome):
                    with suppress(*_UNEXPECTED_LINE):
                        read(event)

    def shows_an_answer(self, *, has_succeeded: bool) -> bool:
        """Return whether the model answered the prompt. Call it once the output has ended.

        Events say so themselves. Plain text may have been sent elsewhere, so there an exit code
        of 0 counts as an answer, unless the agent said that a hook refused the prompt.
        """
        if self._has_events or self.has_answered:
            return self.has_answered
        was_refused = self._stdout_refusal or (self._stderr_refusal and not self._stdout.first)
        return has_succeeded and not was_refused

    def outcome_record(self, returncode: int, command: Sequence[str]) -> Json:
        """Return the failure and last words for the exit record of a run that ended by itself."""
        if failure := self.find_failure(returncode):
            return failure.record()
        if not (returncode or self.shows_an_answer(has_succeeded=True)):
            on_stdout = "" if self._is_json else self._stdout_refusal
            return ReportedFailure("blocked-prompt", self._stderr_refusal or on_stdout).record()
        said = self.final_text if self._has_events else self._stdout.ending()
        if not returncode:
            return {"last_words": without_middle(said)}
        # Without a line that looks like an error, either stream may have the telling one.
        both = f"{said}\n{self._stderr.last}".strip() if said else self._stderr.ending()
        words = self.crash_report or self._stderr.error() or both
        streams = self.streaming_pattern and re.search(self.streaming_pattern, " ".join(command))
        # Without events, output may come only at the end, so silence alone proves nothing.
        could_not_run = returncode in _COULD_NOT_EXECUTE or re.match(_BAD_FLAG, self._stderr.first)
        if not self._stdout.first and returncode > 0 and (streams or could_not_run):
            return ReportedFailure("did-not-start", words).record()
        return {"last_words": without_middle(words)}

    def find_failure(self, returncode: int) -> ReportedFailure | None:
        """Return the failure that the agent itself has reported, if any."""
        if returncode > 0 and not self._is_json:
            for line in (self._stderr.last, self._stdout.last):
                if _matches(self.last_error_pattern, line):
                    return classify(line)
            if _matches(self.first_error_pattern, self._stdout.first):
                return classify(self._stdout.first)
        return self.failure

    def usage_record(self, users_folder: str) -> Json:
        """Return what to add to the exit record, once the agent has exited.

        An agent that is cut short prints no totals, so they then come from its transcript.
        """
        if self.transcript_glob and self.conversation and not self.totals:
            with suppress(OSError, *_UNEXPECTED_LINE):
                saved = map(self.read_saved_totals, self._latest_entries(users_folder))
                self.totals = next((totals for totals in saved if totals is not None), self.totals)
        totals = {"conversation": self.conversation, "usage": self.totals}
        return {"usage": self.usage, "totals": totals} | self.calls.record()

    def _latest_entries(self, users_folder: str) -> Iterator[Json]:
        """Yield the last lines of the conversation's transcript, the newest first."""
        pattern = self.transcript_glob.format(escape(self.conversation))
        for path in glob(os.path.join(escape(users_folder), pattern)):
            with open(path, "rb") as file:
                file.seek(max(0, os.path.getsize(path) - _TRANSCRIPT_TAIL_BYTES))
                lines = file.read().split(b"\n")[1:-1]  # The first and the last may be cut off.
            yield from (json.loads(line) for line in reversed(lines) if line)


def _matches(pattern: str, line: str) -> bool:
    return bool(pattern and re.match(pattern, line))
