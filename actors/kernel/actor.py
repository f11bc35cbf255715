"""The base class of actors, and the wait for a condition that any of them can serve.

A blocked call is an open ask in an actor's mailbox. Each commit notifies the actors that it
concerns, which read the store again and answer the asks that they now can. Most calls wait with
`Until`. An actor has an ask of its own only if the answer carries data, or waiters share a read.
"""

import logging
import math
from collections.abc import Callable
from typing import ClassVar

import trio
from attrs import define, field, frozen

from ...storage.errors import MootError
from ...storage.store import Store
from .mailbox import Ask, Mailbox, Reply

logger = logging.getLogger("moot")

_ASKS_PER_TURN = 1024
_RETRY_SECONDS = 1


@frozen
class Until(Ask[None]):
    """A wait that ends once `holds` is true. The actor checks that in each of its turns."""

    holds: Callable[[Store], bool]


@define(eq=False, slots=False)
class Actor:
    """A task that in each turn reads the store and its open asks, and does what is due.

    It keeps only caches and alarms between turns, so a new instance can always take over.
    """

    retires_after: ClassVar[float] = 30

    key: str
    mailbox: Mailbox
    _alarm: float = field(default=math.inf, init=False)
    _last_failure: str = field(default="", init=False)

    async def act(self) -> None:
        """Do one turn's work. A `MootError` fails the turn, and another turn follows later."""
        raise NotImplementedError

    async def gather(self) -> None:
        """Prepare for a turn, before its asks are opened."""

    def find_ended_waits(self, store: Store) -> list[Reply[None]]:
        """Return the replies of the `Until` asks whose condition holds."""
        return [reply for wait, reply in self.mailbox.waiting(Until) if wait.holds(store)]

    def act_again_in(self, seconds: float) -> None:
        """Set an alarm that lasts until the next turn."""
        self._alarm = min(self._alarm, trio.current_time() + seconds)

    def pause_for(self, seconds: float) -> None:
        """Set an alarm, and defer notifications until then. An ask still starts a turn."""
        self.act_again_in(seconds)
        self.mailbox.defer_notifications()

    async def run(self) -> None:
        """Take turns, and return once the actor has been idle for `retires_after` seconds."""
        while True:
            no_alarm = self._alarm == math.inf
            with trio.move_on_at(
                trio.current_time() + self.retires_after if no_alarm else self._alarm
            ):
                await self.mailbox.wait_for_work()
            if no_alarm and not self.mailbox.has_work:
                if self.mailbox.is_idle:
                    return
                continue
            await self._take_turn()

    async def _take_turn(self) -> None:
        """Open a batch of asks and act. After a `MootError`, fail the turn and retry later."""
        self._alarm = math.inf
        await self.gather()
        self.mailbox.begin_turn(_ASKS_PER_TURN)
        try:
            await self.act()
        except MootError as error:
            if error.message != self._last_failure:
                logger.warning("%s %s will try again: %s", type(self).__name__, self.key, error)
            self._last_failure = error.message
            self.mailbox.fail_turn(error)
            self.act_again_in(_RETRY_SECONDS)
