"""One caller's calls, in their order. They come through here by WebSocket and by POST alike."""

from collections import deque
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import trio

from ...actors.api.caller import Caller
from ...actors.api.methods.call import Call, Write
from ...actors.base.limits import OPEN_WAITS, too_large
from ...actors.dispatch import admit, begin, perform
from ...storage.errors import MootError
from ..protocol.names import CANCEL, MORE
from ..protocol.rpc import NO_ID, Request, encode_id, read_frame, response
from .answers import Answers, Recipient


class Calls:
    """Each wait becomes a task in `nursery`."""

    def __init__(self, recipient: Recipient, caller: Caller, nursery: trio.Nursery) -> None:
        self._recipient = recipient
        self._caller = caller
        self._nursery = nursery
        self._waits: dict[trio.CancelScope, bytes | None] = {}
        self._why_cancelled = MootError("cancelled", "The caller cancelled this call.")
        # An entry lasts as long as its call does, or a claim on the mail in its answer.
        self._cancellable = WeakValueDictionary[bytes | None, Caller]()
        # A task leaves no claim, so this keeps the entries of the latest takes.
        self._takers = deque[Caller](maxlen=OPEN_WAITS)
        self._paused: dict[str, trio.Event] = {}  # paced subscriptions that wait for `msg.more`
        self._writes_in_flight = 0
        self._writes_done = trio.lowlevel.ParkingLot()

    async def _perform(self, call: Call[Any], answers: Answers, id: bytes | None) -> bytes:
        """Carries out a call that is neither a write nor a wait."""
        return await perform(self._caller_of(call, id), call)

    def _caller_of(self, call: Call[Any], id: bytes | None) -> Caller:
        if not call.is_cancellable:
            return self._caller
        caller = self._cancellable[id] = self._caller.for_one_call()
        return caller

    async def _take(self, frame: str | bytes) -> Answers | None:
        try:
            requests, batched = read_frame(frame)
        except MootError as error:
            self._recipient.put(response(NO_ID, error))
            return None
        answers = Answers(self._recipient, len(requests), batched=batched, size=len(frame))
        for index, request in enumerate(requests):
            try:
                await self._begin(request, answers, index)
            except MootError as error:
                answers.give(index, request.id, error)
        return answers

    async def _begin(self, request: Request, answers: Answers, index: int) -> None:
        """Returns as soon as the next call may begin."""
        if request.flaw:
            raise request.flaw
        if request.method == CANCEL:
            return answers.give(index, request.id, self._cancel(request.params))
        if request.method == MORE:
            return answers.give(index, request.id, self._resume(request.params))
        call = admit(self._caller, request.method, request.params)
        if isinstance(call, Write):
            reply = await call.queue(self._caller)
            self._writes_in_flight += 1
            return reply.then(partial(self._finish_write, answers, index, request.id))
        while self._writes_in_flight:
            await self._writes_done.park()
        if call.lingers:
            return await self._set_aside(call, answers, index, request.id)
        if index:  # a long batch of reads must neither hold up the loop nor work for nothing
            answers.check_room()
            await trio.lowlevel.checkpoint()
        return answers.give(index, request.id, await self._perform(call, answers, request.id))

    def _finish_write(
        self, answers: Answers, index: int, id: bytes | None, outcome: bytes | MootError
    ) -> None:
        self._writes_in_flight -= 1
        if not self._writes_in_flight and self._writes_done:
            self._writes_done.unpark_all()
        if isinstance(outcome, MootError):
            outcome = outcome.seen_from(self._caller.project)
        answers.give(index, id, outcome)

    async def _set_aside(
        self, call: Call[Any], answers: Answers, index: int, id: bytes | None
    ) -> None:
        if len(self._waits) >= OPEN_WAITS:
            raise too_large("This connection", OPEN_WAITS, "waiting calls")
        rest = await begin(self._caller, call)
        answers.stop_counting()
        await self._nursery.start(self._wait, rest, answers, index, id)

    async def _wait(
        self,
        call: Call[Any],
        answers: Answers,
        index: int,
        id: bytes | None,
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        task_status.started()
        outcome: bytes | MootError | None = None
        caller = self._caller_of(call, id)
        with trio.CancelScope() as scope:
            self._waits[scope] = id
            try:
                outcome = await perform(caller, call)
            except MootError as error:
                outcome = error
        del self._waits[scope]
        if caller.has_something_to_undo:
            self._takers.append(caller)
        answers.give(index, id, outcome or self._why_cancelled)

    def _resume(self, params: object) -> bytes:
        match params:
            case {"subscription": str() as subscription}:
                if subscription in self._paused:
                    self._paused[subscription].set()
                return b"{}"
            case _:
                raise MootError("invalid", "subscription: Give the subscription to resume.")

    def _cancel(self, params: object) -> bytes:
        match params:
            case {"id": int() | str() as id}:
                for scope, waiting_id in self._waits.items():
                    if waiting_id == encode_id(id):
                        scope.cancel()
                if caller := self._cancellable.pop(encode_id(id), None):
                    caller.leave()  # its answer may have crossed this on the way
                return b"{}"
            case _:
                raise MootError("invalid", "id: Give the id of the call to cancel.")
