"""Gathers what the journals say and what moot holds at the end, for the checkers."""

from collections import defaultdict
from typing import NamedTuple

from tests.cluster.postgres import PASSWORD
from tests.soak.client import ROOM, TOPICS, entry_of
from tests.soak.fleet import whole
from tests.soak.history import Entry, Fault, History, check

from .agent import BEATS
from .checker import Answer, Asked, Beat, Outcome, Work, check_work
from .journal import Journal
from .users import LAST_BEAT, QUEUE, RESIDENTS, TALKERS


class Report(NamedTuple):
    """`refused` counts the runs that tried to act after they were replaced."""

    faults: list[Fault]
    writes: int = 0
    tasks: int = 0
    requests: int = 0
    runs: int = 0
    refused: int = 0


def judge(cluster):
    notes, operator = _notes_of(cluster), cluster.operator
    inboxes = [f"inbox:{operator.session(name).id}" for name in TALKERS]
    streams = [*TOPICS, f"room:{ROOM}", *inboxes, BEATS]
    log = [entry_of(message) for stream in streams for message in whole(operator, stream)]
    histories = [_history(name, own) for name, own in notes.items()]
    work = _work(operator, notes, log)
    return Report(
        faults_of(cluster) + check([*histories, _unconfirmed(notes, log)], log) + check_work(work),
        writes=sum(len(history.sent) for history in histories),
        tasks=len(work.stored_tasks),
        requests=len(work.stored_requests),
        runs=len({beat.run for beat in work.beats}),
        refused=sum(len(own["refused"]) for own in notes.values()),
    )


def faults_of(cluster):
    """What went wrong in a program, whatever came of it."""
    faults = [
        Fault("crash", f"{name}: {text}")
        for name, own in _notes_of(cluster).items()
        for [text] in own["crash"]
    ]
    for service in cluster.services:
        name, output = service.machine.name, service.output()
        if not service.is_alive:
            faults.append(Fault("crash", f"{name} has exited: {output[-2000:]}"))
        if (start := output.find("Traceback")) >= 0:
            faults.append(Fault("crash", f"{name}: {output[start:]}"))
        if PASSWORD in output:
            faults.append(Fault("leak", f"{name} has printed the database's password"))
    return faults


def _notes_of(cluster):
    folder = cluster.journals
    return {file.name: Journal(folder, file.name).read() for file in folder.iterdir()}


def _history(name, notes):
    follows = [stream for [stream] in notes["follows"]]
    sent, read = ([Entry(*values) for values in notes[kind]] for kind in ("sent", "read"))
    return History(name, sent, read, follows)


def _unconfirmed(notes, log):
    """A run that was killed or replaced may have stored a beat and never heard of it."""
    tried = {body for own in notes.values() for [body] in own["trying"]} | {LAST_BEAT}
    return History("the runs", sent=[entry for entry in log if entry.body in tried])


def _work(operator, notes, log):
    noted = defaultdict(list)
    for own in notes.values():
        for kind, values in own.items():
            noted[kind] += values
    inboxes = [f"inbox:{operator.session(name).id}" for name in RESIDENTS]
    questions = [m for inbox in inboxes for m in whole(operator, inbox) if m.kind == "request"]
    answers = [m for m in whole(operator, "inbox:operator") if m.kind == "answer"]
    beats = [entry.body for entry in log if entry.stream == BEATS and entry.body != LAST_BEAT]
    return Work(
        asked=[Asked(*values) for values in noted["asked"]],
        answered=[Answer(*values) for values in noted["answered"]],
        outcomes=[Outcome(*values) for values in noted["outcome"]],
        stored_tasks=[Asked(task.request_id, task.excerpt) for task in _tasks(operator)],
        stored_requests=[Asked(message.request_id, message.body) for message in questions],
        stored_answers=[Answer(message.request_id, message.body) for message in answers],
        beats=[Beat(*body.split()[:3]) for body in beats],
    )


def _tasks(operator):
    cursor, more = "", True
    while more:
        page = operator.queue(QUEUE, cursor=cursor)
        yield from page.tasks
        cursor, more = page.cursor, page.more
