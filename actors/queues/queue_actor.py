"""The actor of each queue, which takes the queue's next step and ends the waits on it."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from attrs import define, frozen

from ...storage.errors import MootError
from ...storage.queues import Queue
from ...storage.store import Store
from ..kernel.actor import Actor, Until
from ..kernel.mailbox import Ask, Reply
from ..kernel.registry import Registry
from ..sessions.transaction_context import Context
from ..writer.store_access import Storage
from .circular_waits import CircularWaitSearch
from .steps import Step, next_step, next_task
from .stuck_detection import grace_left, warning_step

_PAUSE_SECONDS = 0.05


@frozen
class UntilChanged(Until):
    """A wait on a queue whose condition is also checked when the session `session_id` changes."""

    session_id: str


@frozen
class UntilDone(Until):
    """A wait for the queue's own steps, which ends with the error of a step that fails."""


@frozen
class TaskIsReady(Ask[None]):
    """A wait for a ready task. One waiter at a time is answered, and then notifies the queue."""


class QueueWatchList:
    """The sessions (by id) and other queues (by name) whose changes each queue must hear of."""

    def __init__(self) -> None:
        self._by_queue: dict[str, set[str]] = {}
        self._by_session: defaultdict[str, set[str]] = defaultdict(set)

    def renew(self, queue: str, session_ids: Collection[str]) -> bool:
        """Replace what a queue watches, and return whether anything was added."""
        before, after = self._by_queue.pop(queue, set[str]()), set(session_ids)
        if after:
            self._by_queue[queue] = after
        for id in after - before:
            self._by_session[id].add(queue)
        for id in before - after:
            self._by_session[id].remove(queue)
            if not self._by_session[id]:
                del self._by_session[id]
        return not after <= before

    def watchers_of(self, session_ids: Iterable[str]) -> set[str]:
        return {queue for id in session_ids for queue in self._by_session.get(id, ())}


class _Snapshot(NamedTuple):
    has_step: bool
    answered: list[Reply[Any]]
    watched: Collection[str]
    is_for_scripts: bool = False
    seconds_of_grace: float = math.inf


@define(eq=False, slots=False)
class QueueActor(Actor):
    """The actor that takes one queue's steps and ends the waits on it. Its key is the name."""

    _storage: Storage
    _context: Callable[[], Context]
    _actors: Registry
    _watch_list: QueueWatchList
    _new_id: Callable[[], str]

    async def act(self) -> None:
        try:
            await self._act_on(await self._storage.read(self._read_snapshot))
        except MootError as error:
            for _, reply in self.mailbox.waiting(UntilDone):
                self.mailbox.answer(reply, error)
            raise

    async def _act_on(self, snapshot: _Snapshot) -> None:
        """End the waits that are over, and take a step or set the next alarm."""
        for reply in snapshot.answered:
            self.mailbox.answer(reply, None)
        # A newly watched session may have changed since the read, without a notification.
        if self._watch_list.renew(self.key, snapshot.watched):
            self.mailbox.notify()
        if snapshot.has_step:
            await self._storage.write(self._take_step)
            self.mailbox.notify()  # only now, or a write that fails would be tried without a pause
        elif snapshot.is_for_scripts and self.mailbox.was_notified:
            self.pause_for(_PAUSE_SECONDS)  # scripts take tasks without this actor's help
        else:
            self.act_again_in(snapshot.seconds_of_grace)

    def _read_snapshot(self, store: Store) -> _Snapshot:
        """Read whether a step is due, which waits are over, and what the queue must watch."""
        queue = store.queues.get(self.key)
        waits, scripts = self.mailbox.waiting(UntilChanged), self.mailbox.waiting(TaskIsReady)
        answered = self.find_ended_waits(store)
        if queue is None:
            return _Snapshot(False, answered + [reply for _, reply in scripts], [])
        if scripts and next_task(store, queue):
            answered.append(scripts[0][1])
        takers = store.queues.taker_ids(self.key)
        step, watched = self._next_step(store, queue)
        watched |= {queue.owner_id, *takers, *(wait.session_id for wait, _ in waits)}
        is_for_scripts = not (queue.workers or takers or self.mailbox.has_waiters)
        grace = grace_left(store, self._context(), queue) or math.inf
        return _Snapshot(step is not None, answered, watched, is_for_scripts, grace)

    def _next_step(self, store: Store, queue: Queue) -> tuple[Step | None, set[str]]:
        """Return the step that is due, and the other sessions and queues that this depends on."""
        context, scripts = self._context(), partial(has_scripts, self._actors)
        waits = CircularWaitSearch(store, context, queue, scripts)
        step = next_step(store, context, queue, waits, self._new_id)
        if queue.waiting:
            step = step or waits.notice_step() or warning_step(store, context, queue, scripts)
        return step, waits.watched - {queue.name}

    def _take_step(self, store: Store) -> None:
        """Choose the step again, since other commits may have come first, and take it."""
        queue = store.queues.get(self.key)
        if queue and (step := self._next_step(store, queue)[0]):
            step()


def has_scripts(actors: Registry, name: str) -> bool:
    """Return whether a script is blocked in `queue.take` on a queue."""
    return actors.has_waiters(QueueActor, name, TaskIsReady)


async def wait_until_deleted(actors: Registry, name: str) -> None:
    """Wait until a queue that is marked as deleted has gone, or a new queue has its name."""

    def is_gone(store: Store) -> bool:
        queue = store.queues.get(name)
        return queue is None or not queue.is_deleted

    with suppress(MootError):  # the mark is stored, so the queue goes whatever fails here
        await actors.ask(QueueActor, name, UntilDone(is_gone))
