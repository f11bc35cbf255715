"""Waiting on a condition, where nothing announces it."""

import time

import trio

PATIENCE = 60


def eventually(condition, patience=PATIENCE):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {patience} s"
        time.sleep(0.02)
    return value


async def until(condition, patience=PATIENCE):
    """Like `eventually`, for an async condition, on Trio's real or virtual clock."""
    with trio.fail_after(patience):
        while not (value := await condition()):
            await trio.sleep(0.01)
    return value
