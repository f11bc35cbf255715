"""What a token lets its holder do, and for how long."""

import math
from collections.abc import Iterable
from typing import Literal
from weakref import WeakValueDictionary

import trio
from attrs import Factory, frozen

from ...storage.errors import MootError
from ...storage.tokens import TokenRole
from ..kernel.clock import Clock

Role = Literal["operator", "session", TokenRole]


class Revocations:
    """Events that tell the connected callers when their token is revoked."""

    def __init__(self) -> None:
        self._events: WeakValueDictionary[str, trio.Event] = WeakValueDictionary()

    def event(self, key: str) -> trio.Event:
        """Return a token's event. Call this before the lookup, during which it may be revoked."""
        return self._events.setdefault(key, trio.Event())

    def announce(self, keys: Iterable[str]) -> None:
        for key in keys:
            if (event := self._events.pop(key, None)) is not None:
                event.set()


@frozen
class Grant:
    """The rights of one token. A caller in the runtime's own process has the defaults."""

    role: Role = "operator"
    name: str = ""  # of a named token
    project: str | None = None  # the only project that it may access, or None for all
    expires_at: float = math.inf  # on the wall clock
    revoked: trio.Event = Factory(trio.Event)
    is_browser: bool = False
    run: int = 0  # the number of the run whose token it is

    def check(self, clock: Clock) -> None:
        """Raise `unauthorized` if the token was revoked or has expired."""
        if self.revoked.is_set():
            raise MootError("unauthorized", "The token was revoked.")
        if self.expires_at < math.inf and self.expires_at <= clock.wall():
            token = f"The token {self.name}".rstrip()
            raise MootError("unauthorized", f"{token} has expired.")

    async def ended(self, clock: Clock) -> MootError:
        """Wait until the token is revoked or has expired, and return the error that says which."""
        while True:
            try:
                self.check(clock)
            except MootError as error:
                return error
            is_endless = self.expires_at == math.inf
            until = self.expires_at + clock.drift
            with trio.move_on_after(math.inf if is_endless else clock.seconds_to_sleep(until)):
                await self.revoked.wait()
