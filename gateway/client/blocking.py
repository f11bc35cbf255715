"""The blocking client: one call at a time, on a plain socket."""

import math
import time
from collections.abc import Generator, Mapping, Sequence

from ...actors.base.fast_imports import Any
from ...storage.errors import MootError
from ..protocol.websocket import SUBSCRIBE
from .core import Call, Core
from .endpoint import Endpoint, Json
from .plain_socket import PlainSocket


class BlockingClient:
    """A client that makes one call at a time, and reconnects when it has to.

    `reconnect_timeout` is how many seconds a call waits for a daemon that has gone away. `timeout`
    is the time that the caller has for all its calls. After that, or after a call's own timeout,
    the client does not wait for an absent or silent daemon.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        reconnect_timeout: float | None = None,
        timeout: float | None = None,
    ) -> None:
        # None until it has connected, and empty if the daemon is too old to state its version.
        self.daemon_version: str | None = None
        self._core = Core(endpoint, reconnect_timeout)
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._socket: PlainSocket | None = None
        self._last_call: Call | None = None

    @property
    def gateway(self) -> Endpoint:
        """The gateway that the client is connected to, or will try first."""
        return self._core.route.gateway

    def open(self) -> None:
        if self._socket is None:
            self._await_result(self._core.begin_opening(time.monotonic(), self._deadline))

    def disconnect(self) -> None:
        """Close the connection. The next call connects again."""
        self._core.disconnected()
        self._drop_socket()

    def close(self) -> None:
        self._core.close()
        self.disconnect()

    def call(self, method: str, params: Json) -> Any:
        self._last_call = None
        call = self._last_call = self._core.begin(method, params, time.monotonic(), self._deadline)
        return self._await_result(call)

    def abandon_last_call(self) -> None:
        """Release the mail or the task in the last result, which did not reach its reader."""
        if self._last_call:
            self._abandon(self._last_call)

    def call_together(self, *calls: tuple[str, Json]) -> list[Any]:
        """Make the calls in order, in one round trip, and return their results."""
        begun = [self._core.begin(*call, time.monotonic(), self._deadline) for call in calls]
        try:
            self._await_result(begun[-1])  # if all fail, report the last call's error
            return [self._await_result(call) for call in begun]
        finally:
            for call in begun:
                self._core.abandon(call)

    def call_for_all(self, method: str, name: str, params: Json) -> list[Json]:
        """Return the items under `name` from every page of a listing."""
        items: list[Json] = []
        cursor = ""
        while True:
            page = self.call(method, params | {"cursor": cursor})
            items += page[name]
            if not (cursor := page.get("cursor")):
                return items

    def follow(self, cursors: Mapping[str, int], params: Json) -> Generator[tuple[str, Json]]:
        """Yield each topic's batches after its cursor, as they come, with the topic's name.

        `params` are those of `msg.subscribe`. At the client's deadline it raises `timeout`.
        """

        def begin_read(topic: str, after: int) -> Call:
            now, read = time.monotonic(), params | {"topic": topic, "after": after, "paced": True}
            if self._deadline < math.inf:
                read["timeout"] = max(0, self._deadline - now)
            return self._core.begin(SUBSCRIBE, read, now, self._deadline)

        reads = [begin_read(topic, after) for topic, after in cursors.items()]
        try:
            while True:
                self._settle(*reads)
                reads.remove(read := next(read for read in reads if read.outcome is not None))
                topic, batch = read.params["topic"], read.result()
                yield topic, batch
                reads.append(begin_read(topic, batch["cursor"]))
        finally:
            for read in reads:
                self._abandon(read)

    def _await_result(self, call: Call) -> Any:
        """Block until a call has its result. Abandon the call if interrupted."""
        try:
            self._settle(call)
        except BaseException:
            self._abandon(call)
            raise
        if call.give_back and self._core.is_closed:  # closed by another thread: no later call will
            self._abandon(call)
        return call.result()

    def _settle(self, *calls: Call) -> None:
        """Send and receive, reconnecting as needed, until one of the calls has an outcome."""
        while not _any_settled(calls):
            if failure := self._attempt(calls):
                self._drop_socket()
                pause = self._core.failed(failure, time.monotonic())
                time.sleep(0 if _any_settled(calls) else pause)

    def _abandon(self, call: Call) -> None:
        """Drop a call and the connection, and give back any task that the call may have taken."""
        self._core.abandon(call)
        self.disconnect()  # this ends a wait, and releases any mail that it claimed
        if call.give_back:
            call.give_back.deadline = time.monotonic()  # wait only briefly for an absent daemon
            try:
                self._settle(call.give_back)
            finally:
                self.disconnect()

    def _attempt(self, calls: Sequence[Call]) -> MootError | None:
        """Try to settle one of the calls on one connection. Return the failure, if there is one."""
        try:
            socket = self._socket or self._connect(calls[0].deadline)
            socket.deadline = calls[0].deadline
            while frame := self._core.next_frame(time.monotonic()):
                socket.send(frame)
            while not _any_settled(calls):
                self._core.receive(socket.receive())
        except (OSError, MootError) as error:
            return self.gateway.failure(error)
        return None

    def _connect(self, deadline: float) -> PlainSocket:
        route = self._core.route
        socket = self._socket = PlainSocket.open(route.gateway, deadline, route.handshake_seconds)
        self.daemon_version = socket.daemon_version
        socket.quiet_seconds = route.silence_seconds / 3
        if route.is_a_detour:
            route.gateway.save_as_preferred()
        self._core.connected(time.monotonic())
        if self._core.is_closed and not self._core.has_calls:  # another thread closed it meanwhile
            self._drop_socket()
        return socket

    def _drop_socket(self) -> None:
        socket, self._socket = self._socket, None
        if socket:
            socket.close()


def _any_settled(calls: Sequence[Call]) -> bool:
    return any(call.outcome is not None for call in calls)
