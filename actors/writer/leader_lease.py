"""The leader lease: heartbeats, and holding back results until they are confirmed.

The epoch keeps a deposed leader from committing. The lease keeps it from showing stale data from an
old primary, or a commit that no replica has. `storage/leadership.py` explains the whole scheme.
"""

import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from ...storage.errors import StorageError
from ...storage.leadership import LEASE_SECONDS, SILENCE_SECONDS, Term
from ..kernel.clock import uptime
from ..kernel.nurseries import open_background

T = TypeVar("T")

_BEAT_SECONDS = 1
_RETRY_SECONDS = 0.2
_TAKEOVER_CODES = ("storage-deposed", "storage-unreachable", "storage-read-only", "outcome-unknown")


async def run_abortable(work: Callable[[], T], abort_calls: Callable[[], None]) -> T:
    """Run `work` in a thread. On cancellation, call `abort_calls` and wait for it to fail."""

    async def hang_up_unless_done() -> None:
        try:
            await trio.sleep_forever()
        finally:
            if not is_done:
                abort_calls()

    is_done = False
    async with open_background() as nursery:
        nursery.start_soon(hang_up_unless_done)
        try:
            return await trio.to_thread.run_sync(work, limiter=trio.CapacityLimiter(1))
        finally:
            is_done = True


class LeaderLease:
    """The state of this runtime's lease on a shared database.

    `lost` is set when another daemon leads, or the database has confirmed nothing for too long. A
    runtime that `steps_down` then leaves its calls unanswered, and their clients repeat them at the
    next leader. In any other runtime the calls fail.
    """

    def __init__(self, term: Term, *, steps_down: bool) -> None:
        self._steps_down = steps_down
        self.lost = trio.Event()
        self.error: StorageError | None = None
        self.term = term
        self._url = ""
        self._valid_until = -math.inf
        self._is_lost = self._is_over = False
        self._confirmed_commits = 0
        self._beat_now = trio.Event()
        self._waiting = trio.lowlevel.ParkingLot()

    def publish(self, url: str) -> None:
        """Tell the standbys where to send their clients."""
        self._url = url
        self._beat_now.set()

    async def send_heartbeats(self) -> None:
        """Send heartbeats, each of which renews the lease, until the lease has ended for good."""
        term, failing_since = self.term, math.inf
        while not self._is_over:
            began, unconfirmed_commits = uptime(), term.unconfirmed_commits
            self._beat_now = trio.Event()
            try:
                await run_abortable(lambda: term.send_heartbeat(self._url), term.abort_calls)
            except StorageError as error:
                failing_since = min(failing_since, began)
                self._fail(error, is_lost=uptime() - failing_since >= SILENCE_SECONDS)
                await trio.sleep(_RETRY_SECONDS)
                continue
            if self._is_over:
                return
            failing_since, self.error, self._is_lost = math.inf, None, False
            self._valid_until, self._confirmed_commits = began + LEASE_SECONDS, unconfirmed_commits
            self._waiting.unpark_all()
            with trio.move_on_after(max(0, began + _BEAT_SECONDS - uptime())):
                await self._beat_now.wait()

    def close(self) -> None:
        """Fail every present and later wait for a heartbeat, since no more will come."""
        self._fail(StorageError("unreachable", "The runtime has shut down."), is_lost=True)
        self._is_over, self._steps_down = True, False

    async def wait_until_confirmed(self) -> None:
        """Wait until whatever was read before `term.wait_for_pending_commit` is safe to show.

        PostgreSQL lets readers see a commit that no replica has, if its connection is ended. A
        later heartbeat that is confirmed confirms that commit too.
        """
        unconfirmed_commits = self.term.unconfirmed_commits
        while uptime() >= self._valid_until or self._confirmed_commits < unconfirmed_commits:
            if self.error and self._is_lost and not self._steps_down:
                raise StorageError(self.error.code, self.error.message)
            self._beat_now.set()
            await self._waiting.park()

    async def retry_after_reconnect(self, work: Callable[[], Awaitable[T]]) -> T:
        """Do `work`, and retry it once if it lost its connection and this runtime still leads."""
        try:
            return await work()
        except StorageError as error:
            if not await self._wait_for_recovery(error):
                raise
        try:
            return await work()
        except StorageError as error:
            await self._wait_for_recovery(error)
            raise

    async def _wait_for_recovery(self, error: StorageError) -> bool:
        """Wait for a heartbeat if a takeover may explain the error. Return whether to retry."""
        if error.code not in _TAKEOVER_CODES:
            return False
        if error.code == "storage-deposed":
            self._fail(error, is_lost=True)
        self._valid_until = -math.inf
        try:
            await self.wait_until_confirmed()
        except StorageError:
            return False
        return error.code != "outcome-unknown"

    def _fail(self, error: StorageError, *, is_lost: bool) -> None:
        """Invalidate the lease, and mark it as lost if `is_lost` or if this leader was deposed."""
        if not self._is_over:
            self.error, self._valid_until = error, -math.inf
        if is_lost or error.code == "storage-deposed":
            self._is_lost = True
            self._is_over |= self._steps_down or error.code == "storage-deposed"
            self.lost.set()
            self._waiting.unpark_all()
