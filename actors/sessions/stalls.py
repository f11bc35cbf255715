"""Finds the sessions that are `working` with no sign of life.

Each working session has a timer, whose detail is the latest sign that was stored. When it is due,
it is put off by any later sign, or else the session has stalled.
"""

from collections.abc import Callable, Collection
from functools import partial

from ...storage.records import Timer
from ...storage.store import Store
from ..base.config import Config, Settings
from ..kernel.actor import Actor
from ..kernel.mailbox import Mailbox
from ..supervisor.liveness import is_agent_cli
from ..supervisor.vitals import STORED_PER_LIMIT, Vitals
from ..writer.storage import Storage
from . import events
from .conditions import Conditions
from .states import expect_a_sign, record

_SECONDS_TO_RECONNECT = 60
_LATE_SECONDS = 60
_BATCH = 100


def check_for_a_stall(
    conditions: Callable[[], Conditions], vitals: Vitals, store: Store, timer: Timer
) -> None:
    now, session = conditions(), store.sessions.get(timer.key)
    if not session or session.state != "working":
        return
    limit = now.config.liveness.stall_seconds
    last_sign = max(float(timer.detail), vitals.last_sign(session.id, store.now))
    # An agent CLI's pager is a process of its own, and stays armed while the agent hangs.
    is_paged = session.id in now.presence.pagers and not is_agent_cli(session)
    # A timer is late when moot was down or the machine slept, and no sign could have been seen.
    if is_paged or store.now - timer.due > _LATE_SECONDS:
        last_sign = store.now
    due = last_sign + limit
    if last_sign < vitals.started:  # a later sign may have been lost with the last runtime
        due += 2 * limit / STORED_PER_LIMIT
        due = max(due, vitals.started + min(limit, _SECONDS_TO_RECONNECT))
    if due > store.now:
        store.timers.set("stall", session.id, due - store.now, detail=str(last_sign))
    else:
        record(store, now.config, session, events.Stalled(store.now - last_sign))


class SignKeeper(Actor):
    """Stores a session's latest sign of life once the stored one is old. That ends any stall."""

    def __init__(
        self, key: str, mailbox: Mailbox, storage: Storage, settings: Settings, vitals: Vitals
    ) -> None:
        super().__init__(key, mailbox)
        self._storage = storage
        self._settings = settings
        self._vitals = vitals

    async def act(self) -> None:
        config, unstored = self._settings.current, self._vitals.unstored
        while ids := sorted(unstored)[:_BATCH]:
            if behind := await self._storage.read(partial(_whose_sign_is_old, config, ids)):
                await self._storage.write(partial(_store_signs, config, behind))
            unstored.difference_update(ids)


def _whose_sign_is_old(config: Config, ids: Collection[str], store: Store) -> list[str]:
    recently = store.now - config.liveness.stall_seconds / STORED_PER_LIMIT
    return store.troubles.working_with_no_sign_since(ids, recently)


def _store_signs(config: Config, ids: Collection[str], store: Store) -> None:
    for session in store.sessions.get_all(ids).values():
        if session.state == "working":
            expect_a_sign(store, config, session)
            record(store, config, session, events.ShowedLife())
