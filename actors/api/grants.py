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


class Revocation:
    """Shared by all who came in with the same token."""

    def __init__(self) -> None:
        self.happened = trio.Event()


class Revocations:
    """Tells those who are already in that their token has been revoked."""

    def __init__(self) -> None:
        self._awaited: WeakValueDictionary[str, Revocation] = WeakValueDictionary()

    def of(self, key: str) -> Revocation:
        """Take it before the token is looked up, since it may be revoked during that read."""
        return self._awaited.setdefault(key, Revocation())

    def announce(self, keys: Iterable[str]) -> None:
        for key in keys:
            if revocation := self._awaited.pop(key, None):
                revocation.happened.set()


@frozen
class Grant:
    """`name` is a named token's. `project` is the only one in reach, or None for all.

    `expires_at` is on the wall clock. A caller in the runtime's own process has the default.
    """

    role: Role = "operator"
    name: str = ""
    project: str | None = None
    expires_at: float = math.inf
    revocation: Revocation = Factory(Revocation)
    is_browser: bool = False
    run: int = 0  # the number of the run whose token it is

    def check(self, clock: Clock) -> None:
        if self.revocation.happened.is_set():
            raise MootError("unauthorized", "The token was revoked.")
        if self.expires_at < math.inf and self.expires_at <= clock.wall():
            raise MootError(
                "unauthorized", f"The token{self.name and ' ' + self.name} has expired."
            )

    async def ended(self, clock: Clock) -> MootError:
        """Blocks until the token is revoked or has expired, and says which."""
        while True:
            try:
                self.check(clock)
            except MootError as error:
                return error
            is_endless = self.expires_at == math.inf
            until = self.expires_at + clock.drift
            with trio.move_on_after(math.inf if is_endless else clock.seconds_to_sleep(until)):
                await self.revocation.happened.wait()
