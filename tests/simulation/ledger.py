"""The promises of queues and timers, over what clients said and were told."""

from collections import Counter
from contextlib import contextmanager
from datetime import datetime

import trio
from attrs import Factory, define

from .model import check

_TRIES_TOLD = 10  # past this many, two tries at one task cannot be told apart
_ROUNDING_SECONDS = 0.002


@define
class Task:
    body: str
    asker: str
    after: list[str]
    not_before: float
    id: str = ""  # empty until it is confirmed, and for ever if it was refused
    offered: list[str] = Factory(list)
    answer: str = ""
    worker: str = ""
    handed_out: set[int] = Factory(set)


@define
class OutgoingMessage:
    body: str
    due: float
    is_withdrawn: bool = False


class Ledger:
    def __init__(self):
        self._tasks = {}  # by body
        self._written = []
        self.cancelled = set()

    def ids(self, asker=None):
        return [task.id for task in self._tasks.values() if task.id and asker in (None, task.asker)]

    def draft(self, count, asker, after, delay):
        bodies = [f"#{len(self._tasks) + number}" for number in range(count)]
        self._tasks |= {b: Task(b, asker, after, trio.current_time() + delay) for b in bodies}
        return [self._tasks[body] for body in bodies]

    def started(self, body, given=None):
        """`given` is the text in which its holder should find the answers that it comes after."""
        task = self._tasks[body]
        is_due = trio.current_time() >= task.not_before - _ROUNDING_SECONDS
        check(3, is_due, f"{body} started before its time")
        for earlier in self._tasks.values():
            if earlier.id in task.after:
                answers = [answer for answer in earlier.offered if given is None or answer in given]
                check(3, answers, f"{body} started without the answer to {earlier.body}")

    def handed_out(self, body, tries_before):
        handed_out = self._tasks[body].handed_out
        check(5, tries_before not in handed_out, f"{body} has two holders")
        if tries_before < _TRIES_TOLD:
            handed_out.add(tries_before)

    @contextmanager
    def working_on(self, body, worker):
        task = self._tasks[body]
        check(5, not task.worker, f"{body} has two holders: {task.worker} and {worker}")
        check(2, not task.answer, f"{body} is run again, though it has its answer")
        task.worker = worker
        yield
        task.worker = ""

    def offer_answer(self, body):
        offered = self._tasks[body].offered
        offered.append(f"answer {len(offered)} to {body}.")
        return offered[-1]

    def accept_answer(self, body, answer):
        task = self._tasks[body]
        check(2, not task.answer, f"{body} was answered twice")
        task.answer = answer

    def check_tasks(self, view):
        stored = {task.request_id: task for task in view.tasks}
        confirmed = {task.id: task for task in self._tasks.values() if task.id}
        check(1, confirmed.keys() <= stored.keys(), "a task is lost")
        check(2, stored.keys() <= confirmed.keys(), "a task is there twice, or though refused")
        for state, count in Counter(task.state for task in view.tasks).items():
            check(1, getattr(view.queue, state) == count, f"it miscounts what is {state}")
        for id, task in confirmed.items():
            found = stored[id]
            is_kept = {
                "done": found.answer == task.answer or (not task.answer and task.offered),
                "failed": found.cause and not task.answer,
                "cancelled": id in self.cancelled and not task.answer,
            }
            check(1, found.excerpt == task.body and is_kept.get(found.state), f"{task} is {found}")

    def draft_outgoing(self, due):
        self._written.append(OutgoingMessage(f"outgoing {len(self._written)}", due))
        return self._written[-1]

    def check_scheduled(self, inbox):
        for outgoing in self._written:
            copies = [message for message in inbox if message.body == outgoing.body]
            check(1, copies or outgoing.is_withdrawn, f"{outgoing} never came")
            check(2, len(copies) <= (not outgoing.is_withdrawn), f"{outgoing} came once too often")
            for copy in copies:
                came = datetime.fromisoformat(copy.created_at).timestamp()
                check(3, came >= outgoing.due - _ROUNDING_SECONDS, f"{outgoing} came early")
