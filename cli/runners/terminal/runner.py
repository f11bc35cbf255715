"""The host of an interactive run. In tmux it is `python -m moot.cli.runners.terminal.runner FOLDER`."""

import os
import signal
import sys
import threading
from collections.abc import Mapping
from contextlib import closing, suppress

from ....actors.base.home import Home
from ....actors.base.session_logs import SessionLog
from ....gateway.client.blocking import BlockingClient
from ....gateway.client.endpoint import Endpoint
from ....storage.errors import MootError
from ...runs.environment import runner_variables
from ...runs.folder import Json, RunFolder
from ...runs.output_scanner import Scanner
from ...runs.process_groups import end_group, exit_record, group_record, signal_group
from ...runs.spec import RunSpec
from ...runs.start_failures import failure_to_start, report_started
from .agent import Agent
from .devices import Console, Program
from .hint_typing import Typist
from .native_wake import NativeWaker, PagerLine
from .relay import Relay
from .tmux import outside_tmux

_PASSED_ON = (signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_ENDING = (signal.SIGHUP, signal.SIGTERM)


class TerminalRunner:
    """Runs the spec's command on this process's terminal."""

    def __init__(self, folder: RunFolder, spec: RunSpec, environment: Mapping[str, str]) -> None:
        self.was_stopped = False
        self._folder = folder
        self._spec = spec
        self._environment: dict[str, str] = {**environment, **spec.env}
        self._home = Home(spec.home)
        self._log = SessionLog(self._home, spec.session_id)
        self._scanner = Scanner(spec)
        self._endpoint = Endpoint(
            self._home, environment.get("MOOT_URL", ""), environment["MOOT_TOKEN"]
        )
        self._bell = folder.open_bell()
        self._signals: list[int] = []
        self._pager_line = PagerLine(folder.pager_socket)

    def run(self, lock: int) -> Json:
        """Records how the run ended, lets go of its `lock`, and returns that record."""
        signal.set_wakeup_fd(self._bell, warn_on_full_buffer=False)
        for number in (*_PASSED_ON, *_ENDING, signal.SIGWINCH, signal.SIGCONT, signal.SIGCHLD):
            signal.signal(number, lambda number, _frame: self._signals.append(number))
        console = Console()
        with console.raw():
            record = self._run(console)
            # Neither a full disk nor a stalled terminal should hold up the other.
            settling = threading.Thread(target=self._settle, args=(record, lock), daemon=True)
            settling.start()
            console.drain(gives_up=lambda: any(n in self._signals for n in _ENDING))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        settling.join()
        return record

    def _settle(self, record: Json, lock: int) -> None:
        # A run that did not start is tried again in tmux, which is no use to a person here.
        final = {} if self._spec.tmux else {"started": True, "passing": False}
        self._folder.record_exit(record | final)
        os.close(lock)

    def _run(self, console: Console) -> Json:
        if self._folder.take_signal("stop"):
            return {"code": 1, "cause": "it was stopped before it started", "started": False}
        command = self._spec.command
        try:
            prefix = self._ask_for_prefix()
            self._folder.record_beginning()
            program = Program(console, command, self._environment, self._spec.cwd)
        except (OSError, MootError) as error:
            return failure_to_start(self._spec, error)
        with closing(program):
            self._host(console, program, prefix)
        returncode = program.process.wait()
        return exit_record(returncode) | self._scanner.findings(returncode)

    def _ask_for_prefix(self) -> str:
        with closing(BlockingClient(self._endpoint)) as link:
            return link.call("config.show", {})["config"]["terminal"]["prefix"]

    def _host(self, console: Console, program: Program, prefix: str) -> None:
        process = program.process
        agent = Agent(program, self._record, self._ring, agent_cli=self._spec.agent_cli)
        waker = NativeWaker(self._home, self._spec.session_id, self._pager_line, agent.draft)
        typist = Typist(agent, self._endpoint, self._spec, waker)
        relay = Relay(console, agent, typist, self._bell, self._spec, prefix)
        try:
            self._folder.record_group(group_record(process.pid))
            while process.poll() is None and self._heed_signals(relay, typist, process.pid):
                relay.turn()
        finally:
            typist.retire()
            end_group(process.pid, self._spec.stop_grace, lambda s: (relay.turn(s), process.poll()))
            relay.finish()

    def _heed_signals(self, relay: Relay, typist: Typist, group: int) -> bool:
        """False if the run has to end."""
        if relay.hung_up:
            self._signals.append(signal.SIGHUP)
        while self._signals:
            number = self._signals.pop(0)
            if number == signal.SIGWINCH:
                relay.resize()
            elif number == signal.SIGCONT:
                relay.resume()
            elif number in (*_PASSED_ON, signal.SIGHUP):
                signal_group(group, number)
            if number in _ENDING:
                return False
        for request in ("interrupt", "hint"):
            if self._folder.take_signal(request):
                typist.request(interrupt=request == "interrupt")
        self.was_stopped = self._folder.take_signal("stop")
        return not self.was_stopped

    def _record(self, text: bytes) -> None:
        self._scanner.feed(text)
        with suppress(OSError):  # a full disk costs the log, not the run
            self._log.append(text)

    def _ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._bell, b".")


def main() -> None:
    folder = RunFolder(sys.argv[1])
    lock = folder.take_lock()
    if spec := folder.read_spec():  # without one, the daemon has given this run up
        report_started(Home(spec.home))
        # The server is moot's own: an agent that knew of it would open panes that nobody can reach.
        environment = spec.inherited | outside_tmux(runner_variables())
        TerminalRunner(folder, spec, environment).run(lock)


if __name__ == "__main__":
    main()
