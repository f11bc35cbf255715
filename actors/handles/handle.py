"""The typed handles, built on a transport's `call(method, params)`, in process or remote."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from threading import Lock
from typing import Any, Protocol, TypeVar

import trio
from attrs import Factory, define, evolve, fields

from ...storage.addresses import new_key
from ...storage.errors import MootError
from ...storage.records import Batch, Mark, Message
from ..api.methods import TABLE
from ..api.methods.base import Call, Keyed
from ..api.methods.pages import AckPage
from ..api.methods.reading import Subscribe
from ..base.codec import converter, load
from ..kernel.actor import logger
from ..supervisor.request_outcomes import Outcome
from .verbs import AwaitedVerbs, BlockingVerbs

R = TypeVar("R")

Params = dict[str, Any]

ACK_SECONDS = 5


class Transport(Protocol):
    """The carrier of a handle's calls: this process, or a connection.

    A transport answers a paced `msg.subscribe` with the subscription's next batch.
    """

    async def call(self, method: str, params: Params) -> Any: ...
    async def acting_as(self, session: str) -> Transport: ...
    async def in_project(self, project: str) -> Transport: ...

    async def call_despite_cancellation(self, method: str, params: Params) -> None:
        """Make a call that a cancellation does not stop, and ignore its failure."""
        with trio.move_on_after(ACK_SECONDS, shield=True), suppress(MootError):
            await self.call(method, params)


class BlockingTransport(Protocol):
    """What a blocking handle needs in order to make its calls."""

    def call(self, method: str, params: Params) -> Any: ...
    def abandon_last_call(self) -> None: ...
    def close(self) -> None: ...


def _params_of(call: Call[Any]) -> Params:
    """Return a call's fields as JSON parameters, without those left at their defaults."""
    # Values are passed on unchanged, so that only the runtime's converter validates them.
    return {
        field.name: _to_json_value(value)
        for field in fields(type(call))
        if (value := getattr(call, field.name)) is not field.default
    }


def _add_key(method: str, params: Params) -> Params:
    """Give a write a key, so that repeating it after a lost connection cannot store it twice."""
    if method in TABLE and issubclass(TABLE[method], Keyed) and params.get("key", "") == "":
        return {**params, "key": new_key()}
    return params


def _to_json_value(value: Any) -> object:
    if isinstance(value, PurePath):
        return str(value)
    if type(value) in (list, tuple, range):
        return [_to_json_value(item) for item in value]
    return converter.unstructure(value) if isinstance(value, Mark) else value


class Handle(AwaitedVerbs):
    """Acts for the operator or for one session. Every verb is a coroutine."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def call(self, method: str, params: Params | None = None) -> Any:
        """Calls any method of the protocol, with JSON values in and out."""
        return await self._transport.call(method, _add_key(method, params or {}))

    async def acting_as(self, session: str) -> Handle:
        """Returns a handle for an existing session. Only the operator's handle gives one."""
        return Handle(await self._transport.acting_as(session))

    async def in_project(self, project: str) -> Handle:
        """Returns the operator's handle in another project. A session stays in its own."""
        return Handle(await self._transport.in_project(project))

    def subscribe(
        self, topic: str, *, all: bool = False, after: int = 0, thread_id: str = ""
    ) -> AsyncIterator[Message]:
        """Yields a topic's backlog, then live messages, without gap or repeat. Marks nothing."""
        return _Subscription(self.call, Subscribe(topic, all, after, thread_id, paced=True))

    async def ask(self, to: str, body: str, *, timeout: float | None = None) -> Outcome:
        """Makes a request, waits for the outcome and marks it read. A timeout leaves it pending."""
        id = (await self.request(to, body)).request_id
        waited = await self.wait_requests([id], timeout=timeout)
        # Once the ack is on its way, the outcome has to be returned, or nobody would see it.
        ack = AckPage(waited.receipt, key=new_key())
        await self._transport.call_despite_cancellation(ack.method, _params_of(ack))
        return next(iter(waited.outcomes), Outcome(id, "pending"))

    async def _invoke(self, call: Call[R]) -> R:
        return load(await self.call(call.method, _params_of(call)), call.result)


@define(eq=False)
class _Cursor:
    """A subscriber's position in its topic, and the messages that it has yet to take.

    The position moves only when a batch has arrived, so any read may be cancelled. The iterators
    below are classes because a cancellation would end a generator for good.
    """

    call: Callable[[str, Params], Any]
    next_read: Subscribe
    fetched: deque[Message] = Factory(deque[Message])

    def advance(self, result: object) -> None:
        """Buffer the messages of a read's result, and move the cursor past them."""
        batch = load(result, Batch)
        if batch.missed:
            gap = "Retention removed %d messages of %s before they were read"
            logger.warning(gap, batch.missed, self.next_read.topic)
        self.fetched += batch.messages
        self.next_read = evolve(self.next_read, after=batch.cursor)


class _Subscription(_Cursor, AsyncIterator[Message]):
    """An asynchronous iterator over a stream's messages."""

    async def __anext__(self) -> Message:
        while not self.fetched:
            self.advance(await self.call(Subscribe.method, _params_of(self.next_read)))
        return self.fetched.popleft()


class _BlockingSubscription(_Cursor, Iterator[Message]):
    """A blocking iterator over a stream's messages."""

    def __next__(self) -> Message:
        while not self.fetched:
            self.advance(self.call(Subscribe.method, _params_of(self.next_read)))
        return self.fetched.popleft()


class BlockingHandle(BlockingVerbs):
    """The same verbs as `Handle`, each of them blocking. Threads that share one take turns."""

    def __init__(self, transport: BlockingTransport) -> None:
        self._transport = transport
        self._lock = Lock()

    def __enter__(self) -> BlockingHandle:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connection, which also ends a call that another thread is blocked in."""
        self._transport.close()

    def call(self, method: str, params: Params | None = None) -> Any:
        """Calls any method of the protocol, with JSON values in and out."""
        return self._call(method, params or {}, lambda result: result)

    def subscribe(
        self, topic: str, *, all: bool = False, after: int = 0, thread_id: str = ""
    ) -> Iterator[Message]:
        """Yields a topic's backlog, then live messages, without gap or repeat. Marks nothing."""
        return _BlockingSubscription(self.call, Subscribe(topic, all, after, thread_id, paced=True))

    def ask(self, to: str, body: str, *, timeout: float | None = None) -> Outcome:
        """Makes a request, waits for the outcome and marks it read. A timeout leaves it pending."""
        id = self.request(to, body).request_id
        waited = self.wait_requests([id], timeout=timeout)
        with suppress(MootError):  # the ack may have got through
            self.ack_page(waited.receipt)
        return next(iter(waited.outcomes), Outcome(id, "pending"))

    def _invoke(self, call: Call[R]) -> R:
        return self._call(call.method, _params_of(call), partial(load, kind=call.result))

    def _call(self, method: str, params: Params, convert: Callable[[Any], R]) -> R:
        """Make a call and convert its result. Abandon the call if the conversion raises."""
        params = _add_key(method, params)
        with self._lock:
            result = self._transport.call(method, params)
            try:
                return convert(result)
            except BaseException:  # such as Ctrl-C
                self._transport.abandon_last_call()
                raise
