"""The runner of a headless run. Its argument is the run's folder, and it inherits the lock."""

import os
import select
import signal
import subprocess
import sys
import time

from ...actors.adapters import full_adapter
from ..spawning.folder import Json, RunFolder
from ..spawning.last_words import with_safe_last_words
from ..spawning.output_scanner import LineBuffer, OutputRecorder
from ..spawning.process_groups import exit_record, group_record
from ..spawning.process_trees import ProcessTree, adopt_orphans, reap_orphans
from ..spawning.spec import RunSpec
from ..spawning.start_failures import failure_to_start, report_started
from ..spawning.variable_rules import RUN_VARIABLE, runner_variables

_LAST_OUTPUT_SECONDS = 0.5


class HeadlessRunner:
    """A runner that runs one command without a terminal, and logs and parses its output."""

    def __init__(self, folder: RunFolder, spec: RunSpec) -> None:
        self._folder = folder
        self._spec = spec
        self._marker = os.path.basename(folder.path)
        self._output = OutputRecorder(spec)
        self._bell = folder.open_bell()
        agent = spec.agent_cli
        adapter = full_adapter(agent) if agent else None
        self._parser = adapter.output_parser(is_json=spec.prints_json) if adapter else None
        self._stdout, self._childs_stdout = stdout_pipe = os.pipe()
        # An agent CLI's stderr may quote anyone's text, so it is kept apart from its JSON.
        self._stderr, self._childs_stderr = os.pipe() if agent else stdout_pipe
        self._lines = {self._stdout: LineBuffer(), self._stderr: LineBuffer()}

    def run(self) -> Json:
        """Run the command until it exits or is stopped, and return the exit record."""
        # Each of these signals rings the bell, which wakes the loop.
        signal.set_wakeup_fd(self._bell)
        signal.signal(signal.SIGCHLD, lambda _number, _frame: None)
        signal.signal(signal.SIGTERM, lambda _number, _frame: self._folder.ring("stop"))
        if self._folder.take_signal("stop"):
            return {"code": 1, "started": False}
        adopt_orphans()
        try:
            stdin = self._open_stdin()
            self._folder.record_beginning()
            child = self._spawn_with_pipes(stdin)
        except OSError as error:
            failure = failure_to_start(self._spec, error)
            self._output.feed(f"moot: {failure['cause']}\n".encode())
            return failure
        group = group_record(child.pid) | {"marker": self._marker}
        try:
            self._folder.record_group(group)
            while child.poll() is None and not self._folder.take_signal("stop"):
                reap_orphans(child.pid)
                self._read_output(None)
            was_stopped = child.returncode is None
            # The child shares this position in the file. What it reads while it dies is not read.
            has_read_stdin = os.lseek(stdin, 0, os.SEEK_CUR) >= os.fstat(stdin).st_size
        finally:
            tree = ProcessTree(self._marker, group, is_parent=True, is_runner=True)
            tree.end(self._spec.stop_grace, lambda s: (self._read_output(s), child.poll()))
        returncode = child.wait()
        deadline = time.monotonic() + _LAST_OUTPUT_SECONDS  # a process that was spared may write on
        while self._read_output(0) and time.monotonic() < deadline:
            pass
        record = self._exit_record(returncode, was_stopped, has_read_stdin)
        return with_safe_last_words(record, self._spec.inherited | os.environ | self._spec.env)

    def _exit_record(self, returncode: int, was_stopped: bool, has_read_stdin: bool) -> Json:
        record = exit_record(returncode) | self._output.findings(returncode)
        has_succeeded = not (was_stopped or returncode)
        if not self._parser:  # it may have read the prompt's file instead
            record.setdefault("last_words", self._output.last_words(returncode))
            return record | {"prompt_taken": has_read_stdin or has_succeeded}
        self._parse(b"\n", self._stdout)  # This ends an unfinished last line.
        if not (was_stopped or record.get("provider_error") or record.get("conversation_lost")):
            record |= self._parser.outcome_record(returncode, self._spec.command)
        if self._spec.reports_usage:
            record |= self._parser.usage_record(self._spec.agents_folder)
        return record | {"prompt_taken": self._parser.shows_an_answer(has_succeeded=has_succeeded)}

    def _open_stdin(self) -> int:
        """Write the run's input to a file, and return a descriptor that reads it."""
        path = self._folder.file("stdin")
        with open(path, "w", encoding="utf-8") as file:
            file.write(self._spec.stdin)
        return os.open(path, os.O_RDONLY)

    def _spawn_with_pipes(self, stdin: int) -> subprocess.Popen[bytes]:
        env = self._spec.inherited | runner_variables() | self._spec.env
        return subprocess.Popen(
            self._spec.command,
            stdin=stdin,
            stdout=self._childs_stdout,
            stderr=self._childs_stderr,
            cwd=self._spec.cwd,
            env=env | {RUN_VARIABLE: self._marker},
            start_new_session=True,
        )

    def _read_output(self, timeout: float | None) -> bool:
        """Wait for output or the bell. Log and parse any output, and return True if it came."""
        outputs = {self._stdout, self._stderr}
        ready, _, _ = select.select([*outputs, self._bell], [], [], timeout)
        if self._bell in ready:
            os.read(self._bell, 4096)
        for output in outputs.intersection(ready):
            data = os.read(output, 1 << 16)
            self._output.feed(data)
            self._parse(data, output)
        return not outputs.isdisjoint(ready)

    def _parse(self, data: bytes, output: int) -> None:
        if self._parser:
            for line in self._lines[output].feed(data):
                self._parser.feed(line, is_stdout=output == self._stdout)


if __name__ == "__main__":
    folder = RunFolder(sys.argv[1])
    spec = folder.read_spec()
    assert spec
    report_started(spec)
    folder.record_exit(HeadlessRunner(folder, spec).run())
