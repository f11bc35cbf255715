"""Counters of this runtime's commits and failed wakes, for its metrics."""

from bisect import bisect_left
from collections.abc import Callable

from ...storage.database import ChangeSet
from ...storage.records import Session

COMMIT_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)

# Each kind of failed wake, with how many of that kind a session has had in a row.
WAKE_FAILURES: dict[str, Callable[[Session], int]] = {
    "command": lambda session: session.failed_starts,
    "machine": lambda session: session.infrastructure_failures,
    "provider": lambda session: session.provider_failures,
    "ignored_hint": lambda session: session.ignored_hints,
}


class CommitCounts:
    """A histogram of commit times, and the number of failed wakes of each kind."""

    def __init__(self) -> None:
        self.commits = [0] * (len(COMMIT_BOUNDS) + 1)  # the last bucket is unbounded
        self.commit_seconds = 0.0
        self.wake_failures = dict.fromkeys(WAKE_FAILURES, 0)

    def add(self, news: ChangeSet) -> None:
        self.commits[bisect_left(COMMIT_BOUNDS, news.commit_seconds)] += 1
        self.commit_seconds += news.commit_seconds
        for cause in news.failed_wakes:
            self.wake_failures[cause] += 1
