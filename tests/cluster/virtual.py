"""Lets a runtime on the virtual clock keep its store in PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

import trio

from moot.actors.runtime import assembly, election
from moot.actors.writer.leader_lease import LeaderLease
from moot.storage.postgres.connection import Connection


@contextmanager
def threads_in_step():
    """That clock waits for no thread, so the loop does. Work there still cannot use Trio, other
    tasks still get turns before and after it, and a statement on the loop fails the test.
    """
    as_usual, exchange = assembly._in_thread, Connection.exchange
    on_the_loop = []

    async def in_step(work, _=None):
        with trio.CancelScope(shield=True):
            await trio.lowlevel.checkpoint()
            try:
                return thread.submit(work).result()
            finally:
                for _ in range(3):
                    await trio.lowlevel.checkpoint()

    def in_a_thread(limiter, work):
        return as_usual(limiter, work) if limiter else in_step(work)

    def watched(link, statements):
        if trio.lowlevel.in_trio_run():
            on_the_loop.append(statements[-1].shape)
        return exchange(link, statements)

    with (
        ThreadPoolExecutor(1) as thread,
        patch.object(assembly, "_in_thread", in_a_thread),
        patch.object(election, "run_abortable", in_step),
        patch.object(Connection, "exchange", watched),
        # The clock runs through days, for which no real heartbeats could be waited.
        patch.object(LeaderLease, "send_heartbeats", lambda _: trio.sleep_forever()),
        patch.object(LeaderLease, "wait_until_confirmed", lambda _: trio.lowlevel.checkpoint()),
    ):
        yield thread
    assert on_the_loop == []
