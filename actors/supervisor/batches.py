"""Splits work on many rows over several transactions, so that no other write waits for long.

A transaction takes at most `BATCH` rows. If it got that many, it sets a timer that is due at once,
whose handler takes the next batch. The timer is stored, so the work goes on after a crash.
"""

from collections.abc import Sized

from ...storage.records import TimerKind
from ...storage.store import Store

BATCH = 200


def continue_if_full(
    store: Store, batch: Sized, kind: TimerKind, key: str, detail: str = "", size: int = BATCH
) -> None:
    """Set the timer that takes the next batch, unless this batch was the last."""
    if len(batch) == size:
        store.timers.set(kind, key, detail=detail)
