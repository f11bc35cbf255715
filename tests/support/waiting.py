"""Waiting on a condition, where nothing announces it."""

import time

import trio

TIMEOUT = 60


def eventually(condition, timeout=TIMEOUT):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        time.sleep(0.02)
    return value


async def until(condition, timeout=TIMEOUT):
    """Like `eventually`, for an async condition, on Trio's real or virtual clock."""
    with trio.fail_after(timeout):
        while not (value := await condition()):
            await trio.sleep(0.01)
    return value
