"""The gateway of a daemon that does not lead. It passes each connection on to the leader."""

import math
import ssl
from http import HTTPStatus
from urllib.parse import parse_qs

import trio
from attrs import evolve

from ...actors.candidate import Candidate
from ...actors.kernel.actor import logger
from ...actors.kernel.background import open_background
from ...storage.errors import MootError
from ...storage.leaders import Leader
from ...storage.secrets import SIGNING_SECRET
from ..access.referrals import HEADER, referred
from ..protocol.names import HEALTH_PATH, ITSELF
from ..web.exchange import PATIENCE_SECONDS, Head, Response, Rewound, let_it_arrive, read_head
from .closing import Shutdown
from .own_calls import OwnCalls
from .relay import Relay, dial

_TAKEOVER_SECONDS = 8


class StandbyGateway:
    """It checks no client's token or origin. The leader does, so no right is gained on the way."""

    def __init__(self, candidate: Candidate, own: OwnCalls) -> None:
        self._candidate = candidate
        self._own = own

    async def attend(
        self, stream: trio.abc.Stream, tls: ssl.SSLContext | None, shutdown: Shutdown
    ) -> trio.abc.Stream | None:
        """Returns the stream, as if unread, if this daemon has begun to lead meanwhile."""
        if tls:
            stream = trio.SSLStream(stream, tls, server_side=True, https_compatible=True)
        unserved = None
        try:
            unserved = await self._take_request(stream)
        except* (trio.BrokenResourceError, trio.ClosedResourceError, trio.TooSlowError):
            pass  # the peer has gone, or says nothing
        except* Exception:
            logger.exception("A request crashed")
        return unserved

    async def _take_request(self, stream: trio.abc.Stream) -> trio.abc.Stream | None:
        try:
            with trio.fail_after(PATIENCE_SECONDS):
                head = await read_head(stream)
        except MootError as error:
            return await Response.of_error(error).send(stream)
        try:
            if not await self._serve(stream, head):
                return trio.StapledStream(stream, Rewound(stream, head))
        except MootError as error:
            response = evolve(Response.of_error(error), status=HTTPStatus.SERVICE_UNAVAILABLE)
            await response.send(stream, with_body=head.method != "HEAD")
            await let_it_arrive(stream)

    async def _serve(self, stream: trio.abc.Stream, head: Head) -> bool:
        """Says whether it has dealt with the connection."""
        if self._candidate.is_leading:
            return False
        if head.path == HEALTH_PATH and head.method in ("GET", "HEAD"):
            await Response("text/plain", b"ok\n").send(stream, with_body=head.method == "GET")
        elif HEADER in head.headers:  # or two standbys could pass it to and fro
            raise self._why_nobody_serves()
        elif self._is_the_operators_for_this_daemon(head):
            await self._own.serve(stream, head)
        else:
            return await self._pass_on(stream, head)
        return True

    def _is_the_operators_for_this_daemon(self, head: Head) -> bool:
        query = parse_qs(head.target.partition("?")[2])
        return bool(
            head.wants_websocket
            and ITSELF in query
            and not query.keys() & {"as", "session_id", "session_name"}
            and "origin" not in head.headers
            and self._own.has_the_token_of(head)
        )

    async def _pass_on(self, stream: trio.abc.Stream, head: Head) -> bool:
        """Holds the client through a takeover, but not while there is no sign of one."""
        candidate, failure, failed_at = self._candidate, None, math.inf
        deadline = trio.current_time() + _TAKEOVER_SECONDS
        while not candidate.is_leading:
            changed = candidate.changed
            if leader := candidate.leader:
                try:
                    await self._relay(stream, head, leader, deadline)
                    return True
                except MootError as error:
                    has_beaten_since = candidate.seen_at - leader.age > failed_at
                    if has_beaten_since or error.code == "outcome-unknown":
                        raise
                    failure, failed_at = error, min(failed_at, trio.current_time())
            else:
                failure, failed_at = None, math.inf
            if candidate.trouble or trio.current_time() >= deadline:
                raise candidate.trouble or failure or self._why_nobody_serves()
            with trio.move_on_at(deadline):
                await changed.wait()
        return False

    async def _relay(
        self, stream: trio.abc.Stream, head: Head, leader: Leader, deadline: float
    ) -> None:
        """Fails only if the client has got nothing."""
        own, secret = self._own, self._candidate.sighting.secrets[SIGNING_SECRET]
        request = referred(head.received, secret, own.entrance, own.identity)
        relay = Relay(stream, await dial(leader, own.trust))

        async def end_with_the_term() -> None:
            while (seen := self._candidate.sighting.leader) and seen.epoch == leader.epoch:
                await self._candidate.changed.wait()
            relay.end()

        async def bring_the_file_up_to_date() -> None:
            """A refused client looks there for a new token, which only the next look may bring."""
            refused_at, candidate = trio.current_time(), self._candidate
            while self._own.has_the_token_of(head) and candidate.seen_at <= refused_at:
                await candidate.changed.wait()

        async with open_background() as nursery:
            nursery.start_soon(end_with_the_term)
            # A handshake changes nothing that its repetition would double, but a POST may.
            if head.method == "POST":
                await relay.carry_a_call(request)
            else:
                await relay.carry_a_handshake(request, deadline, bring_the_file_up_to_date)

    def _why_nobody_serves(self) -> MootError:
        return self._candidate.trouble or MootError(
            "unreachable", "No daemon leads for now, and this standby has not yet taken over."
        )
