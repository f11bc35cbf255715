"""Removing a room, or all that has long been unused."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial

import trio
from attrs import frozen

from ....storage.addresses import DAEMON_TOPIC, INBOX, OPERATOR, ROOM, STATUS_TOPIC, inbox_of
from ....storage.errors import MootError
from ....storage.project_names import Name, StreamName
from ....storage.prune_candidates import Cutoff
from ....storage.read_positions import ENDLESS
from ....storage.store import Store
from ...base.session_logs import SessionLog, log_folders, remove_log_folders
from ...queues.queue_actor import wait_until_deleted
from ...sessions import state_changes
from ...writer.pruner import shrink_database, write_and_pause, write_in_batches
from ...writer.storage import Storage
from ..caller import Caller
from ..lookup import find_room
from ..services import Services
from .base import Call, Done, Keyed, method

# Removes what has long been unused, in steps that are short enough to go between other writes.
# A session or a room goes in one transaction, which checks again that it is unused. Its messages
# and files follow. They are found by having no owner, so the next prune finishes the work of one
# that was cut short.

_NAMES_PER_STEP = 20
_ANSWERS_PER_STEP = 50
_MESSAGES_PER_STEP = 200
# The index counts only the pages that it writes, so one that is left to the end, when little of it
# is worth writing, would go through all the rest in one transaction.
_INDEX_PAGES_PER_STEP = 16
# These are never idle, and would keep a line for each change of every session that is long gone.
_OWN_TOPICS = (STATUS_TOPIC, DAEMON_TOPIC)


@frozen
class Pruned:
    """The names of what went, or with `dry_run` would go. The database shrank by `freed_bytes`."""

    sessions: tuple[Name, ...]
    rooms: tuple[Name, ...]
    queues: tuple[Name, ...]
    topics: tuple[StreamName, ...]
    messages: int
    freed_bytes: int
    dry_run: bool


def survey(store: Store, older_than: float) -> Pruned:
    leftovers, cutoff = store.prune_candidates, store.prune_candidates.cutoff(older_than)
    ids, rooms = leftovers.sessions(cutoff), leftovers.rooms(cutoff)
    queues, streams = leftovers.queues(cutoff), leftovers.streams(cutoff)
    sessions = store.sessions.get_all(ids)
    emptied = [*map(inbox_of, ids), *(ROOM + room for room in rooms), *streams]
    messages = leftovers.count_messages(emptied) + len(leftovers.mail_about_tasks(cutoff, queues))
    return Pruned(
        tuple(sessions[id].name for id in ids),
        tuple(rooms),
        tuple(queues),
        _topics_among(streams),
        messages + leftovers.count_messages(_OWN_TOPICS, cutoff.serial),
        freed_bytes=0,
        dry_run=True,
    )


async def prune(services: Services, older_than: float) -> Pruned:
    storage = services.storage
    cutoff = await storage.read(lambda store: store.prune_candidates.cutoff(older_than))
    size = await storage.read(lambda store: store.retention.size())

    # Each kind of thing that owns messages or files has a line here, and one in `survey`.
    sessions = await _remove_all(
        storage, partial(_old_sessions, cutoff), partial(_remove_session, services)
    )
    rooms = await _remove_all(storage, partial(_old_rooms, cutoff), _remove_room)
    queues = await _remove_all(storage, partial(_old_queues, cutoff), _delete_queue)
    for name in queues:
        await wait_until_deleted(services.actors, name)

    await services.job_results.wait_for_removals()
    await services.environments.sweep()
    await _remove_ownerless_logs(services)
    unused = await storage.read_in_thread(lambda store: store.prune_candidates.streams(cutoff))
    streams, messages = await empty_streams(storage, cutoff, unused)
    for topic in _OWN_TOPICS:
        messages += await _trim(storage, topic, cutoff)
    messages += await _remove_mail_about_tasks(storage, cutoff)
    await _remove_usage(storage, cutoff)
    await shrink_database(storage)
    # The writer tells the size only once it has cut the file down to it.
    freed = size - await storage.write(lambda store: store.retention.size())
    return Pruned(
        sessions, rooms, queues, _topics_among(streams), messages, max(0, freed), dry_run=False
    )


async def empty_streams(
    storage: Storage, cutoff: Cutoff, names: Sequence[str]
) -> tuple[list[str], int]:
    """Returns those that it emptied, and how many messages went. One in use again is left."""
    emptied: list[str] = []
    messages = 0
    for start in range(0, len(names), _NAMES_PER_STEP):
        batch = names[start : start + _NAMES_PER_STEP]
        while batch:
            done, batch, count = await write_and_pause(storage, partial(_empty_some, cutoff, batch))
            emptied += done
            messages += count
    return emptied, messages


def _empty_some(
    cutoff: Cutoff, names: Sequence[str], store: Store
) -> tuple[list[str], list[str], int]:
    """Returns the streams that are empty now, the others, and how many messages went."""
    store.search.merge_some(_INDEX_PAGES_PER_STEP)
    unused, count = store.prune_candidates.streams(cutoff, names), 0
    for index, name in enumerate(unused):
        dropped = store.retention.drop_some(name, ENDLESS, _MESSAGES_PER_STEP - count)
        count += dropped.messages
        if dropped.has_left_some:
            return unused[:index], unused[index:], count
        store.streams.unlist(name)
    return unused, [], count


async def _trim(storage: Storage, topic: str, cutoff: Cutoff) -> int:
    through = await storage.read_in_thread(
        lambda store: store.prune_candidates.last_old_seq(topic, cutoff)
    )
    total, has_left_some = 0, through > 0
    while has_left_some:
        count, has_left_some = await write_and_pause(
            storage, lambda store: store.retention.drop_some(topic, through, _MESSAGES_PER_STEP)
        )
        total += count
    return total


async def _remove_mail_about_tasks(storage: Storage, cutoff: Cutoff) -> int:
    """Removes the answers and notices of removed queues from the operator's inbox."""

    def step(serials: Sequence[int], store: Store) -> int:
        return store.retention.drop_these(inbox_of(OPERATOR), serials, OPERATOR)

    found = await storage.read_in_thread(
        lambda store: store.prune_candidates.mail_about_tasks(cutoff)
    )
    return sum(await write_in_batches(storage, step, found, _ANSWERS_PER_STEP))


