"""One actor for each queue: it takes the queue's next step, and ends the waits on it."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from attrs import frozen

from ...storage.errors import MootError
from ...storage.queues import Queue
from ...storage.store import Store
from ..kernel.actor import Actor, Until
from ..kernel.mailbox import Ask, Mailbox, Reply
from ..kernel.registry import Registry
from ..sessions.context import Context
from ..writer.storage import Storage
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
    """Which queues have to hear of a change to which sessions, or to which other queues.

    Each queue renews its own at a look. A session is given by its id, and a queue by its name.
    """

    def __init__(self) -> None:
        self._by_queue: dict[str, set[str]] = {}
        self._by_session: defaultdict[str, set[str]] = defaultdict(set)

    def renew(self, queue: str, session_ids: Collection[str]) -> bool:
        """True if any of them is new."""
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

    def in_any_of(self, session_ids: Iterable[str]) -> set[str]:
        return {queue for id in session_ids for queue in self._by_session.get(id, ())}


class _Look(NamedTuple):
    has_a_step: bool
    answered: list[Reply[Any]]
    session_ids: list[str]
    is_for_scripts: bool = False
    seconds_of_grace: float = math.inf


class QueueActor(Actor):
    def __init__(
        self,
        key: str,
        mailbox: Mailbox,
        storage: Storage,
        conditions: Callable[[], Context],
        actors: Registry,
        interests: QueueWatchList,
        new_id: Callable[[], str],
    ) -> None:
        super().__init__(key, mailbox)
        self._storage = storage
        self._conditions = conditions
        self._actors = actors
        self._interests = interests
        self._new_id = new_id

    async def act(self) -> None:
        try:
            await self._do_what_is_due()
        except MootError as error:
            for _, reply in self.mailbox.waiting(UntilDone):
                self.mailbox.answer(reply, error)
            raise

    async def _do_what_is_due(self) -> None:
        look = await self._storage.read(self._look)
        for reply in look.answered:
            self.mailbox.answer(reply, None)
        # A session that is new to it may have changed since the look, with nobody to say so.
        if self._interests.renew(self.key, look.session_ids):
            self.mailbox.notify()
        if look.has_a_step:
            await self._storage.write(self._take_step)
            self.mailbox.notify()  # only now, or a write that fails would be tried without a pause
        elif look.is_for_scripts and self.mailbox.was_notified:
            self.pause_for(_PAUSE_SECONDS)  # they serve themselves, and need no look at each task
        else:
            self.act_again_in(look.seconds_of_grace)

    def _look(self, store: Store) -> _Look:
        queue = store.queues.get(self.key)
        waits, scripts = self.mailbox.waiting(UntilChanged), self.mailbox.waiting(TaskIsReady)
        answered = self.find_ended_waits(store)
        if queue is None:
            return _Look(False, answered + [reply for _, reply in scripts], [])
        if scripts and next_task(store, queue):
            answered.append(scripts[0][1])
        takers = store.queues.taker_ids(self.key)
        step, watched = self._next_step(store, queue)
        return _Look(
            step is not None,
            answered,
            [queue.owner_id, *takers, *watched, *(wait.session_id for wait, _ in waits)],
            is_for_scripts=not (queue.workers or takers or self.mailbox.has_waiters),
            seconds_of_grace=grace_left(store, self._conditions(), queue) or math.inf,
        )

    def _next_step(self, store: Store, queue: Queue) -> tuple[Step | None, set[str]]:
        """Returns the step that is due, and the other sessions and queues that this depends on."""
        context, scripts = self._conditions(), partial(has_scripts, self._actors)
        waits = CircularWaitSearch(store, context, queue, scripts)
        step = next_step(store, context, queue, waits, self._new_id)
        if queue.waiting:
            step = step or waits.notice_step() or warning_step(store, context, queue, scripts)
        return step, waits.watched - {queue.name}

    def _take_step(self, store: Store) -> None:
        """Decides again, since other commits may have come first."""
        queue = store.queues.get(self.key)
        if queue and (step := self._next_step(store, queue)[0]):
            step()


def has_scripts(actors: Registry, name: str) -> bool:
    return actors.has_waiters(QueueActor, name, TaskIsReady)


async def wait_until_deleted(actors: Registry, name: str) -> None:
    """For a queue that is marked as deleted. A new one may take its name at once."""

    def is_gone(store: Store) -> bool:
        queue = store.queues.get(name)
        return queue is None or not queue.is_deleted

    with suppress(MootError):  # the mark is stored, so it goes whatever fails here
        await actors.ask(QueueActor, name, UntilDone(is_gone))
