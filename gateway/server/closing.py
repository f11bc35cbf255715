"""How a connection ends: with a Close frame that says why."""

from typing import NoReturn

import trio
from attrs import Factory, define

from ...actors.api.caller import Caller
from ...storage.errors import MootError
from ..protocol.websocket import CloseCode
from ..web.http_messages import linger
from .outbox import Outbox

CLOSING_SECONDS = 1


@define
class HangUp(Exception):
    """Raised in any task of a connection, to end the connection with this Close frame."""

    code: int
    reason: str


@define
class Shutdown:
    """The signal that tells every connection of a gateway to end."""

    _begun: trio.Event = Factory(trio.Event)
    _why: tuple[int, str] = CloseCode.GOING_AWAY, ""

    def begin(self, code: int, reason: str) -> None:
        self._why = code, reason
        self._begun.set()

    async def begun(self) -> HangUp:
        await self._begun.wait()
        return HangUp(*self._why)

    async def hang_up_when_begun(self) -> NoReturn:
        raise await self.begun()

    def seen_by(self, caller: Caller) -> "Shutdown":
        """Return the caller's signal. A standby's clients reconnect, whatever ended the leader."""
        if not caller.services.gateway.address.standby:
            return self
        return Shutdown(self._begun, (CloseCode.GOING_AWAY, "The leader is going away."))


async def hang_up_when_grant_ends(caller: Caller) -> NoReturn:
    why = await caller.grant.ended(caller.services.clock)
    raise HangUp(CloseCode.POLICY_VIOLATION, why.message)


def hang_up_if_grant_ended(caller: Caller) -> None:
    """Close the connection if its token has ended.

    An error response would be final, whereas a client that reconnects may have a new token.
    """
    try:
        caller.grant.check(caller.services.clock)
    except MootError as why:
        raise HangUp(CloseCode.POLICY_VIOLATION, why.message) from None


async def send_close_frame(stream: trio.abc.Stream, outbox: Outbox, why: HangUp) -> None:
    """Send the Close frame, unless the peer has gone or does not read."""
    if why.code == CloseCode.DROPPED:
        return
    with trio.move_on_after(CLOSING_SECONDS):
        await outbox.send_close(why.code, why.reason)
        if why.code not in (CloseCode.NORMAL, CloseCode.NONE_GIVEN):
            await linger(stream)
