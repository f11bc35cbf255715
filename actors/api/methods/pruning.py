"""Removing a room, or everything that has long been unused.

Pruning goes in steps that are short enough to fit between other writes. A session or a room is
removed in one transaction, which checks again that it is unused. Its messages and files follow.
They are found by having no owner, so the next prune finishes the work of an interrupted one.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial

import trio
from attrs import frozen

from ....storage.addresses import DAEMON_TOPIC, INBOX, OPERATOR, ROOM, STATUS_TOPIC, inbox_of
from ....storage.errors import MootError
from ....storage.project_names import Name, StreamName
from ....storage.prune_candidates import Cutoff, PruneCandidates
from ....storage.read_positions import ENDLESS
from ....storage.store import Store
from ...base.session_logs import SessionLog, log_folders, remove_log_folders
from ...queues.queue_actor import wait_until_deleted
from ...sessions import state_changes
from ...writer.pruner import in_batches, shrink_database, write_and_pause, write_in_batches
from ...writer.store_access import Storage
from ..caller import Caller
from ..lookup import find_room
from ..services import Services
from .base import Call, Done, Keyed, method

_NAMES_PER_STEP = 20
_ANSWERS_PER_STEP = 50
_MESSAGES_PER_STEP = 200
# The search index is merged at each step. A merge limits only the pages that it writes, so a single
# merge at the end, with little left to write, would scan the whole index in one transaction.
_INDEX_PAGES_PER_STEP = 16
# These topics are never idle, and would keep a line for each change of every removed session.
_OWN_TOPICS = (STATUS_TOPIC, DAEMON_TOPIC)


@frozen
class Pruned:
    """What was removed, or with `dry_run` would be. The database shrank by `freed_bytes`."""

    sessions: tuple[Name, ...]
    rooms: tuple[Name, ...]
    queues: tuple[Name, ...]
    topics: tuple[StreamName, ...]
    messages: int
    freed_bytes: int
    dry_run: bool


def preview_prune(store: Store, older_than: float) -> Pruned:
    """Return what `prune` would remove."""
    unused, cutoff = store.prune_candidates, store.prune_candidates.cutoff(older_than)
    ids, rooms = unused.sessions(cutoff), tuple(unused.rooms(cutoff))
    queues, streams = unused.queues(cutoff), unused.streams(cutoff)
    sessions = store.sessions.get_all(ids)
    emptied = [*map(inbox_of, ids), *(ROOM + room for room in rooms), *streams]
    messages = unused.count_messages(emptied) + len(unused.mail_about_tasks(cutoff, queues))
    messages += unused.count_messages(_OWN_TOPICS, cutoff.serial)
    names, topics = tuple(sessions[id].name for id in ids), _topics_among(streams)
    return Pruned(names, rooms, tuple(queues), topics, messages, freed_bytes=0, dry_run=True)


async def prune(services: Services, older_than: float) -> Pruned:
    """Remove what has been unused for `older_than` seconds, and shrink the database."""
    storage = services.storage
    cutoff = await storage.read(lambda store: store.prune_candidates.cutoff(older_than))
    size = await storage.read(lambda store: store.retention.size())

    # Each kind of thing that owns messages or files has a line here, and one in `preview_prune`.
    remove_all = partial(_remove_all, storage, cutoff)
    sessions = await remove_all(PruneCandidates.sessions, partial(_remove_session, services))
    rooms = await remove_all(PruneCandidates.rooms, _remove_room)
    queues = await remove_all(PruneCandidates.queues, _delete_queue)
    for name in queues:
        await wait_until_deleted(services.actors, name)

    await services.job_results.wait_for_removals()
    await services.environments.sweep()
    await _remove_ownerless_logs(services)
    unused = await storage.read_in_thread(lambda store: store.prune_candidates.streams(cutoff))
    streams, messages = await empty_streams(storage, cutoff, unused)
    for topic in _OWN_TOPICS:
        messages += await _trim_topic(storage, topic, cutoff)
    messages += await _remove_mail_about_tasks(storage, cutoff)
    usage = await storage.read_in_thread(lambda store: store.prune_candidates.usage(cutoff))
    await write_in_batches(
        storage, lambda rows, store: store.usage.remove_rows(rows), usage, _MESSAGES_PER_STEP
    )
    await shrink_database(storage)
    # The size is read in a write, which returns only after the file has been truncated.
    freed = size - await storage.write(lambda store: store.retention.size())
    topics = _topics_among(streams)
    return Pruned(sessions, rooms, queues, topics, messages, max(0, freed), dry_run=False)


async def empty_streams(
    storage: Storage, cutoff: Cutoff, names: Sequence[str]
) -> tuple[list[str], int]:
    """Delete the messages of each stream still unused. Return those streams and the count."""
    emptied: list[str] = []
    messages = 0
    for batch in in_batches(names, _NAMES_PER_STEP):
        while batch:
            done, batch, count = await write_and_pause(storage, partial(_empty_some, cutoff, batch))
            emptied += done
            messages += count
    return emptied, messages


def _empty_some(
    cutoff: Cutoff, names: Sequence[str], store: Store
) -> tuple[list[str], list[str], int]:
    """Do one step. Return the streams now empty, the others, and how many messages it removed."""
    store.search.merge_some(_INDEX_PAGES_PER_STEP)
    unused, count = store.prune_candidates.streams(cutoff, names), 0
    for index, name in enumerate(unused):
        dropped = store.retention.drop_some(name, ENDLESS, _MESSAGES_PER_STEP - count)
        count += dropped.messages
        if dropped.has_left_some:
            return unused[:index], unused[index:], count
        store.streams.unlist(name)
    return unused, [], count


async def _trim_topic(storage: Storage, topic: str, cutoff: Cutoff) -> int:
    """Remove a topic's messages from before the cutoff, and return how many there were."""
    through = await storage.read_in_thread(lambda s: s.prune_candidates.last_old_seq(topic, cutoff))
    total, has_left_some = 0, through > 0
    while has_left_some:
        count, has_left_some = await write_and_pause(
            storage, lambda store: store.retention.drop_some(topic, through, _MESSAGES_PER_STEP)
        )
        total += count
    return total


