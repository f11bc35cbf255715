"""Removing a room, or all that has long been unused."""

from contextlib import suppress

from ....storage.addresses import ROOM
from ....storage.errors import MootError
from ....storage.store import Store
from ..caller import Caller
from ..pruning import Pruned, empty_streams, prune, survey
from ..targets import find_room
from .call import Call, Done, Keyed, method


@method("prune", "operator")
class Prune(Call[Pruned]):
    """Removes ended sessions, rooms, queues and topics that were idle for `older_than` seconds.

    It covers every project, and spares what an open request needs. If it is cut short, call it
    again.
    """

    lingers = True

    older_than: float
    dry_run: bool = False

    async def run(self, caller: Caller) -> Pruned:
        if self.dry_run:
            return await caller.services.storage.read_in_thread(
                lambda s: survey(s, self.older_than)
            )
        caller.log(f"pruned what was idle for {self.older_than / 86400:g} days")
        return await prune(caller.services, self.older_than)


@method("room.delete", "operator")
class DeleteRoom(Keyed[Done]):
    """Removes a room with its posts, its context and its list of members."""

    room: str

    async def run(self, caller: Caller) -> Done:
        storage = caller.services.storage
        name = await self.commit(caller, lambda store: self._apply(store, caller), str)
        with suppress(MootError):  # the room is gone, and the next prune takes any post left
            now = await storage.read(lambda store: store.prune_candidates.cutoff(0))
            await empty_streams(storage, now, [ROOM + name])
        return Done()

    def _apply(self, store: Store, caller: Caller) -> str:
        name = find_room(store, caller.project, self.room).name
        store.rooms.remove(name)
        caller.log(f"deleted the room {name}", store)
        return name
