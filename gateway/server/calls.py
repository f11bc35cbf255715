"""Runs one caller's calls in order and collects their responses, for WebSockets and POSTs alike."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol
from weakref import WeakValueDictionary

import trio

from ...actors.api.caller import Caller
from ...actors.api.methods.base import Call, Write
from ...actors.base.limits import FRAME_BYTES, OPEN_WAITS, too_large
from ...actors.handles.dispatch import admit, begin, perform
from ...storage.errors import MootError
from ..protocol.rpc import NO_ID, Request, encode_id, read_frame, response
from ..protocol.websocket import CANCEL, MORE


class Recipient(Protocol):
    """Where responses go. It also counts the bytes of calls that are still unanswered."""

    def reserve(self, size: int) -> None: ...
    def release(self, size: int) -> None: ...
    def put(self, text: bytes) -> None: ...


def _response_too_large() -> MootError:
    return too_large("The response to this batch", FRAME_BYTES)


class Responses:
    """The responses to one frame, which are sent together when the last is ready."""

    def __init__(self, outbox: Recipient, count: int, *, batched: bool, size: int) -> None:
        self.callbacks: list[Callable[[], object]] = []
        self._outbox = outbox
        self._responses = [b""] * count
        self._missing = count
        self._batched = batched
        self._room = FRAME_BYTES - (count << 10)
        self._overflowed = False
        self._cost: int | None = size
        outbox.reserve(size)

    @property
    def are_complete(self) -> bool:
        return not self._missing

    def stop_counting(self) -> None:
        """Stop counting the frame against the connection's limit, as it may wait indefinitely."""
        if self._cost is not None:
            self._outbox.release(self._cost)
            self._cost = None

    def check_room(self) -> None:
        if self._overflowed:
            raise _response_too_large()

    def add(self, index: int, id: bytes | None, outcome: bytes | MootError) -> None:
        """Record one call's outcome. After the last, send the responses and run the callbacks."""
        if id is not None:
            if isinstance(outcome, bytes) and len(outcome) > max(self._room, 400):
                outcome, self._overflowed = _response_too_large(), True
            self._responses[index] = response(id, outcome)
            self._room -= len(self._responses[index])
        self._missing -= 1
        if not self._missing:
            self.stop_counting()
            if joined := b",".join(filter(None, self._responses)):
                self._outbox.put(b"[%b]" % joined if self._batched else joined)
            for callback in self.callbacks:
                callback()


class Calls:
    """The calls of one connection. Each waiting call runs as a task in `nursery`."""

    def __init__(self, recipient: Recipient, caller: Caller, nursery: trio.Nursery) -> None:
        self._recipient = recipient
        self._caller = caller
        self._nursery = nursery
        self._waits: dict[trio.CancelScope, bytes | None] = {}
        self._why_cancelled = MootError("cancelled", "The caller cancelled this call.")
        # An entry lasts as long as its call, or as a claim on the mail in its response.
        self._cancellable = WeakValueDictionary[bytes | None, Caller]()
        # Taking a task makes no claim, so this keeps the entries of the latest takes alive.
        self._takers = deque[Caller](maxlen=OPEN_WAITS)
        self._paused: dict[str, trio.Event] = {}  # paced subscriptions that wait for `msg.more`
        self._writes_in_flight = 0
        self._writes_done = trio.lowlevel.ParkingLot()

    async def _perform(self, call: Call[Any], responses: Responses, id: bytes | None) -> bytes:
        """Carry out a call that is neither a write nor a wait."""
        return await perform(self._caller_for(call, id), call)

    def _caller_for(self, call: Call[Any], id: bytes | None) -> Caller:
        """Return the connection's caller, or a separate one if the call can be cancelled."""
        if not call.is_cancellable:
            return self._caller
        caller = self._cancellable[id] = self._caller.for_one_call()
        return caller

    async def _take(self, frame: str | bytes) -> Responses | None:
        """Start the calls in a frame, in order. Return None if the whole frame was refused."""
        try:
            requests, batched = read_frame(frame)
        except MootError as error:
            self._recipient.put(response(NO_ID, error))
            return None
        responses = Responses(self._recipient, len(requests), batched=batched, size=len(frame))
        for index, request in enumerate(requests):
            try:
                await self._begin(request, responses, index)
            except MootError as error:
                responses.add(index, request.id, error)
        return responses

    async def _begin(self, request: Request, responses: Responses, index: int) -> None:
        """Start a call, and return as soon as the next call may start."""
        if request.error:
            raise request.error
        if request.method == CANCEL:
            return responses.add(index, request.id, self._cancel(request.params))
        if request.method == MORE:
            return responses.add(index, request.id, self._resume(request.params))
        call = admit(self._caller, request.method, request.params)
        if isinstance(call, Write):
            reply = await call.queue(self._caller)
            self._writes_in_flight += 1
            return reply.then(partial(self._finish_write, responses, index, request.id))
        while self._writes_in_flight:
            await self._writes_done.park()
        if call.may_block:
            return await self._start_wait(call, responses, index, request.id)
        if index:  # a long batch of reads must not block the loop, or go on after an overflow
            responses.check_room()
            await trio.lowlevel.checkpoint()
        return responses.add(index, request.id, await self._perform(call, responses, request.id))

    def _finish_write(
        self, responses: Responses, index: int, id: bytes | None, outcome: bytes | MootError
    ) -> None:
        """Record a write's outcome, and wake the tasks that wait until no write is in flight."""
        self._writes_in_flight -= 1
        if not self._writes_in_flight and self._writes_done:
            self._writes_done.unpark_all()
        if isinstance(outcome, MootError):
            outcome = outcome.seen_from(self._caller.project)
        responses.add(index, id, outcome)

    async def _start_wait(
        self, call: Call[Any], responses: Responses, index: int, id: bytes | None
    ) -> None:
        """Begin a waiting call, and continue it in a task. Refuse it if too many are open."""
        if len(self._waits) >= OPEN_WAITS:
            raise too_large("This connection", OPEN_WAITS, "waiting calls")
        rest = await begin(self._caller, call)
        responses.stop_counting()
        await self._nursery.start(self._wait, rest, responses, index, id)

    async def _wait(
        self,
        call: Call[Any],
        responses: Responses,
        index: int,
        id: bytes | None,
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Perform a waiting call until it ends or is cancelled, and record its outcome."""
        task_status.started()
        outcome: bytes | MootError | None = None
        caller = self._caller_for(call, id)
        with trio.CancelScope() as scope:
            self._waits[scope] = id
            try:
                outcome = await perform(caller, call)
            except MootError as error:
                outcome = error
        del self._waits[scope]
        if caller.has_something_to_undo:
            self._takers.append(caller)
        responses.add(index, id, outcome or self._why_cancelled)

    def _resume(self, params: object) -> bytes:
        """Let a paused subscription push its next batch."""
        match params:
            case {"subscription": str() as subscription}:
                if subscription in self._paused:
                    self._paused[subscription].set()
                return b"{}"
            case _:
                raise MootError("invalid", "subscription: Give the subscription to resume.")

    def _cancel(self, params: object) -> bytes:
        """Cancel the call whose id is in `params`, and release what it has claimed or taken."""
        match params:
            case {"id": int() | str() as id}:
                for scope, waiting_id in self._waits.items():
                    if waiting_id == encode_id(id):
                        scope.cancel()
                if caller := self._cancellable.pop(encode_id(id), None):
                    caller.disconnect()  # its response may already be on its way
                return b"{}"
            case _:
                raise MootError("invalid", "id: Give the id of the call to cancel.")
