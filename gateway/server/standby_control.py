"""The operator's calls about a standby, which it answers itself, with or without a leader."""

import os
import ssl
from collections.abc import Callable
from contextlib import suppress

import trio
from attrs import define, field
from trio_websocket import ConnectionClosed, wrap_server_stream

from ...actors.api.methods.base import Done
from ...actors.api.methods.daemon import Reloaded, standby_status
from ...actors.api.services import GatewayAddress, Standby, reload_settings
from ...actors.api.tokens import matches
from ...actors.base.codec import encoder_for
from ...actors.base.home import Home, read_if_there
from ...actors.base.version import VERSION
from ...actors.config.settings import Settings
from ...actors.kernel.nurseries import open_background
from ...actors.runtime.election import Candidate
from ...storage.errors import MootError
from ..access.admission import offered_token
from ..access.tls import peer_tls_context
from ..protocol.rpc import NO_ID, Request, read_frame, response
from ..protocol.websocket import VERSION_HEADER, CloseCode
from ..web.http_messages import REQUEST_SECONDS, Head, Rewound


@define
class StandbyControl:
    """The handler of the status, reload and stop calls that are meant for a standby itself."""

    _home: Home
    _settings: Settings
    address: GatewayAddress
    _candidate: Candidate
    _stop_daemon: Callable[[], None]
    peer_tls: ssl.SSLContext = field(init=False)  # for connections to the leader
    identity: Standby = field(init=False)

    def __attrs_post_init__(self) -> None:
        self.identity = Standby(os.getpid(), self._home.path, VERSION)
        self.peer_tls = peer_tls_context(self._home, self._settings.current.gateway)

    def reload(self) -> Reloaded:
        needs_restart = reload_settings(self._home, self._settings, self.address)
        self.peer_tls = peer_tls_context(self._home, self._settings.current.gateway)
        return Reloaded(tuple(needs_restart))

    def has_operator_token(self, head: Head) -> bool:
        """Return whether the request has the token in this daemon's `operator.token`."""
        token = read_if_there(self._home.operator_token)
        return bool(token) and matches(offered_token(head.headers), token)

    async def serve(self, stream: trio.abc.Stream, head: Head) -> None:
        """Answer one call at a time, until this daemon becomes the leader."""
        with suppress(ConnectionClosed):
            async with open_background() as nursery:
                with trio.fail_after(REQUEST_SECONDS):
                    rewound = trio.StapledStream(stream, Rewound(stream, head))
                    request = await wrap_server_stream(nursery, rewound)
                    headers = [(VERSION_HEADER, VERSION.encode())]
                    socket = await request.accept(extra_headers=headers)
                while (frame := await socket.get_message()) and not self._candidate.is_leading:
                    if not self.has_operator_token(head):
                        await socket.aclose(CloseCode.POLICY_VIOLATION, "The token was revoked.")
                        return
                    await socket.send_message(self._answer(frame).decode())

    def _answer(self, frame: str | bytes) -> bytes:
        id = NO_ID
        try:
            [request, *_], batched = read_frame(frame)
            if batched:
                raise MootError("invalid-request", "A standby takes its own calls one at a time.")
            id = request.id or NO_ID
            return response(id, encoder_for("")(self._perform(request)))
        except MootError as error:
            return response(id, error)

    def _perform(self, request: Request) -> object:
        match request.method:
            case "daemon.status":
                leader, trouble = self._candidate.leader, self._candidate.error
                return standby_status(
                    self.identity, self.address, leader.url if leader else "", str(trouble or "")
                )
            case "daemon.reload":
                return self.reload()
            case "daemon.stop":
                self._stop_daemon()
                return Done()
            case _:
                raise request.error or MootError(
                    "unknown-method", "This connection is only for calls about the standby itself."
                )
