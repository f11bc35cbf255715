"""Whether the fleet has work for which the daemon must keep running, and when that work is due."""

import math

from .record_table import Queries

_ACTIVE_QUEUES = "queues WHERE waiting + held + checking > 0 AND NOT is_paused AND NOT is_deleted"
_IS_OPEN = f"""SELECT EXISTS (SELECT 1 FROM runs) OR EXISTS (SELECT 1 FROM jobs)
    OR EXISTS (SELECT 1 FROM sessions WHERE must_run AND +state != 'ended')
    OR EXISTS (SELECT 1 FROM timers WHERE kind IN ('back-off', 'message'))
    OR EXISTS (SELECT 1 FROM {_ACTIVE_QUEUES})"""
# An idle terminal session, a spent budget and tasks that nobody takes all wait for a person.
_IS_DUE = f"""SELECT EXISTS (SELECT 1 FROM jobs)
    OR EXISTS (SELECT 1 FROM runs CROSS JOIN sessions ON sessions.id = session_id
        WHERE mode = 'headless' OR +state = 'working')
    OR EXISTS (SELECT 1 FROM sessions WHERE must_run AND +state = 'awaiting'
        AND retry_at = 0 AND +over_budget = '' AND +unreachable = '')
    OR EXISTS (SELECT 1 FROM {_ACTIVE_QUEUES} AND +over_budget = ''
        AND NOT EXISTS (SELECT 1 FROM blockers
            WHERE cause = 'unattended ' || queues.name AND cause != '')
        AND (held + checking > 0 OR EXISTS (SELECT 1 FROM tasks
            WHERE queue = queues.name AND state = 'waiting'
            AND is_blocked = false AND is_delayed = false) AND NOT EXISTS (SELECT 1 FROM timers
                WHERE kind = 'queue-back-off' AND detail = queues.name)))"""
_NEXT_DUE = f"""SELECT due FROM timers WHERE kind IN ('back-off', 'message')
    OR kind = 'queue-back-off' AND EXISTS (SELECT 1 FROM {_ACTIVE_QUEUES} AND name = timers.detail)
    OR kind = 'task-delay' AND EXISTS (SELECT 1 FROM {_ACTIVE_QUEUES}
        AND name = (SELECT queue FROM tasks WHERE id = timers.key))
    ORDER BY due LIMIT 1"""


class OpenWork(Queries):
    """The query for open work: runs, jobs, retries, scheduled messages and unpaused tasks."""

    def seconds_until_due(self) -> float | None:
        """Return 0 if work is under way, infinity if it all waits for a person, or None if none."""
        if not self._db.value(_IS_OPEN):
            return None
        if self._db.value(_IS_DUE):
            return 0
        due = self._db.values(_NEXT_DUE)
        return max(0, due[0] - self._db.now) if due else math.inf
