"""The runner of an interactive run. It is `moot run` itself, or this module inside tmux."""

import os
import signal
import sys
import threading
from collections.abc import Mapping
from contextlib import closing

from ....actors.base.home import Home
from ....gateway.client.blocking import BlockingClient
from ....gateway.client.endpoint import Endpoint
from ....storage.errors import MootError
from ...spawning.folder import Json, RunFolder
from ...spawning.output_scanner import OutputRecorder
from ...spawning.process_groups import end_group, exit_record, group_record, signal_group
from ...spawning.spec import RunSpec
from ...spawning.start_failures import failure_to_start, report_started
from ...spawning.variable_rules import runner_variables
from .agent import Agent
from .devices import Console, Program
from .hint_typing import Typist
from .native_wake import NativeWaker, PagerSocket
from .relay import Relay
from .tmux import outside_tmux

_PASSED_ON = (signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_ENDING = (signal.SIGHUP, signal.SIGTERM)


class TerminalRunner:
    """A runner of the spec's command on this process's terminal."""

    def __init__(self, folder: RunFolder, spec: RunSpec, environment: Mapping[str, str]) -> None:
        self.was_stopped = False
        self._folder = folder
        self._spec = spec
        self._environment: dict[str, str] = {**environment, **spec.env}
        self._home = Home(spec.home)
        self._output = OutputRecorder(spec)
        url, token = environment.get("MOOT_URL", ""), environment["MOOT_TOKEN"]
        self._endpoint = Endpoint(self._home, url, token)
        self._bell = folder.open_bell()
        self._signals: list[int] = []
        self._pager_socket = PagerSocket(folder.pager_socket)

    def run(self, lock: int) -> Json:
        """Run the command, write the exit record, release `lock`, and return the record."""
        signal.set_wakeup_fd(self._bell, warn_on_full_buffer=False)
        for number in (*_PASSED_ON, *_ENDING, signal.SIGWINCH, signal.SIGCONT, signal.SIGCHLD):
            signal.signal(number, lambda number, _frame: self._signals.append(number))
        console = Console()
        with console.raw():
            record = self._run(console)
            # Neither a full disk nor a stalled terminal should hold up the other.
            recording = threading.Thread(target=self._record_exit, args=(record, lock), daemon=True)
            recording.start()
            console.drain(should_stop=lambda: any(n in self._signals for n in _ENDING))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        recording.join()
        return record

    def _record_exit(self, record: Json, lock: int) -> None:
        """Write the exit record, and release the run's lock."""
        # A run that did not start is tried again in tmux, which is no use to a person here.
        final = {} if self._spec.tmux else {"started": True, "passing": False}
        self._folder.record_exit(record | final)
        os.close(lock)

    def _run(self, console: Console) -> Json:
        """Start the program, relay until it exits, and return the exit record."""
        if self._folder.take_signal("stop"):
            return {"code": 1, "cause": "it was stopped before it started", "started": False}
        try:
            with closing(BlockingClient(self._endpoint)) as client:
                prefix = client.call("config.show", {})["config"]["terminal"]["prefix"]
            self._folder.record_beginning()
            program = Program(console, self._spec.command, self._environment, self._spec.cwd)
        except (OSError, MootError) as error:
            return failure_to_start(self._spec, error)
        with closing(program):
            self._relay_until_exit(console, program, prefix)
        returncode = program.process.wait()
        return exit_record(returncode) | self._output.findings(returncode)

    def _relay_until_exit(self, console: Console, program: Program, prefix: str) -> None:
        """Relay until the program exits or has to stop, and then end its process group."""
        process, group = program.process, program.process.pid
        agent = Agent(program, self._output.feed, self._bell, self._spec.agent_cli)
        waker = NativeWaker(self._home, self._spec.session_id, self._pager_socket, agent.draft)
        typist = Typist(agent, self._endpoint, self._spec, waker)
        relay = Relay(console, agent, typist, self._bell, self._spec, prefix)
        try:
            self._folder.record_group(group_record(group))
            while process.poll() is None and self._handle_signals(console, relay, typist, group):
                relay.step()
        finally:
            typist.is_stopped = True
            end_group(group, self._spec.stop_grace, lambda s: (relay.step(s), process.poll()))
            relay.finish()

    def _handle_signals(self, console: Console, relay: Relay, typist: Typist, group: int) -> bool:
        """Act on pending OS signals and on the daemon's. Return False if the run has to end."""
        if relay.hung_up:
            self._signals.append(signal.SIGHUP)
        while self._signals:
            number = self._signals.pop(0)
            if number == signal.SIGWINCH:
                relay.resize()
            elif number == signal.SIGCONT:  # meanwhile the person's shell had the terminal
                console.make_raw()
                relay.resize()
            elif number in (*_PASSED_ON, signal.SIGHUP):
                signal_group(group, number)
            if number in _ENDING:
                return False
        for request in ("interrupt", "hint"):
            if self._folder.take_signal(request):
                typist.request(interrupt=request == "interrupt")
        self.was_stopped = self._folder.take_signal("stop")
        return not self.was_stopped


if __name__ == "__main__":
    folder = RunFolder(sys.argv[1])
    lock = folder.take_lock()
    if spec := folder.read_spec():  # without one, the daemon has abandoned this run
        report_started(spec)
        # The server is moot's own: an agent that knew of it would open panes that nobody can reach.
        environment = spec.inherited | outside_tmux(runner_variables())
        TerminalRunner(folder, spec, environment).run(lock)
