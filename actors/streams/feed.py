"""One reader's way through a stream: the backlog from the log, then live."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import trio
from attrs import evolve

from ...storage.records import Selection
from ..base.limits import PAGE_MESSAGES
from ..kernel.registry import Registry
from ..writer.storage import Storage
from .stream_actor import NextBatch, SharedBatch, StreamActor, UntilPast

_BACKLOG_PAGE = 50  # a reader that replays a long history must leave room for those who write
_REST_SECONDS_FOR_A_MEGABYTE = 0.003
_TURNS_OF_A_WRITE = 5  # of the event loop, from its frame to its answer


class Feed:
    """Its only state is a cursor, so a slow reader costs no memory and can miss nothing.

    Each wait is inside a `guard`, which raises if there is no point in waiting any more.
    """

    def __init__(
        self,
        selection: Selection,
        storage: Storage,
        actors: Registry,
        guard: Callable[[], AbstractContextManager[object]],
        is_grouped: bool = False,
        is_paced: bool = False,
    ) -> None:
        self.is_grouped = is_grouped
        self.is_paced = is_paced
        self.selection = selection
        self.scope = trio.CancelScope()
        self._storage = storage
        self._actors = actors
        self._guard = guard
        self._cursor = selection.after
        self._up_to_date = False

    async def next(self) -> SharedBatch:
        while True:
            with self._guard():
                shared = await self._fetch()
            batch = shared.batch
            self._cursor, self._up_to_date = batch.cursor, not batch.more
            if batch.messages or batch.missed:
                return shared

    async def _fetch(self) -> SharedBatch:
        ask, stream = self._actors.ask, self.selection.stream
        if self._up_to_date:
            if not self._is_filtered:
                return await ask(StreamActor, stream, NextBatch(self._cursor))
            await ask(StreamActor, stream, UntilPast(self._cursor))
        selection = evolve(self.selection, after=self._cursor)
        if self.is_paced:  # the pause after each batch already leaves room for writers
            read = self._storage.read_in_thread if selection.senders else self._storage.read
            return SharedBatch(await read(lambda s: s.messages.read(selection, PAGE_MESSAGES)))
        return await self._page_of_the_backlog(selection)

    @property
    def _is_filtered(self) -> bool:
        # While a paced feed is paused, its reader may mark newer messages read.
        wanted = self.selection
        return bool(wanted.thread_id or wanted.senders or (self.is_paced and wanted.unread_by))

    async def _page_of_the_backlog(self, selection: Selection) -> SharedBatch:
        """Readers take turns, or a write would wait for a page of each."""
        async with self._storage.replay_lock:
            page = await self._storage.read(
                lambda store: store.messages.read(selection, _BACKLOG_PAGE)
            )
            shared = SharedBatch(page)
            await trio.sleep(_REST_SECONDS_FOR_A_MEGABYTE * (shared.size >> 20))
            for _ in range(_TURNS_OF_A_WRITE if page.more else 0):
                await trio.lowlevel.checkpoint()
        return shared
