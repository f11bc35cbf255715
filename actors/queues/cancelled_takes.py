"""Undoing a `queue.take` whose caller never saw the answer.

A take is known by its key, under which its answer is stored. Undoing it also frees the key, so a
repeat takes a task afresh and is never told of one that has gone back.
"""

from functools import partial
from weakref import WeakValueDictionary

import orjson
import trio
from attrs import define, field

from ...storage.idempotency_keys import CallerKey
from ...storage.store import Store
from ..writer.store_access import Storage
from .attempts import undo_assignment


@define(eq=False)
class Take:
    """One call of `queue.take`. Cancelling `waiting` ends its wait for a task."""

    key: CallerKey
    waiting: trio.CancelScope = field(factory=trio.CancelScope)
    was_repeated: bool = False


class Takes:
    """The latest call of `queue.take` for each key.

    A client repeats a call after losing its connection, maybe before the daemon notices. The
    earlier call must then neither take a task, nor give back the one that the repeat returns.
    """

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._latest = WeakValueDictionary[CallerKey, Take]()

    def begin(self, slot: CallerKey) -> Take:
        self.end(slot)
        take = self._latest[slot] = Take(slot)
        return take

    def end(self, slot: CallerKey) -> None:
        """End the call with this key, if there is one, and leave its task to a later call."""
        if earlier := self._latest.pop(slot, None):
            earlier.was_repeated = True
            earlier.waiting.cancel()

    def undo_soon(self, take: Take) -> None:
        """Queue the undoing behind the take's own write, and before any later one."""
        if not take.was_repeated:
            self._storage.write_soon(partial(undo_take, slot=take.key))


def undo_take(store: Store, slot: CallerKey) -> None:
    """Put back the task that was taken with the key `slot`, if that attempt is still going on."""
    remembered = store.keys.recall([slot]).get(slot)
    match remembered and remembered.result and orjson.loads(remembered.result):
        case {"task": {"request_id": str(id), "attempt": int(attempt)} as given}:
            task, tries = store.tasks.get(id), tuple(given.get("tries", ()))
            is_same_attempt = task and (task.attempts, task.tries) == (attempt, tries)
            if task and is_same_attempt and task.state == "held" and not task.dropped_for:
                undo_assignment(store, task)
                store.keys.forget(slot)
        case _:
            pass  # no take has used the key
