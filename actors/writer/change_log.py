"""The change sets of recent commits, for views that redraw only what has changed."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable

import trio
from attrs import frozen

from ...storage.database import ChangeSet
from ...storage.project_names import Name, StreamName
from ...storage.records import Session

_COMMITS_KEPT = 256
_NAMES_LISTED = 1000


@frozen
class Changes:
    """What to fetch again. With `everything`, the lists are empty and anything may have changed.

    `senders` sent direct messages. `recounted` are the `streams` that were acked or pruned.
    """

    version: str
    everything: bool
    streams: tuple[StreamName, ...]
    sessions: tuple[str, ...]
    rooms: tuple[Name, ...]
    queues: tuple[Name, ...] = ()
    senders: tuple[str, ...] = ()
    recounted: tuple[StreamName, ...] = ()


class ChangeLog:
    """The latest visible commits. A version names a position among them."""

    def __init__(self, epoch: str) -> None:
        self._epoch = epoch  # a version from before a restart must not match one after it
        self._count = 0
        self._recent: deque[ChangeSet] = deque(maxlen=_COMMITS_KEPT)
        self._watchers = trio.lowlevel.ParkingLot()
        # This is set and replaced by each commit that may open or close the fleet's work.
        self.next_change_of_work = trio.Event()

    @property
    def version(self) -> str:
        return f"{self._epoch}/{self._count}"

    def record(self, changes: ChangeSet) -> None:
        """Keep a change set that readers can see, and wake those who wait for its kind."""
        if changes.queues or changes.machines or changes.timers:
            self.next_change_of_work.set()
            self.next_change_of_work = trio.Event()
        if changes.is_visible:
            self._count += 1
            self._recent.append(changes)
            if self._watchers:
                self._watchers.unpark_all()

    async def wait_for_change(self, version: str) -> None:
        """Wait until the log has moved past `version`."""
        if version == self.version:
            await self._watchers.park()

    def since(self, version: str) -> Changes:
        """Return what changed after `version`, or `everything` if that is unknown or too much."""
        epoch, _, count = version.rpartition("/")
        is_ours = epoch == self._epoch and count.isdecimal() and len(count) < 20
        behind = self._count - int(count) if is_ours else -1
        if 0 <= behind <= len(self._recent):
            missed = list(self._recent)[len(self._recent) - behind :]
            lists = [
                tuple(sorted({name for each in missed for name in each.streams | each.recounted})),
                tuple(sorted({id for changes in missed for id in changes.affected_sessions})),
                tuple(sorted({name for changes in missed for name in changes.rooms})),
                tuple(sorted({name for changes in missed for name in changes.queues})),
                tuple(sorted({id for changes in missed for id in changes.senders})),
                tuple(sorted({name for changes in missed for name in changes.recounted})),
            ]
            if sum(map(len, lists)) <= _NAMES_LISTED:
                return Changes(self.version, False, *lists)
        return Changes(self.version, True, (), (), ())


COMMIT_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)

# Each kind of failed wake, with how many of that kind a session has had in a row.
WAKE_FAILURES: dict[str, Callable[[Session], int]] = {
    "command": lambda session: session.failed_starts,
    "machine": lambda session: session.infrastructure_failures,
    "provider": lambda session: session.failed_runs,
    "ignored_hint": lambda session: session.ignored_hints,
}


class CommitCounts:
    """A histogram of commit times, and the number of failed wakes of each kind."""

    def __init__(self) -> None:
        self.commits = [0] * (len(COMMIT_BOUNDS) + 1)  # the last bucket is unbounded
        self.commit_seconds = 0.0
        self.wake_failures = dict.fromkeys(WAKE_FAILURES, 0)

    def add(self, changes: ChangeSet) -> None:
        """Count a commit's duration and its failed wakes."""
        self.commits[bisect_left(COMMIT_BOUNDS, changes.commit_seconds)] += 1
        self.commit_seconds += changes.commit_seconds
        for cause in changes.failed_wakes:
            self.wake_failures[cause] += 1
