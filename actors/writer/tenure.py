"""Knows whether this runtime still leads a shared database, and holds back what it reads in doubt.

The epoch keeps a deposed leader from committing. This keeps it from showing an old primary's
past, or a commit that no replica has confirmed.
"""

import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from ...storage.errors import StorageError
from ...storage.leaders import LEASE_SECONDS, SILENCE_SECONDS, Term
from ..kernel.background import open_background
from ..kernel.clock import uptime

T = TypeVar("T")

_BEAT_SECONDS = 1
_RETRY_SECONDS = 0.2
_OF_A_TAKEOVER = ("storage-deposed", "storage-unreachable", "storage-read-only", "outcome-unknown")


async def over_the_network(work: Callable[[], T], hang_up: Callable[[], None]) -> T:
    """Runs `work` in a thread. A cancellation hangs up on it, and waits for it to fail."""

    async def hang_up_unless_done() -> None:
        try:
            await trio.sleep_forever()
        finally:
            if not is_done:
                hang_up()

    is_done = False
    async with open_background() as nursery:
        nursery.start_soon(hang_up_unless_done)
        try:
            return await trio.to_thread.run_sync(work, limiter=trio.CapacityLimiter(1))
        finally:
            is_done = True


class Tenure:
    """`lost` is set when another leads, or the database has confirmed nothing for too long.

    A runtime that `steps_down` then leaves its calls unanswered, for their clients to repeat at
    the next leader. In any other, they fail.
    """

    def __init__(self, term: Term, *, steps_down: bool) -> None:
        self._steps_down = steps_down
        self.lost = trio.Event()
        self.trouble: StorageError | None = None
        self.term = term
        self._url = ""
        self._sure_until = -math.inf
        self._is_hopeless = self._is_over = False
        self._settled_doubts = 0
        self._beat_now = trio.Event()
        self._waiting = trio.lowlevel.ParkingLot()

    def publish(self, url: str) -> None:
        """Tells the standbys where to send their clients."""
        self._url = url
        self._beat_now.set()

    async def keep(self) -> None:
        failing_since = math.inf
        while not self._is_over:
            began, doubts, self._beat_now = uptime(), self.term.doubts, trio.Event()
            try:
                await over_the_network(lambda: self.term.beat(self._url), self.term.hang_up)
            except StorageError as error:
                failing_since = min(failing_since, began)
                self._fail(error, is_hopeless=uptime() - failing_since >= SILENCE_SECONDS)
                await trio.sleep(_RETRY_SECONDS)
                continue
            if self._is_over:
                return
            failing_since, self.trouble, self._is_hopeless = math.inf, None, False
            self._sure_until, self._settled_doubts = began + LEASE_SECONDS, doubts
            self._waiting.unpark_all()
            with trio.move_on_after(max(0, began + _BEAT_SECONDS - uptime())):
                await self._beat_now.wait()

    def close(self) -> None:
        """Fails whoever waits for a heartbeat, now or later, since no more will come."""
        self._fail(StorageError("unreachable", "The runtime has shut down."), is_hopeless=True)
        self._is_over, self._steps_down = True, False

    async def vouch(self) -> None:
        """Returns once what was read before `term.outwait_a_commit` is safe to show.

        PostgreSQL lets readers see a commit that no replica has, if its connection is ended. A
        later heartbeat that is confirmed confirms it too.
        """
        doubts = self.term.doubts
        while uptime() >= self._sure_until or self._settled_doubts < doubts:
            if self.trouble and self._is_hopeless and not self._steps_down:
                raise StorageError(self.trouble.code, self.trouble.message)
            self._beat_now.set()
            await self._waiting.park()

    async def riding_out_a_takeover(self, work: Callable[[], Awaitable[T]]) -> T:
        """Does the work once more, if it lost its connection and this runtime still leads."""
        try:
            return await work()
        except StorageError as error:
            if not await self._outlast(error):
                raise
        try:
            return await work()
        except StorageError as error:
            await self._outlast(error)
            raise

    async def _outlast(self, error: StorageError) -> bool:
        """Waits out a failure that a takeover may cause. Says whether to try the work again."""
        if error.code not in _OF_A_TAKEOVER:
            return False
        if error.code == "storage-deposed":
            self._fail(error, is_hopeless=True)
        self._sure_until = -math.inf
        try:
            await self.vouch()
        except StorageError:
            return False
        return error.code != "outcome-unknown"

    def _fail(self, error: StorageError, *, is_hopeless: bool) -> None:
        if not self._is_over:
            self.trouble, self._sure_until = error, -math.inf
        if is_hopeless or error.code == "storage-deposed":
            self._is_hopeless = True
            self._is_over |= self._steps_down or error.code == "storage-deposed"
            self.lost.set()
            self._waiting.unpark_all()