async def _remove_mail_about_tasks(storage: Storage, cutoff: Cutoff) -> int:
    """Remove the answers and notices of removed queues from the operator's inbox."""

    def step(serials: Sequence[int], store: Store) -> int:
        return store.retention.drop_these(inbox_of(OPERATOR), serials, OPERATOR)

    found = await storage.read_in_thread(lambda s: s.prune_candidates.mail_about_tasks(cutoff))
    return sum(await write_in_batches(storage, step, found, _ANSWERS_PER_STEP))


async def _remove_all(
    storage: Storage,
    cutoff: Cutoff,
    find: Callable[[PruneCandidates, Cutoff, Collection[str] | None], list[str]],
    remove: Callable[[Store, str], str],
) -> tuple[str, ...]:
    """Call `remove` for each key that `find` still gives, and return the names that it reports."""

    def step(batch: Sequence[str], store: Store) -> list[str]:
        return [remove(store, key) for key in find(store.prune_candidates, cutoff, batch)]

    found = await storage.read_in_thread(lambda store: find(store.prune_candidates, cutoff, None))
    batches = await write_in_batches(storage, step, found, _NAMES_PER_STEP)
    return tuple(name for names in batches for name in names)


def _remove_session(services: Services, store: Store, id: str) -> str:
    session = store.sessions.get(id)
    assert session
    state_changes.remove(store, services.config, session, with_mail=False)
    return session.name


def _remove_room(store: Store, name: str) -> str:
    store.rooms.remove(name)
    return name


def _delete_queue(store: Store, name: str) -> str:
    store.queues.mark_deleted(name)
    return name


async def _remove_ownerless_logs(services: Services) -> None:
    # The folders are listed first, so that none can belong to a session that is made meanwhile.
    home, folders = services.home, log_folders(services.home)
    if folders:
        folders -= await services.storage.read_in_thread(
            lambda store: {SessionLog(home, id).folder for id in store.sessions.ids()}
        )
    if folders:
        await trio.to_thread.run_sync(remove_log_folders, folders)


def _topics_among(streams: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in streams if not name.startswith((INBOX, ROOM)))


@method("prune", "operator", may_block=True)
class Prune(Call[Pruned]):
    """Removes ended sessions, rooms, queues and topics that were idle for `older_than` seconds.

    It covers every project, and spares what an open request needs. If it is cut short, call it
    again.
    """

    older_than: float
    dry_run: bool = False

    async def run(self, caller: Caller) -> Pruned:
        if self.dry_run:
            preview = partial(preview_prune, older_than=self.older_than)
            return await caller.services.storage.read_in_thread(preview)
        caller.audit(f"pruned what was idle for {self.older_than / 86400:g} days")
        return await prune(caller.services, self.older_than)


@method("room.delete", "operator")
class DeleteRoom(Keyed[Done]):
    """Removes a room with its posts, its context and its list of members."""

    room: str

    async def run(self, caller: Caller) -> Done:
        def step(store: Store) -> str:
            name = _remove_room(store, find_room(store, caller.project, self.room).name)
            caller.audit(f"deleted the room {name}", store)
            return name

        name = await self.commit(caller, step, str)
        with suppress(MootError):  # the room is gone, and the next prune takes any post left
            cutoff = await caller.read(lambda store: store.prune_candidates.cutoff(0))
            await empty_streams(caller.services.storage, cutoff, [ROOM + name])
        return Done()
