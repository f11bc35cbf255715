"""Reading and following the output of a session's runs."""

import codecs
from contextlib import suppress
from typing import Any

import orjson
import trio
from attrs import evolve, field, frozen

from ....storage.errors import MootError
from ....storage.project_names import in_text
from ...adapters import full_adapters
from ...adapters.base.output import StepKind
from ...base.session_logs import SessionLog
from ..caller import Caller
from .base import Target, Wait, method

_PAGE_BYTES = 256 << 10
# A log's bell (a FIFO) is lost if its folder is deleted, so a follower makes a new one this often.
_BELL_SECONDS = 10


@frozen
class Step:
    """One thing that an agent did. Neighbouring `streamed` steps are pieces of one text."""

    kind: StepKind
    text: str


@frozen
class AgentEvent:
    """A line that is an agent's JSON event. `line` counts from 0 in the output's `text`."""

    line: int
    steps: tuple[Step, ...]


@frozen
class Output:
    """A piece of a log. Read on from `offset`. `skipped` counts bytes dropped to bound the log."""

    text: str
    offset: int
    skipped: int = 0
    events: tuple[AgentEvent, ...] = ()


@method("session.logs")
class Logs(Wait[Output]):
    """Returns the output of a session's runs, from `offset`. With `wait`, blocks for some.

    With a `tail`, it starts that many bytes before the end instead. With `events`, the result also
    has the steps in each line that is an agent's event, even one that began before `offset`.
    """

    session: Target
    offset: int = 0
    wait: bool = False
    tail: int = field(default=0, kw_only=True)
    events: bool = field(default=False, kw_only=True)

    async def run(self, caller: Caller) -> Output:
        watch = caller.watch_for_deletion()
        session = await caller.read(lambda store: caller.access_session(store, self.session))
        log = SessionLog(caller.services.home, session.id)
        if self.tail:
            return await evolve(self, offset=max(0, log.end() - self.tail), tail=0).run(caller)
        deleted = MootError("unknown-target", f"{in_text(session.name)} has been deleted.")
        watch.add(session.id, deleted)
        output = self._read_output(log)
        with self.timeout_scope(), watch.guard():
            while self.wait and not output.text:
                await self._wait_for_more(log)
                output = self._read_output(log)
        return output if output.text or not self.wait else Output("", self.offset)

    async def _wait_for_more(self, log: SessionLog) -> None:
        """Wait until the log has output past the offset, for at most `_BELL_SECONDS`."""
        with trio.move_on_after(_BELL_SECONDS):
            with suppress(OSError), log.bell() as bell:
                if not self._read_output(log).text:  # it may have come before the bell was there
                    await trio.lowlevel.wait_readable(bell)
                return
            await trio.sleep_forever()  # on a full disk there can be no bell

    def _read_output(self, log: SessionLog) -> Output:
        start, data = log.read(self.offset, _PAGE_BYTES)
        text, used = codecs.utf_8_decode(data, "replace", False)
        events = _parse_events(_unfinished_line(log, start) + data[:used]) if self.events else ()
        return Output(text, start + used, start - self.offset, events)


def _unfinished_line(log: SessionLog, offset: int) -> bytes:
    """Return the bytes between the last line break and `offset`, up to a page of them."""
    start, data = log.read(max(0, offset - _PAGE_BYTES), _PAGE_BYTES)
    return data[: max(0, offset - start)].rpartition(b"\n")[2]


def _parse_events(data: bytes) -> tuple[AgentEvent, ...]:
    """Return the lines that are an agent's JSON events, each with its line number."""
    events: list[AgentEvent] = []
    for number, line in enumerate(data.split(b"\n")):
        if line.startswith(b"{"):
            with suppress(ValueError):  # it is not JSON, or no agent's
                events.append(AgentEvent(number, _read_steps(orjson.loads(line))))
    return tuple(events)


def _read_steps(event: dict[str, Any]) -> tuple[Step, ...]:
    """Ask every adapter, since a script may wrap any agent. Raise `ValueError` if none knows it."""
    readings: list[list[Step]] = []
    for adapter in full_adapters():
        # Any program may print a line that only looks like an event.
        with suppress(LookupError, TypeError, AttributeError):
            if (steps := adapter.output_parser.read_steps(event)) is not None:
                readings.append([Step(kind, str(text)) for kind, text in steps if text])
    return tuple(max(readings, key=len))
