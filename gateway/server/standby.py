"""The gateway of a daemon that does not lead. It passes each connection on to the leader."""

import math
import ssl
from http import HTTPStatus
from urllib.parse import parse_qs

import trio
from attrs import evolve, frozen

from ...actors.kernel.actor import logger
from ...actors.kernel.nurseries import open_background
from ...actors.runtime.election import Candidate
from ...storage.errors import MootError
from ...storage.leadership import Leader
from ...storage.secrets import SIGNING_SECRET
from ..access.admission import STANDBY_HEADER, add_standby_header
from ..protocol.websocket import HEALTH_PATH, ITSELF
from ..web.http_messages import REQUEST_SECONDS, Head, Response, Rewound, linger, read_head
from .closing import Shutdown
from .standby_control import StandbyControl
from .standby_relay import Relay, dial

_TAKEOVER_SECONDS = 8


@frozen
class StandbyGateway:
    """A standby's connection handler. It leaves tokens and origins for the leader to check."""

    _candidate: Candidate
    _control: StandbyControl

    async def handle_connection(
        self, stream: trio.abc.Stream, tls: ssl.SSLContext | None, shutdown: Shutdown
    ) -> trio.abc.Stream | None:
        """Serve one connection. If this daemon now leads, return the stream, rewound."""
        if tls:
            stream = trio.SSLStream(stream, tls, server_side=True, https_compatible=True)
        unserved = None
        try:
            unserved = await self._handle_request(stream)
        except* (trio.BrokenResourceError, trio.ClosedResourceError, trio.TooSlowError):
            pass  # the peer has gone, or says nothing
        except* Exception:
            logger.exception("A request crashed")
        return unserved

    async def _handle_request(self, stream: trio.abc.Stream) -> trio.abc.Stream | None:
        """Serve one request. Return its stream, rewound, if this daemon has become the leader."""
        try:
            with trio.fail_after(REQUEST_SECONDS):
                head = await read_head(stream)
        except MootError as error:
            return await Response.of_error(error).send(stream)
        try:
            if not await self._serve(stream, head):
                return trio.StapledStream(stream, Rewound(stream, head))
        except MootError as error:
            response = evolve(Response.of_error(error), status=HTTPStatus.SERVICE_UNAVAILABLE)
            await response.send(stream, with_body=head.method != "HEAD")
            await linger(stream)

    async def _serve(self, stream: trio.abc.Stream, head: Head) -> bool:
        """Answer or relay a request. Return False if this daemon has become the leader."""
        if self._candidate.is_leading:
            return False
        if head.path == HEALTH_PATH and head.method in ("GET", "HEAD"):
            await Response("text/plain", b"ok\n").send(stream, with_body=head.method == "GET")
        elif STANDBY_HEADER in head.headers:  # two standbys must not relay it back and forth
            raise self._no_leader_error()
        elif self._is_control_request(head):
            await self._control.serve(stream, head)
        else:
            return await self._relay_to_leader(stream, head)
        return True

    def _is_control_request(self, head: Head) -> bool:
        """Return whether the operator, not from a browser, opens a WebSocket to this standby."""
        query = parse_qs(head.target.partition("?")[2])
        return bool(
            head.wants_websocket
            and ITSELF in query
            and not query.keys() & {"as", "session_id", "session_name"}
            and "origin" not in head.headers
            and self._control.has_operator_token(head)
        )

    async def _relay_to_leader(self, stream: trio.abc.Stream, head: Head) -> bool:
        """Relay a request to the leader, waiting through a takeover if one seems to be under way.

        Return False if this daemon has become the leader.
        """
        candidate, failure, failed_at = self._candidate, None, math.inf
        deadline = trio.current_time() + _TAKEOVER_SECONDS
        while not candidate.is_leading:
            changed = candidate.changed
            if leader := candidate.leader:
                try:
                    await self._relay(stream, head, leader, deadline)
                    return True
                except MootError as error:
                    has_newer_heartbeat = candidate.seen_at - leader.age > failed_at
                    if has_newer_heartbeat or error.code == "outcome-unknown":
                        raise
                    failure, failed_at = error, min(failed_at, trio.current_time())
            else:
                failure, failed_at = None, math.inf
            if candidate.error or trio.current_time() >= deadline:
                raise candidate.error or failure or self._no_leader_error()
            with trio.move_on_at(deadline):
                await changed.wait()
        return False

    async def _relay(
        self, stream: trio.abc.Stream, head: Head, leader: Leader, deadline: float
    ) -> None:
        """Relay a connection to this leader. It raises only if the client has received nothing."""
        control, secret = self._control, self._candidate.status.secrets[SIGNING_SECRET]
        request = add_standby_header(head.received, secret, control.address, control.identity)
        relay = Relay(stream, await dial(leader, control.peer_tls))

        async def end_when_leader_changes() -> None:
            while (seen := self._candidate.status.leader) and seen.epoch == leader.epoch:
                await self._candidate.changed.wait()
            relay.end()

        async def wait_for_token_file() -> None:
            """Wait for a poll to update the token file, which a refused client reads again."""
            refused_at, candidate = trio.current_time(), self._candidate
            while self._control.has_operator_token(head) and candidate.seen_at <= refused_at:
                await candidate.changed.wait()

        async with open_background() as nursery:
            nursery.start_soon(end_when_leader_changes)
            # A handshake is safe to repeat, but a POST may not be.
            if head.method == "POST":
                await relay.relay_post(request)
            else:
                await relay.relay_handshake(request, deadline, wait_for_token_file)

    def _no_leader_error(self) -> MootError:
        return self._candidate.error or MootError(
            "unreachable", "No daemon leads for now, and this standby has not yet taken over."
        )
