"""How a connection ends: with a Close frame that says why."""

from typing import NoReturn

import trio

from ...actors.api.caller import Caller
from ...storage.errors import MootError
from ..protocol.frames import CloseCode
from ..web.exchange import let_it_arrive
from .outbox import Outbox

CLOSING_SECONDS = 1


class HangUp(Exception):
    """Raised in any task of a connection, it ends the connection with this Close frame."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(code, reason)
        self.code = code
        self.reason = reason


class Shutdown:
    """Tells every connection of a gateway to end."""

    def __init__(self) -> None:
        self._begun = trio.Event()
        self._why = CloseCode.GOING_AWAY, ""

    def begin(self, code: int, reason: str) -> None:
        self._why = code, reason
        self._begun.set()

    async def begun(self) -> HangUp:
        await self._begun.wait()
        return HangUp(*self._why)

    async def hang_up_when_begun(self) -> NoReturn:
        raise await self.begun()


class _ShutdownBehindAStandby(Shutdown):
    """Whatever ends the leader, even the loss of its folder, the standby's clients can go on."""

    def __init__(self, shutdown: Shutdown) -> None:
        super().__init__()
        self._shutdown = shutdown

    async def begun(self) -> HangUp:
        await self._shutdown.begun()
        return HangUp(CloseCode.GOING_AWAY, "The leader is going away.")


def shutdown_for(caller: Caller, shutdown: Shutdown) -> Shutdown:
    return _ShutdownBehindAStandby(shutdown) if caller.parts.gateway.entrance.standby else shutdown


async def hang_up_with_the_grant(caller: Caller) -> NoReturn:
    why = await caller.grant.ended(caller.parts.clock)
    raise HangUp(CloseCode.POLICY_VIOLATION, why.message)


def hang_up_if_the_grant_has_ended(caller: Caller) -> None:
    """An error in answer to a call would be final, but its client may have a good token by now."""
    try:
        caller.grant.check(caller.parts.clock)
    except MootError as why:
        raise HangUp(CloseCode.POLICY_VIOLATION, why.message) from None


async def say_goodbye(stream: trio.abc.Stream, outbox: Outbox, why: HangUp) -> None:
    """Sends the Close frame, unless the peer has gone or does not read."""
    if why.code == CloseCode.DROPPED:
        return
    with trio.move_on_after(CLOSING_SECONDS):
        await outbox.send_close(why.code, why.reason)
        if why.code not in (CloseCode.NORMAL, CloseCode.NONE_GIVEN):
            await let_it_arrive(stream)
