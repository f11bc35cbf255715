"""How soon a message wakes its reader, and a death reaches whoever waits."""

import os
import select
import signal
import subprocess
import time
from functools import partial
from itertools import count
from statistics import median

from moot.storage.addresses import new_key
from tests.benchmarks.bodies import body
from tests.benchmarks.daemon import Daemon, resident_bytes
from tests.benchmarks.findings import MIB, Finding, as_memory, as_time
from tests.benchmarks.stopwatch import time_command
from tests.support.waiting import TIMEOUT, eventually

from .commands import BARE_PYTHON

_RUNS = 5


def pager(bench):
    """From a send until the reader's pager returns."""
    daemon = Daemon(bench)
    daemon.new_session("writer")
    daemon.new_session("reader")
    writer, reader = daemon.client("writer"), daemon.client("reader")

    def wake():
        armed = reader.begin_wait("page.arm")
        started = time.perf_counter()
        sending = writer.begin("msg.send", to="reader", body=body(), key=new_key())
        page = reader.result(armed)
        seconds = time.perf_counter() - started
        sent = writer.result(sending)
        assert sent["delivery"]["path"] == "pager", sent
        assert [message["id"] for message in page["messages"]] == [sent["id"]], page
        reader.write("page.ack", receipt=page["receipt"])
        return seconds

    wakes, publishes = bench.interleave(
        lambda: median(bench.repeat(wake, 0.6)), daemon.publish_time
    )
    yield Finding("Send → pager returns", as_time, wakes, "one publish", publishes, at_most=3)


def headless(bench):
    """From a send until a headless command runs, and the memory of its host."""
    fleet, runs = _Fleet(bench), bench.scaled(_RUNS)
    runner_sizes = []

    def wake():
        name = fleet.add_headless()
        started = time.perf_counter()
        fleet.lead.write("msg.send", to=name, body=body())
        pid, runner_pid = fleet.next_to_start()
        seconds = time.perf_counter() - started
        runner_sizes.append(resident_bytes(runner_pid))
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: fleet.lead.call("session.show", session=name)["state"] == "ended")
        return seconds

    wakes, bare = bench.interleave(
        lambda: median(wake() for _ in range(runs)),
        partial(time_command, runs, fleet.daemon.bare_python, fleet.daemon.env),
    )
    yield Finding("Send → headless command started", as_time, wakes, BARE_PYTHON, bare, at_most=20)
    yield Finding("Memory of a runner", as_memory, runner_sizes, at_most=30 * MIB)


def notice(bench):
    """From the death of a request's target until its asker is told."""
    fleet = _Fleet(bench)

    def time_to_notice(target, find_pid):
        request = fleet.lead.write("msg.request", to=target, body=body())
        pid = find_pid()
        waiting = fleet.lead.begin_wait("request.wait", request_ids=[request["request_id"]])
        started = time.perf_counter()
        os.kill(pid, signal.SIGKILL)
        [outcome] = fleet.lead.result(waiting)["outcomes"]
        seconds = time.perf_counter() - started
        assert outcome["notice"]["reason"] == "exited", outcome
        return seconds

    def lose_a_run():
        return time_to_notice(fleet.add_headless(), lambda: fleet.next_to_start()[0])

    def lose_an_outsider():
        with subprocess.Popen(["sleep", str(TIMEOUT)]) as process:
            return time_to_notice(fleet.add(pid=process.pid), lambda: process.pid)

    runs, outsiders = bench.interleave(lose_a_run, lose_an_outsider)
    yield Finding("A headless target dies → asker told", as_time, runs, at_most=1)
    yield Finding("An external target dies → asker told", as_time, outsiders, at_most=1)


class _Fleet:
    """A lead, and workers whose command says on a pipe that it has started."""

    def __init__(self, bench):
        self.daemon = Daemon(bench)
        self.daemon.new_session("lead")
        self.lead = self.daemon.client("lead")
        self._numbers = count()
        self._pipe_path = str(self.daemon.folder / "started")
        os.mkfifo(self._pipe_path)
        self._pipe = os.open(self._pipe_path, os.O_RDWR)
        bench.callback(os.close, self._pipe)

    def add(self, **options):
        name = f"worker-{next(self._numbers)}"
        self.daemon.new_session(name, **options)
        return name

    def add_headless(self):
        script = f'echo $$ $PPID > "$0"; exec sleep {TIMEOUT}'
        return self.add(command=["sh", "-c", script, self._pipe_path], cwd=str(self.daemon.folder))

    def next_to_start(self):
        """The pids of a command and of its host."""
        assert select.select([self._pipe], [], [], TIMEOUT)[0], "no command has started"
        return [int(pid) for pid in os.read(self._pipe, 100).split()]
