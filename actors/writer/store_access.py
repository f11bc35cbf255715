"""The interface through which the runtime reads and writes, by passing functions of the store."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, TypeVar

import trio

from ...storage.store import Store
from ..kernel.clock import Clock
from ..kernel.mailbox import Reply
from ..kernel.registry import Registry
from .leader_lease import LeaderLease
from .storage_actor import RunInThread, StorageActor, WriteJob, perform_separately

T = TypeVar("T")

_REMOTE_READERS = 8


class Storage:
    """The readers' connections, and the way to the storage actor.

    On a remote database each function runs on a thread while the event loop goes on. So it must not
    use anything that the loop changes, and a commit may come before its result is used.
    """

    def __init__(
        self,
        actors: Registry,
        clock: Clock,
        writer: Store,
        open_reader: Callable[[], Store],
        in_thread: RunInThread,
        lease: LeaderLease | None,
    ) -> None:
        self.lease = lease
        self._actors = actors
        self._clock = clock
        self._in_thread = in_thread
        self._open_reader = open_reader
        self._local_reader = None if writer.is_remote else open_reader()
        self._idle_readers: list[Store] = []
        self._remote_reads = trio.Semaphore(_REMOTE_READERS)
        self._slow_reads = trio.Semaphore(1)
        self.replay_lock = trio.Lock()

    async def read(self, query: Callable[[Store], T]) -> T:
        """Call `query` with the store as of the last commit. It must have no side effects."""
        if not self._local_reader:
            return await self._read_with_retry(query, self._remote_reads)
        with self._local_reader.snapshot(self._clock.now(), self._clock.drift) as store:
            return query(store)

    async def read_in_thread(self, query: Callable[[Store], T]) -> T:
        """Like `read`, for a query that may take long. These run in a thread, one at a time."""
        return await self._read_with_retry(query, self._slow_reads)

    async def _read_with_retry(self, query: Callable[[Store], T], limit: trio.Semaphore) -> T:
        read = partial(self._read_once, query, limit)
        return await (self.lease.retry_after_reconnect(read) if self.lease else read())

    async def _read_once(self, query: Callable[[Store], T], limit: trio.Semaphore) -> T:
        """Run a query on a snapshot in a thread, and then wait until any lease is confirmed."""
        async with limit:
            self._actors.check_open()
            reader = self._idle_readers.pop() if self._idle_readers else self._open_reader()
            now, drift = self._clock.now(), self._clock.drift

            def read() -> T:
                try:
                    with reader.snapshot(now, drift) as store:
                        return query(store)
                finally:
                    if self.lease:
                        self.lease.term.wait_for_pending_commit()

            try:
                return await self._in_thread(read)
            finally:
                self._idle_readers.append(reader)
                if self.lease:  # an error can also reveal what was read
                    await self.lease.wait_until_confirmed()

    async def finish_reads(self) -> None:
        """Wait for all reads on threads, so that a shutdown closes no connection in use."""
        with trio.CancelScope(shield=True):
            async with AsyncExitStack() as stack:
                for limit in (self._slow_reads, *[self._remote_reads] * _REMOTE_READERS):
                    await stack.enter_async_context(limit)

    async def submit(self, job: WriteJob) -> Reply[Any]:
        """Queue a job behind all earlier writes, and return its pending reply."""
        return await self._actors.mailbox(StorageActor).post(job)

    def write_soon(self, step: Callable[[Store], object]) -> None:
        """Queue `step` at once, without waiting for room in the mailbox or for its result."""
        self._actors.mailbox(StorageActor).post_now(WriteJob(perform_separately, step))

    async def write(self, step: Callable[[Store], T]) -> T:
        """Perform `step` whole or not at all, and return its result once that is on disk."""
        reply = await self.submit(WriteJob(perform_separately, step))
        return await reply.wait()
