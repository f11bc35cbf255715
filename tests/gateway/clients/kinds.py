"""The four kinds of handle behind one face, so that a scenario is written once.

A scenario is a coroutine on AnyIO, which runs on the event loop that its kind needs.
"""

import asyncio
import inspect
import sys
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from itertools import count
from types import coroutine

import anyio
import pytest
import trio

from moot.actors import open_runtime
from moot.gateway import connect, connect_asyncio, connect_blocking
from tests.support.waiting import TIMEOUT

CANCELLED = object()


class Kind:
    backend = "trio"

    def run(self, scenario):
        async def in_time():
            with anyio.fail_after(TIMEOUT):
                await scenario()

        anyio.run(in_time, backend=self.backend)


class Trio(Kind):
    open = staticmethod(connect)

    async def cancelled_at(self, moment, verb):
        """The result of `verb()`, or CANCELLED. Each await has two moments: its start and end."""
        with trio.CancelScope() as scope:
            return await _stepping(verb(), moment, scope.cancel, scope.cancel)
        return CANCELLED


class Embedded(Trio):
    open = staticmethod(open_runtime)


class Asyncio(Kind):
    backend = "asyncio"
    open = staticmethod(connect_asyncio)

    async def cancelled_at(self, moment, verb):
        async def call():
            # This is what a task gets if it is cancelled after its future is done.
            return await _stepping(verb(), moment, task.cancel, asyncio.CancelledError)

        task = asyncio.create_task(call())
        await asyncio.wait([task])
        return CANCELLED if task.cancelled() else task.result()


class Blocking(Kind):
    @staticmethod
    @asynccontextmanager
    async def open(*args, **options):
        with _InThreads(partial(connect_blocking, *args, **options)) as handle:
            yield handle

    async def cancelled_at(self, moment, verb):
        """Ctrl-C comes at the start or the end of a read or write of the socket."""
        with suppress(KeyboardInterrupt), _interrupting(moment):
            return await verb()
        return CANCELLED


CLIENTS = {"trio": Trio(), "asyncio": Asyncio(), "blocking": Blocking()}
KINDS = {"embedded": Embedded(), **CLIENTS}


@coroutine
def _stepping(call, moment, cancel_at_start, cancel_at_end):
    """Drives a coroutine. `cancel_at_end` may return an exception to throw into it."""
    resume = partial(call.send, None)
    for start in count(0, 2):
        try:
            trap = resume()
        except StopIteration as stop:
            return stop.value
        if moment == start:
            cancel_at_start()
        try:
            resume = partial(call.send, (yield trap))
        except BaseException as error:
            resume = partial(call.throw, error)
        if moment == start + 1 and (late := cancel_at_end()):
            resume = partial(call.throw, late)


@contextmanager
def _interrupting(moment):
    moments = count()

    def profile(_frame, event, function):
        is_io = event.startswith("c_") and function.__name__ in ("send", "sendall", "recv")
        if is_io and next(moments) == moment:
            raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(None)


class _InThreads:
    """A blocking handle whose verbs can be awaited."""

    def __init__(self, connect):
        self._connect = connect
        self._handle = connect()
        self._others = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for other in self._others:
            other.__exit__()
        self._handle.close()

    def __getattr__(self, name):
        return partial(_in_a_thread, getattr(self._handle, name))

    async def acting_as(self, session):
        self._others.append(_InThreads(partial(self._connect, acting_as=session)))
        return self._others[-1]

    def subscribe(self, *args, **options):
        return _Messages(self._handle.subscribe(*args, **options))


class _Messages:
    def __init__(self, messages):
        self._messages = messages

    def __anext__(self):
        return _in_a_thread(next, self._messages)


async def _in_a_thread(function, *args, **options):
    work = partial(function, *args, **options)
    if sys.getprofile():  # Ctrl-C reaches only the main thread
        return work()
    return await trio.to_thread.run_sync(work, abandon_on_cancel=True)


async def until(condition):
    while not (value := await condition()):
        await anyio.sleep(0.01)
    return value


def with_each(kinds):
    """Makes a scenario into a test for each kind. Its parameter `kind` is that one."""

    def make_test(scenario):
        def test(**fixtures):
            fixtures["kind"].run(partial(scenario, **fixtures))

        test.__signature__ = inspect.signature(scenario)
        return pytest.mark.parametrize("kind", kinds.values(), ids=kinds)(test)

    return make_test
