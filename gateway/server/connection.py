"""One admitted WebSocket connection: its frames, its pings and its subscriptions."""

import math
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import orjson
import trio
from attrs import define
from trio_websocket import ConnectionClosed, WebSocketConnection

from ...actors.api.caller import Caller
from ...actors.api.methods.base import Call
from ...actors.api.methods.reading import Subscribe
from ...actors.streams.stream_actor import Feed, SharedBatch
from ...storage.errors import MootError
from ..protocol.rpc import batch_notification, error_object, notification
from ..protocol.websocket import ENDED, PONG, CloseCode, frame_head
from ..web.http_messages import SLOWEST_BYTES_A_SECOND
from .calls import Calls, Responses
from .closing import HangUp, hang_up_if_grant_ended
from .outbox import Outbox

_HEARTBEAT_SECONDS = 1
_PING_SECONDS = 20
_PONG_SECONDS = 60
_WORTH_SHARING_BYTES = 16 << 10


class ActivityMonitor(trio.abc.ReceiveStream):
    """A stream that records when bytes last arrived, and sends heartbeats during a long message.

    A peer's pings queue behind its own large message, so it would hear nothing until that has
    arrived. RFC 6455 allows an unsolicited Pong as a heartbeat, and this sends one each second.
    """

    def __init__(self, stream: trio.abc.ReceiveStream, outbox: Outbox) -> None:
        self.last_activity = -math.inf
        self._stream = stream
        self._outbox = outbox
        self._heartbeat_at = math.inf

    def note_complete_message(self) -> None:
        self._heartbeat_at = math.inf

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        """Receive bytes and note the time. Send heartbeats while a message arrives slowly."""
        data = await self._stream.receive_some(max_bytes)
        self.last_activity = now = trio.current_time()
        if data and now >= self._heartbeat_at:
            self._outbox.put_if_idle(frame_head(PONG, 0))
            self._heartbeat_at = math.inf
        self._heartbeat_at = min(self._heartbeat_at, now + _HEARTBEAT_SECONDS)
        return data

    async def aclose(self) -> None:
        await self._stream.aclose()


class Connection(Calls):
    """The server's side of one WebSocket, which runs its calls and pushes its subscriptions."""

    def __init__(
        self,
        socket: WebSocketConnection,
        activity: ActivityMonitor,
        outbox: Outbox,
        caller: Caller,
        nursery: trio.Nursery,
    ) -> None:
        super().__init__(outbox, caller, nursery)
        self._socket = socket
        self._activity = activity
        self._outbox = outbox
        self._is_reading = False

    async def serve(self) -> None:
        """Read frames and run their calls until the connection ends, then disconnect the caller."""
        try:
            with self._caller.services.contacts.while_open(self._caller.id):
                while True:
                    await self._outbox.wait_for_room()
                    self._is_reading = True
                    frame = await self._socket.get_message()
                    self._is_reading = False
                    self._activity.note_complete_message()
                    hang_up_if_grant_ended(self._caller)
                    await self._take(frame)
        except ConnectionClosed:
            raise self._close_reason() from None
        finally:
            self._caller.disconnect()

    async def keep_alive(self) -> None:
        """Ping the peer regularly, and hang up if it does not answer."""
        contacts = self._caller.services.contacts
        arrived = 0  # how much of the output is known to have reached the peer
        while True:
            await trio.sleep(_PING_SECONDS)
            asked_at, sent = trio.current_time(), self._outbox.total_bytes
            # The ping is queued behind that output, which may be buffered along a slow link.
            travel = (sent - arrived) // SLOWEST_BYTES_A_SECOND
            has_a_lease = contacts.has_lease(self._caller.id)
            with trio.move_on_after(_PONG_SECONDS + (0 if has_a_lease else travel)):
                try:
                    await self._socket.ping()
                except ConnectionClosed:
                    raise self._close_reason() from None
                arrived = sent
                continue
            if self._activity.last_activity > asked_at:  # its pong is behind a large message
                continue
            # A pong cannot pass unread frames, so back-pressure is no sign of a dead peer. An
            # unpaced subscriber may stop reading for long, but one with a lease must answer.
            is_unpaced = any(not feed.is_paced for feed in self._caller.feeds.values())
            is_excused = is_unpaced and not contacts.has_lease(self._caller.id)
            if self._is_reading and not self._outbox.is_backed_up and not is_excused:
                raise HangUp(CloseCode.INTERNAL_ERROR, "The client did not answer a ping.")

    def _close_reason(self) -> HangUp:
        """Return the peer's own Close code, or the library's for a malformed frame."""
        closed = self._socket.closed
        return HangUp(closed.code, closed.reason or "") if closed else HangUp(CloseCode.DROPPED, "")

    async def _perform(self, call: Call[Any], responses: Responses, id: bytes | None) -> bytes:
        result = await super()._perform(call, responses, id)
        if isinstance(call, Subscribe):
            subscription = orjson.loads(result)["subscription"]
            responses.callbacks.append(partial(self._start_pushing, call, subscription))
        return result

    def _start_pushing(self, call: Subscribe, subscription: str) -> None:
        if not self._caller.is_gone():
            self._nursery.start_soon(self._push, call, subscription)

    async def _push(self, call: Subscribe, subscription: str) -> None:
        """Push a subscription's batches until it is cancelled or fails."""
        feed = self._caller.feeds.get(subscription)
        if feed is None:
            return
        try:
            with feed.scope, call.time_limit():
                while True:
                    with call.waiting(self._caller, feed):
                        await self._push_batch(subscription, feed)
                        while not call.paced:
                            await self._push_batch(subscription, feed)
                    await self._paused[subscription].wait()
        except MootError as error:
            self._caller.feeds.pop(subscription, None)
            why = error_object(error.seen_from(self._caller.project))
            self._outbox.put(notification(ENDED, {"subscription": subscription, "error": why}))
        finally:
            self._paused.pop(subscription, None)

    async def _push_batch(self, subscription: str, feed: Feed) -> None:
        """Send the feed's next batch once there is room, and pause a paced subscription."""
        await self._outbox.wait_for_room()
        # Only the encoded batch, which subscribers share, stays in memory while the peer is slow.
        messages, params = _encode_batch(await feed.next(), feed, self._caller.project)
        await self._outbox.wait_for_room()
        if feed.is_paced:  # before the send, since `msg.more` may come before that has returned
            self._paused[subscription] = trio.Event()
        params["subscription"] = subscription
        name = "groups" if feed.is_grouped else "messages"
        await self._outbox.send(batch_notification(params, name, messages.data))


@define
class _SharedText:
    """Bytes that can be referred to weakly."""

    data: bytes


# One copy of each large encoded batch, however many subscribers have yet to take it.
_shared_texts: WeakValueDictionary[bytes, _SharedText] = WeakValueDictionary()


def _encode_batch(
    shared: SharedBatch, feed: Feed, project: str
) -> tuple[_SharedText, dict[str, Any]]:
    """Return a batch's encoded messages, and the other params of its notification."""
    batch, text = shared.batch, _SharedText(shared.encoded(project, feed.is_grouped))
    if len(text.data) >= _WORTH_SHARING_BYTES:
        text = _shared_texts.setdefault(text.data, text)
    params: dict[str, Any] = {"missed": batch.missed} if batch.missed else {}
    if feed.is_paced:
        params.update(cursor=batch.cursor, more=batch.more, pruned_through=batch.pruned_through)
    return text, params
