"""Mailboxes, and the replies that askers wait for."""

from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import trio

from ...storage.errors import MootError

T = TypeVar("T")
A = TypeVar("A", bound="Ask[Any]")

_CAPACITY = 4096


class Ask(Generic[T]):
    """The base of every message to an actor. `T` is the type of its reply."""

    __slots__ = ()


class Reply(Generic[T]):
    """The pending outcome of one ask: a value or an error."""

    __slots__ = ("_listener", "_outcome", "settled")

    def __init__(self) -> None:
        self.settled = False
        self._listener: Callable[[T | MootError], object] | None = None

    def give(self, outcome: T | MootError) -> None:
        """Settle the reply with a value or an error, unless it is already settled."""
        if not self.settled:
            self.settled = True
            self._outcome = outcome
            if self._listener:
                self._listener(outcome)

    def then(self, listener: Callable[[T | MootError], object]) -> None:
        """Call `listener` with the outcome, which costs far less than a waiting task."""
        if self.settled:
            listener(self._outcome)
        else:
            self._listener = listener

    async def wait(self) -> T:
        arrived = trio.Event()
        self.then(lambda _: arrived.set())
        await arrived.wait()
        if isinstance(self._outcome, MootError):
            raise self._outcome
        return self._outcome


class Mailbox:
    """An actor's asks. Each is kept until it is answered, so waiters outlive the actor's crash."""

    def __init__(self) -> None:
        self._unopened: deque[tuple[Reply[Any], Ask[Any]]] = deque()
        self._open: dict[Reply[Any], Ask[Any]] = {}
        self._newly_open: list[Reply[Any]] = []
        self.was_notified = False  # whether a notification came before this turn
        self._is_notified = True
        self._accepts_notifications = True
        self._closed: MootError | None = None
        self._actor = trio.lowlevel.ParkingLot()
        self._senders = trio.lowlevel.ParkingLot()

    def __len__(self) -> int:
        return len(self._unopened)

    @property
    def has_work(self) -> bool:
        return (self._is_notified and self._accepts_notifications) or bool(self._unopened)

    @property
    def has_waiters(self) -> bool:
        return bool(self._open)

    @property
    def is_idle(self) -> bool:
        return not (self.has_work or self._open or self._senders)

    async def post(self, ask: Ask[T]) -> Reply[T]:
        """Queue `ask`, and blocks only while the mailbox is full."""
        while len(self._unopened) >= _CAPACITY and not self._closed:
            await self._senders.park()
        return self.post_now(ask)

    def post_now(self, ask: Ask[T]) -> Reply[T]:
        """Queue `ask` even if the mailbox is full, for a sender that has been cancelled."""
        reply: Reply[T] = Reply()
        if self._closed:
            reply.give(self._closed)
        else:
            self._unopened.append((reply, ask))
            self._wake_actor()
        return reply

    def notify(self) -> None:
        """Tell the actor to read the store again. Notifications merge, and never block."""
        self._is_notified = True
        if self._accepts_notifications:
            self._wake_actor()

    def defer_notifications(self) -> None:
        """Keep notifications from starting a turn. The actor must have set an alarm for one."""
        self._accepts_notifications = False

    def withdraw(self, reply: Reply[Any]) -> None:
        reply.settled = True
        self._open.pop(reply, None)

    async def wait_for_work(self) -> None:
        if self.has_work:
            await trio.lowlevel.checkpoint()
        else:
            await self._actor.park()

    def begin_turn(self, limit: int) -> None:
        """Open up to `limit` asks."""
        self.was_notified, self._is_notified = self._is_notified, False
        self._accepts_notifications = True
        opened = [self._unopened.popleft() for _ in range(min(limit, len(self._unopened)))]
        self._newly_open = [reply for reply, _ in opened]
        self._open.update(pair for pair in opened if not pair[0].settled)
        self._senders.unpark_all()

    def waiting(self, kind: type[A]) -> list[tuple[A, Reply[Any]]]:
        """Return the open asks of one kind, oldest first. A read may call this from its thread."""
        return [(ask, reply) for reply, ask in self._open.copy().items() if isinstance(ask, kind)]

    def answer(self, reply: Reply[T], outcome: T | MootError) -> None:
        self._open.pop(reply, None)
        reply.give(outcome)

    def fail_turn(self, error: MootError) -> None:
        """Fail the asks that this turn opened. One may be the cause, so none is replayed."""
        for reply in self._newly_open:
            self.answer(reply, error)

    def close(self, error: MootError) -> None:
        """Mark the mailbox as closed, and answer every ask in it with `error`."""
        self._closed = error
        self.begin_turn(len(self._unopened))
        for reply in list(self._open):
            self.answer(reply, error)

    def _wake_actor(self) -> None:
        if self._actor:
            self._actor.unpark()
