"""Runs a command for a tool call. Its output is captured, and its read marks are deferred."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import trio

from ...gateway.client.endpoint import Endpoint
from ...storage.errors import MootError
from ..hooks.bindings import Binding
from ..hooks.processes import nearest_above
from ..hooks.shell_identity import as_its_agent
from ..output.agent_limits import Capacity
from ..output.exits import ExitCode, exit_code_for
from ..output.printer import Json, Output
from ..parser.arguments import Args
from ..parser.command import Command
from ..parser.context import Cli, without_nones

CallDaemon = Callable[[Endpoint, str, Json], Awaitable[Any]]

_MARKING_METHODS = ("msg.ack", "page.ack")


class CapturedOutput(Output):
    """Brief output that is collected for a tool's result, with stdout and stderr together."""

    def __init__(self, capacity: Capacity, *, json: bool) -> None:
        super().__init__()
        self.choose_format(json=json, brief=True, agent_mode=False)
        self.capacity, self.captured = capacity, ""

    def _write(self, text: str) -> None:
        self.captured += text

    def _write_stderr(self, line: str, end: str = "\n") -> None:
        self.captured += line + end


class ToolCall(Cli):
    """The context of a command that runs as a tool, in a thread.

    Its calls to the daemon go through Trio, so that they can be cancelled. A call `by_a_subagent`
    leaves the mail it shows unread.
    """

    def __init__(
        self, command: Command, args: Args, out: Output, call: CallDaemon, *, by_a_subagent: bool
    ) -> None:
        super().__init__(args, out)
        if command.name == "msg show":  # Other results refer to this tool for a whole text.
            out.budget = None
        self._command = command
        self._call_daemon = call
        self._marks: list[tuple[str, Json]] = []
        self._by_a_subagent = by_a_subagent

    def run(self) -> bool:
        """Run the command, and return whether it succeeded. A timeout or notice is no failure."""
        try:
            # The server starts before its agent registers, so each call looks up the session.
            if not self.args.acting_as:
                self.endpoint = as_its_agent(self.endpoint)
            self.connect().disconnect()  # This starts the daemon if none runs.
            exit = self._command.run(self, self.args)
        except MootError as error:
            self.out.error(error)
            exit = exit_code_for(error)
        finally:
            self.close()
        self.out.finish()
        return exit in (None, ExitCode.DONE, ExitCode.TIMED_OUT, ExitCode.NOTICE)

    def mark_shown(
        self, shown: Sequence[tuple[str, Json]], receipt: Sequence[Json], query: str = ""
    ) -> None:
        super().mark_shown(shown, receipt, query)
        if receipt and (self._is_run_by_a_subagent or self.out.was_cut):
            # The server's connection would keep the unread mail off the Page for a minute.
            self.call("page.hold", receipt=receipt)
            self.call("page.hold", receipt=[])

    async def send_read_marks(self) -> None:
        for method, params in self._marks:
            await self._call_daemon(self.endpoint, method, params)

    def call(self, method: str, **params: Any) -> Json:
        """Call the daemon through Trio, but keep read marks back for `send_read_marks`."""
        given = without_nones(params)
        if method in _MARKING_METHODS and self._command.name != "msg ack":
            self._marks.append((method, given))
            return {}
        return trio.from_thread.run(self._call_daemon, self.endpoint, method, given)

    def write_and_identify(self, method: str, **params: Any) -> tuple[Json, Json]:
        who = self.call("whoami")
        return self.write(method, **params), who

    @property
    def shell_call_id(self) -> int:
        """Zero, because tool calls share the server's process group but are unrelated."""
        return 0

    @property
    def _may_be_abandoned(self) -> bool:
        return False

    @property
    def _is_run_by_a_subagent(self) -> bool:
        return self._by_a_subagent

    def _bindings_nearby(self) -> list[Binding]:
        return nearest_above(Binding.all(self.endpoint.home))
