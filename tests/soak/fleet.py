"""Runs client processes against the real daemon, and kills the daemon under them."""

import json
import random
import select
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import apsw

from tests.support.shell import kill_with_watcher
from tests.support.waiting import TIMEOUT, eventually

from .client import ROOM, TOPICS, entry_of, name_of
from .history import Entry, Fault, History, check

_LONGEST_LIFE_SECONDS = 0.5


class Report(NamedTuple):
    writes: int
    reads: int
    faults: list[Fault]


def soak(shell, clients, kills, seed=0, on_kill=lambda number: None):
    chance = random.Random(seed)
    operator = shell.client()
    operator.create_room(ROOM)
    sessions = [operator.new_session(name_of(number)) for number in range(clients)]
    with ExitStack() as stack:
        processes = [_start(stack, shell, n, clients, s.token) for n, s in enumerate(sessions)]
        _expect(processes, b"ready\n")
        _signal(processes)
        for number in range(1, kills + 1):
            _wait_for_load(operator, processes)
            time.sleep(chance.uniform(0, _LONGEST_LIFE_SECONDS))
            kill_with_watcher(operator.status().pid)
            on_kill(number)
            shell("daemon", "start")
        _signal(processes)
        _expect(processes, b"quiet\n")
        histories = [_history(process) for process in processes]
    streams = [*TOPICS, f"room:{ROOM}", *(f"inbox:{session.id}" for session in sessions)]
    log = [entry_of(message) for stream in streams for message in whole(operator, stream)]
    faults = check(histories, log) + _check_home(shell.home)
    return Report(sum(len(h.sent) for h in histories), sum(len(h.read) for h in histories), faults)


def _start(stack, shell, number, clients, token):
    process = subprocess.Popen(
        [sys.executable, "-m", "tests.soak.client", str(number), str(clients)],
        env=shell.env | {"MOOT_TOKEN": token},
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def _signal(processes):
    for process in processes:
        process.stdin.write(b".")


def _expect(processes, line):
    for number, process in enumerate(processes):
        assert select.select([process.stdout], [], [], TIMEOUT)[0], f"{name_of(number)} hangs"
        assert process.stdout.readline() == line, f"{name_of(number)} has failed"


def _wait_for_load(operator, processes):
    """A kill counts only once this daemon has taken about one write from each client."""

    def stored():
        assert all(process.poll() is None for process in processes), "a client has failed"
        return sum(stream.total for stream in operator.topics().streams)

    enough = stored() + len(processes)
    eventually(lambda: stored() >= enough)


def _history(process):
    history = History(**json.loads(process.communicate(timeout=TIMEOUT)[0]))
    history.sent = [Entry(*entry) for entry in history.sent]
    history.read = [Entry(*entry) for entry in history.read]
    return history


def whole(operator, stream):
    cursor, more = 0, True
    while more:
        batch = operator.read(stream, all=True, after=cursor)
        yield from batch.messages
        cursor, more = batch.cursor, batch.more


def _check_home(home):
    with closing(apsw.Connection(str(home / "moot.db"), apsw.SQLITE_OPEN_READONLY)) as database:
        verdict = database.pragma("integrity_check")
    faults = [] if verdict == "ok" else [Fault("damage", str(verdict))]
    lines = (home / "daemon.log").read_text().splitlines()
    return faults + [Fault("crash", line) for line in lines if " ERROR " in line]
