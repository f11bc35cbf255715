"""The judge of requests and runs. That of the streams is in `tests/soak/history.py`."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from tests.soak.history import Fault, repeated


class Asked(NamedTuple):
    """A task or a request. Every body in a soak is different."""

    id: str
    body: str


class Answer(NamedTuple):
    """A run answers with its own name."""

    id: str
    run: str


class Outcome(NamedTuple):
    id: str
    run: str | None
    notice: str | None


class Beat(NamedTuple):
    session: str
    id: str
    run: str


@dataclass
class Work:
    """What moot confirmed to askers and runs, and what it holds at the end, in its order."""

    asked: list[Asked] = field(default_factory=list)
    answered: list[Answer] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    stored_tasks: list[Asked] = field(default_factory=list)
    stored_requests: list[Asked] = field(default_factory=list)
    stored_answers: list[Answer] = field(default_factory=list)
    beats: list[Beat] = field(default_factory=list)


def check_work(work):
    return [*_check_asking(work), *_check_answers(work), *_check_waits(work), *_check_runs(work)]


def _check_asking(work):
    stored = work.stored_tasks + work.stored_requests
    for asked in set(work.asked) - set(stored):
        yield Fault("loss", f"{asked} was confirmed, and is not stored")
    for body in repeated(asked.body for asked in stored):
        yield Fault("double", f"{body!r} is stored more than once")
    for body in {asked.body for asked in stored} - {asked.body for asked in work.asked}:
        yield Fault("invention", f"nobody asked {body!r}")


def _check_answers(work):
    heard = {Answer(outcome.id, outcome.run) for outcome in work.outcomes if outcome.run}
    for answer in {*work.answered, *heard} - set(work.stored_answers):
        yield Fault("loss", f"{answer} was confirmed or shown, and is not stored")
    for id in repeated(answer.id for answer in work.stored_answers):
        yield Fault("double", f"{id} has more than one answer")
    for id in {task.id for task in work.stored_tasks} - dict(work.stored_answers).keys():
        yield Fault("loss", f"the task {id} was never done")


def _check_waits(work):
    ended = {outcome.id for outcome in work.outcomes if outcome.run or outcome.notice}
    for id in {asked.id for asked in work.asked} - ended:
        yield Fault("hang", f"the wait for {id} brought neither an answer nor a notice")


def _check_runs(work):
    """Once a run has acted for a session or on a request, no earlier one may act for it again."""
    run_tokens_key = defaultdict(list)
    for beat in work.beats:
        run_tokens_key[beat.session].append(beat.run)
        run_tokens_key[beat.id].append(beat.run)
    for subject, runs in run_tokens_key.items():
        for run in repeated(run for run, _ in groupby(runs)):
            yield Fault("two runs", f"{run} acted for {subject} before and after another run")
    for id, run in work.stored_answers:
        if run_tokens_key[id][-1:] != [run]:
            yield Fault("two runs", f"{run} answered {id}, and was not the last to work on it")
