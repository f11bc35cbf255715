"""The registry, which owns the mailboxes, starts actors on first use and restarts them."""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import trio

from ...storage.errors import MootError
from ..base.backoff import ACTOR_CRASH
from .actor import Actor, logger
from .mailbox import Ask, Mailbox

T = TypeVar("T")
P = ParamSpec("P")

_CRASH_WINDOW_SECONDS = 60
_NOTIFIED_AT_ONCE = 16


def internal_error(error: BaseException) -> MootError:
    return MootError(
        "internal", f"moot hit a bug of its own ({error!r}). The daemon's log has the details."
    )


def _closed() -> MootError:
    return MootError("unreachable", "The runtime has shut down.")


class Registry:
    """The running actors, by class and key. `on_crash` is called for the first crash in a row."""

    def __init__(self, nursery: trio.Nursery, on_crash: Callable[[str, str], None]) -> None:
        self._nursery = nursery
        self._on_crash = on_crash
        self._builders: dict[type[Actor], Callable[[str, Mailbox], Actor]] = {}
        self._mailboxes: dict[tuple[type[Actor], str], Mailbox] = {}
        self._closed = False

    def define(
        self, kind: Callable[Concatenate[str, Mailbox, P], Actor], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Set the arguments that each actor of a kind gets, after its key and its mailbox."""
        self._builders[cast(type[Actor], kind)] = lambda key, box: kind(key, box, *args, **kwargs)

    def mailbox(self, kind: type[Actor], key: str = "") -> Mailbox:
        """Return an actor's mailbox, and start the actor if it is not running."""
        mailbox = self._mailboxes.get((kind, key))
        if mailbox is None:
            mailbox = Mailbox()
            if self._closed:
                mailbox.close(_closed())
            else:
                self._mailboxes[kind, key] = mailbox
                self._nursery.start_soon(self._supervise, kind, key, mailbox)
        return mailbox

    async def ask(self, kind: type[Actor], key: str, ask: Ask[T]) -> T:
        """Send an ask to an actor and wait for the answer. Cancelling withdraws the ask."""
        mailbox = self.mailbox(kind, key)
        reply = await mailbox.post(ask)
        try:
            return await reply.wait()
        finally:
            mailbox.withdraw(reply)

    def notify(self, kind: type[Actor], key: str = "") -> None:
        self.mailbox(kind, key).notify()

    def notify_all(self, kind: type[Actor], keys: Sequence[str]) -> None:
        """Notify a few actors now, and the rest one by one so as not to block the event loop."""
        for key in keys[:_NOTIFIED_AT_ONCE]:
            self.notify(kind, key)
        if rest := keys[_NOTIFIED_AT_ONCE:]:
            self._nursery.start_soon(self._notify_one_by_one, kind, rest)

    def notify_if_running(self, kind: type[Actor], key: str) -> None:
        if (kind, key) in self._mailboxes:
            self.notify(kind, key)

    def has_waiters(self, kind: type[Actor], key: str, ask: type[Ask[Any]]) -> bool:
        mailbox = self._mailboxes.get((kind, key))
        return mailbox is not None and bool(mailbox.waiting(ask))

    def close(self) -> None:
        self._closed = True

    def check_open(self) -> None:
        if self._closed:
            raise _closed()

    def with_waiters(self) -> list[Mailbox]:
        return [mailbox for mailbox in self._mailboxes.values() if mailbox.has_waiters]

    async def _notify_one_by_one(self, kind: type[Actor], keys: Sequence[str]) -> None:
        for key in keys:
            self.notify(kind, key)
            await trio.lowlevel.checkpoint()

    async def _restart_later(self, kind: type[Actor], key: str) -> None:
        """Start an actor that crashed too often, in case it has work and nobody uses it sooner."""
        await trio.sleep(_CRASH_WINDOW_SECONDS)
        self.notify(kind, key)

    async def _supervise(self, kind: type[Actor], key: str, mailbox: Mailbox) -> None:
        """Run an actor until it retires. Restart it with back-off, unless it crashes too often."""
        closing_error = _closed()
        crashes: list[float] = []
        try:
            while True:
                try:
                    return await self._builders[kind](key, mailbox).run()
                except Exception as error:
                    logger.exception("%s %s crashed", kind.__name__, key)
                    failure = internal_error(error)
                mailbox.fail_turn(failure)
                now = trio.current_time()
                crashes = [at for at in crashes if at > now - _CRASH_WINDOW_SECONDS] + [now]
                if len(crashes) > len(ACTOR_CRASH):
                    closing_error = failure
                    self._nursery.start_soon(self._restart_later, kind, key)
                    return None
                if len(crashes) == 1:
                    self._on_crash(kind.__name__, key)
                await trio.sleep(ACTOR_CRASH[len(crashes) - 1])
                mailbox.notify()
        finally:
            del self._mailboxes[kind, key]
            mailbox.close(closing_error)