async def _remove_usage(storage: Storage, cutoff: Cutoff) -> None:
    found = await storage.read_in_thread(lambda store: store.prune_candidates.usage(cutoff))
    await write_in_batches(
        storage, lambda rows, store: store.usage.remove_rows(rows), found, _MESSAGES_PER_STEP
    )


async def _remove_all(
    storage: Storage,
    find: Callable[[Store, Collection[str] | None], list[str]],
    remove: Callable[[Store, str], str],
) -> tuple[str, ...]:
    """`remove` is given each key that `find` still gives, and returns the name to report."""

    def step(batch: Sequence[str], store: Store) -> list[str]:
        return [remove(store, key) for key in find(store, batch)]

    found = await storage.read_in_thread(lambda store: find(store, None))
    batches = await write_in_batches(storage, step, found, _NAMES_PER_STEP)
    return tuple(name for names in batches for name in names)


def _old_sessions(cutoff: Cutoff, store: Store, among: Collection[str] | None) -> list[str]:
    return store.prune_candidates.sessions(cutoff, among)


def _remove_session(services: Services, store: Store, id: str) -> str:
    session = store.sessions.get(id)
    assert session
    state_changes.remove(store, services.config, session, with_mail=False)
    return session.name


def _old_rooms(cutoff: Cutoff, store: Store, among: Collection[str] | None) -> list[str]:
    return store.prune_candidates.rooms(cutoff, among)


def _remove_room(store: Store, name: str) -> str:
    store.rooms.remove(name)
    return name


def _old_queues(cutoff: Cutoff, store: Store, among: Collection[str] | None) -> list[str]:
    return store.prune_candidates.queues(cutoff, among)


def _delete_queue(store: Store, name: str) -> str:
    store.queues.mark_deleted(name)
    return name


async def _remove_ownerless_logs(services: Services) -> None:
    """The folders are listed first, so that none can belong to a session that is made meanwhile."""
    home, folders = services.home, log_folders(services.home)
    if folders:
        folders -= await services.storage.read_in_thread(
            lambda store: {SessionLog(home, id).folder for id in store.sessions.ids()}
        )
    if folders:
        await trio.to_thread.run_sync(remove_log_folders, folders)


def _topics_among(streams: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in streams if not name.startswith((INBOX, ROOM)))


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
