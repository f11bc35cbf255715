"""The actor that adds new messages to the search index, without slowing writers."""

from attrs import define, frozen

from ..kernel.actor import Actor
from ..kernel.mailbox import Ask
from .store_access import Storage

_STEP = 200
_PAUSE_WHILE_BUSY_SECONDS = 0.25


@frozen
class CatchUp(Ask[None]):
    """A request that is answered once the index has every message up to a serial."""

    through: int


@define(eq=False, slots=False)
class Indexer(Actor):
    """An actor that indexes one step at a time.

    While messages keep arriving it pauses between steps, unless a search is waiting for it.
    """

    _storage: Storage
    _newest_seen: int = -1
    _has_paused: bool = False

    async def act(self) -> None:
        asks = self.mailbox.waiting(CatchUp)
        oldest, newest = await self._storage.read(
            lambda store: (store.search.oldest_unindexed(), store.last_serial())
        )
        for ask, reply in asks:
            if not 0 < oldest <= ask.through:
                self.mailbox.answer(reply, None)
        if not oldest:
            return
        is_wanted = bool(self.mailbox.waiting(CatchUp))
        is_quiet, self._newest_seen = newest == self._newest_seen, newest
        if is_wanted or is_quiet or self._has_paused:
            await self._storage.write(lambda store: store.search.index_some(_STEP))
        self._has_paused = not (is_wanted or is_quiet)
        if self._has_paused:
            self.pause_for(_PAUSE_WHILE_BUSY_SECONDS)
        else:
            self.act_again_in(0)
