"""Finds the sessions and queues with work due, when no commit can be relied on to notify them.

A sweep is needed at a start, after a reload, and after a commit whose outcome is unknown.
"""

import math
from collections.abc import Callable
from functools import partial

import trio

from ...storage.store import Store
from ..kernel.actor import Actor
from ..kernel.mailbox import Mailbox
from ..kernel.registry import Registry
from ..sessions.transaction_context import Context
from ..writer.store_access import Storage
from .decision import decide_wake
from .reachability import may_be_unreachable
from .wake_actor import WakeActor

_SWEEP_PAUSE_SECONDS = 0.001  # between steps, so that calls go first
_SESSIONS_PER_STEP = 20
_QUEUES_PER_STEP = 10


class Sweeper(Actor):
    """The actor that sweeps whenever it is notified, and also every `period` seconds.

    Only an embedded runtime has a period, since its launcher may take on a session at any time.
    """

    def __init__(
        self,
        key: str,
        mailbox: Mailbox,
        storage: Storage,
        context: Callable[[], Context],
        actors: Registry,
        notify_queue: Callable[[str], None],
        period: float = math.inf,
    ) -> None:
        super().__init__(key, mailbox)
        self._storage = storage
        self._context = context
        self._actors = actors
        self._notify_queue = notify_queue
        self._period = period

    async def act(self) -> None:
        self.act_again_in(self._period)
        machine = self._context().machine
        queues, runs, own_host = await self._storage.read(
            lambda store: (
                store.queues.names_in_use(),
                store.runs.all(),
                store.hosts.on_machine(machine),
            )
        )
        for count, name in enumerate(queues, start=1):
            self._notify_queue(name)
            if count % _QUEUES_PER_STEP == 0:
                await trio.sleep(_SWEEP_PAUSE_SECONDS)
        for run in runs:
            self._actors.notify(WakeActor, run.session_id)
        # This daemon may still be stored as a host, from its time as a standby. That row would be
        # marked as away, and the next leader would then abandon the runs here without a lease.
        if own_host:
            await self._storage.write(lambda store: store.hosts.remove(own_host))
        for mailbox in self._actors.with_waiters():
            mailbox.notify()
            await trio.sleep(_SWEEP_PAUSE_SECONDS)
        after = ""
        while step := await self._storage.read(partial(self._find_work, self._context(), after)):
            for id in (id for id, has_work in step.items() if has_work):
                self._actors.notify(WakeActor, id)
            after = max(step)
            await trio.sleep(_SWEEP_PAUSE_SECONDS)

    def _find_work(self, context: Context, after: str, store: Store) -> dict[str, bool]:
        """Map the next few live sessions, after the id `after`, to whether they have work due."""
        ids = store.sessions.alive_after(after, _SESSIONS_PER_STEP)
        return {id: self._has_work(store, context, id) for id in ids}

    def _has_work(self, store: Store, context: Context, session_id: str) -> bool:
        """Return whether a session needs a wake, has to be watched, or may be in a deadlock."""
        snapshot = store.sessions.snapshot(session_id)
        assert snapshot
        may_be_deadlocked = snapshot.is_asking and snapshot.is_asked
        is_watched = snapshot.session.pid or may_be_unreachable(context, snapshot)
        return bool(is_watched or may_be_deadlocked or decide_wake(store, context, snapshot, ()))
