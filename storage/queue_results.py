"""What each queue has done since it last settled, and the results that alert targets are owed."""

from collections.abc import Collection

from attrs import frozen

from .project_names import Name
from .record_table import Queries, table_of

_OWED_SECONDS = 7 * 86400


@frozen
class Tally:
    """A queue's totals when it was last given work, which its next result is counted from."""

    queue: str
    since: str = ""  # empty once the result has been reported
    done: int = 0
    landed: int = 0
    cancelled: int = 0
    tokens: int = 0
    cost_usd: float = 0
    reported_at: tuple[float, ...] = ()  # of its latest results, on the steady clock


@frozen
class QueueResult:
    """What became of a queue's tasks between `since` and `settled_at`, and what that cost.

    Only a coding queue has `landed`, which counts the `done` tasks that have a commit.
    `tokens` and `cost_usd` are null if no run reported any.
    """

    queue: Name
    since: str
    settled_at: str
    done: int
    failed: int
    cancelled: int
    tokens: int | None
    cost_usd: float | None
    landed: int | None = None


@frozen
class OwedResult:
    """A result that one alert target has yet to be sent."""

    target: str
    queue: str
    made_at: float  # on the steady clock
    result: QueueResult


class QueueResults(Queries):
    """The queries on tallies and owed results."""

    _tallies = table_of("tallies", Tally)
    _owed = table_of("owed_results", OwedResult)

    def tally(self, queue: str) -> Tally:
        return self._tallies.first("queue = ?", (queue,)) or Tally(queue)

    def save_tally(self, tally: Tally) -> None:
        self._db.change("DELETE FROM tallies WHERE queue = ?", (tally.queue,))
        self._tallies.insert(tally)

    def count_failed(self, queue: str, since: str) -> int:
        """Count a queue's tasks that have failed since then, and have not been retried."""
        sql = """SELECT count(*) FROM tasks INDEXED BY tasks_settled
            WHERE settled_at != '' AND settled_at >= ? AND queue = ? AND state = 'failed'"""
        return self._db.value(sql, (since, queue))

    def owe(self, targets: Collection[str], result: QueueResult) -> None:
        """Store a result for each target, and drop those that could not be sent for a week."""
        now = self._db.now
        self._db.change("DELETE FROM owed_results WHERE made_at < ?", (now - _OWED_SECONDS,))
        self._owed.insert_all(OwedResult(target, result.queue, now, result) for target in targets)
        self._db.changes.queues.add(result.queue)

    def owed_to(self, target: str, limit: int) -> list[OwedResult]:
        return self._owed.where("target = ? ORDER BY made_at, queue LIMIT ?", (target, limit))

    def note_sent(self, owed: OwedResult) -> None:
        sql = "DELETE FROM owed_results WHERE target = ? AND made_at = ? AND queue = ?"
        self._db.change(sql, (owed.target, owed.made_at, owed.queue))
