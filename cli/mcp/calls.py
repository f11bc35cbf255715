"""Runs a command for a tool call, keeping its output and putting off what it marks read."""

from collections.abc import Awaitable, Callable
from typing import Any

import trio

from ...gateway.client.endpoint import Endpoint
from ...storage.errors import MootError
from ..agents.bindings import Binding
from ..agents.processes import nearest_above
from ..agents.shells import as_its_agent
from ..output.exits import ExitCode, exit_for
from ..output.printer import Json, Output
from ..parser.arguments import Args
from ..parser.command import Command
from ..parser.context import Cli, without_nones

CallDaemon = Callable[[Endpoint, str, Json], Awaitable[Any]]

# Clients cut a long result short, and what the model never saw must not be marked read.
_RESULT_CHARACTERS = 30_000
_LEFT_OUT = (
    "More messages did not fit, and were not marked. "
    "To get through them, call again with `ack`, or in a room with `since_cursor`."
)
_MARKING_METHODS = ("msg.ack", "page.ack")


class _KeptOutput(Output):
    def __init__(self, *, json: bool) -> None:
        super().__init__(json=json)
        self.choose_form(json=json, brief=True, agent_mode=False)
        self.kept = ""

    def _write(self, text: str) -> None:
        self.kept += text

    def _complain(self, line: str, end: str = "\n") -> None:
        self.kept += line + end


class ToolCall(Cli):
    """The command runs in a thread. Its calls go through Trio, so that they can be cancelled."""

    def __init__(self, command: Command, args: Args, call_daemon: CallDaemon) -> None:
        self._output = _KeptOutput(json=args.json)
        if command.name == "msg show":  # every other result points to this for a whole text
            self._output.budget = None
        super().__init__(args, self._output)
        self.failed = False
        self._command = command
        self._call_daemon = call_daemon
        self._marks: list[tuple[str, Json]] = []
        self._room = _RESULT_CHARACTERS
        self._left_some_out = False

    @property
    def text(self) -> str:
        return self._output.kept.removesuffix("\n") or "Nothing to show."

    def perform(self) -> None:
        try:
            if not self.args.acting_as:  # only now: the server starts before its agent registers
                self.endpoint = as_its_agent(self.endpoint)
            self.connect().disconnect()  # like any command, it starts the daemon if need be
            exit = self._command.run(self)
        except MootError as error:
            self.out.error(error)
            exit = exit_for(error)
        finally:
            self.close()
        self.out.finish()
        self.failed = exit not in (None, ExitCode.DONE, ExitCode.TIMED_OUT, ExitCode.NOTICE)
        if self._left_some_out:
            self.out.note(_LEFT_OUT)

    async def mark_what_was_shown(self) -> None:
        for method, params in self._marks:
            await self._call_daemon(self.endpoint, method, params)

    def call(self, method: str, **params: Any) -> Json:
        given = without_nones(params)
        if method in _MARKING_METHODS and self._command.name != "msg ack":
            self._marks.append((method, given))
            return {}
        result = trio.from_thread.run(self._call_daemon, self.endpoint, method, given)
        return self._fitted(result) if method == "msg.read" and self.out.json else result

    def write_and_identify(self, method: str, **params: Any) -> tuple[Json, Json]:
        who = self.call("whoami")
        return self.write(method, **params), who

    @property
    def script(self) -> int:
        """Calls share the server's process, but each stands alone."""
        return 0

    @property
    def _may_be_abandoned(self) -> bool:
        return False

    def _bindings_nearby(self) -> list[Binding]:
        return nearest_above(Binding.all(self.endpoint.home))

    def _fitted(self, batch: Json) -> Json:
        """The first message of a result is taken at any size."""
        for count, message in enumerate(batch["messages"]):
            is_first = self._room == _RESULT_CHARACTERS
            self._room -= len(str(message))
            if self._room < 0 and not is_first:
                self._left_some_out = True
                return batch | {"messages": batch["messages"][:count], "more": False}
        return batch
