"""Nurseries whose tasks end with the work that they serve."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import TypeVar

import trio

from ...storage.errors import MootError

T = TypeVar("T")


@asynccontextmanager
async def open_background() -> AsyncGenerator[trio.Nursery]:
    """Open a nursery that is cancelled when the block ends, and does not wrap the block's error."""
    failure: Exception | None = None
    async with trio.open_nursery() as nursery:
        try:
            yield nursery
        except Exception as error:
            failure = error
        nursery.cancel_scope.cancel()
    if failure:
        raise failure


async def first_of(waits: Iterable[Callable[[], Awaitable[T]]]) -> T:
    """Return or raise the outcome of the first wait to end, and cancel the others."""
    outcomes: list[T | MootError] = []

    async def run(wait: Callable[[], Awaitable[T]]) -> None:
        try:
            outcomes.append(await wait())
        except MootError as error:
            outcomes.append(error)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for wait in waits:
            nursery.start_soon(run, wait)
    if isinstance(first := outcomes[0], MootError):
        raise first
    return first
