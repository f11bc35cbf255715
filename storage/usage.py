"""What each run used, and the meters that add it up and have the budgets.

A meter is never added up again from the runs, so it keeps what a deleted session spent.
"""

from collections.abc import Collection
from typing import Literal

import orjson
from attrs import asdict, astuple, frozen

from .database import Row, as_json, as_list, each_number_of, each_of
from .project_names import project_in_sql
from .record_table import Queries
from .records import Budget, BudgetStop, Run, Session

# A session by itself, a session with its descendants, or a queue.
Scope = Literal["alone", "session", "queue"]

HAS_A_BUDGET = "(budget_usd IS NOT NULL OR budget_tokens IS NOT NULL)"
SOME_BUDGET_IS_SET = (
    f"EXISTS (SELECT 1 FROM meters INDEXED BY meters_with_budgets WHERE {HAS_A_BUDGET})"
)

_AMOUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cost_usd")
_COUNTS = ("runs", "runs_without_tokens", "runs_without_cost")
# Both give the fields of a `Spending`. Rounding keeps 0.1 + 0.2 dollars from showing a long tail.
_METER_TOTALS = """runs, tokens, input_tokens, output_tokens, cached_tokens, round(cost_usd, 9),
    runs_without_tokens, runs_without_cost"""
_SUMS = """count(*), sum(input_tokens + output_tokens), sum(input_tokens), sum(output_tokens),
    sum(cached_tokens), round(sum(cost_usd), 9),
    count(*) - count(input_tokens), count(*) - count(cost_usd)"""
_METER_COLUMNS = f"""id, budget_usd, budget_tokens, is_spent, changed_at, occurrence,
    runs_that_spent, {_METER_TOTALS}"""
_SOME_BUDGET_IS_SPENT = "EXISTS (SELECT 1 FROM meters INDEXED BY meters_spent WHERE is_spent)"
_REMOVABLE_SECONDS = 2 * 24 * 3600
_SINCE = f"ended_at >= ?1 AND (?2 IS NULL OR {project_in_sql('session_name')} = ?2)"
# The two kinds of `BudgetStop`. The first term of each lets it use the partial index.
_IS_OVER_BUDGET = "over_budget != '' AND unreported = ''"
_IS_UNCOUNTED = "over_budget != '' AND unreported != ''"
_IS_REPORTED = f"""(
    EXISTS (SELECT 1 FROM sessions WHERE meters.id GLOB 'session *'
        AND name = substr(meters.id, length('session ') + 1) AND state != 'ended')
    OR EXISTS (SELECT 1 FROM queues WHERE over_budget = meters.id AND {_IS_OVER_BUDGET})
    OR EXISTS (SELECT 1 FROM sessions WHERE over_budget = meters.id
        AND {_IS_OVER_BUDGET} AND state != 'ended'))"""
_METERS_ABOVE = """WITH RECURSIVE above (name, parent_id) AS (
        VALUES (:name, :parent_id)
        UNION SELECT sessions.name, sessions.parent_id FROM above CROSS JOIN sessions
        ON id = above.parent_id)
    SELECT 'session ' || name AS meter FROM above
    UNION SELECT 'queue ' || value FROM json_each(:queues)"""


@frozen
class Usage:
    """What an agent reports. None is unknown.

    `input_tokens` include the `cached_tokens`, and `output_tokens` include reasoning.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost_usd: float | None = None


@frozen
class Spending:
    """The sum of what some runs reported. A figure is null if none of them reported it.

    `tokens` are input and output together.
    """

    runs: int
    tokens: int | None
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cost_usd: float | None
    runs_without_tokens: int
    runs_without_cost: int


@frozen
class Meter:
    """The sum of the runs of a session or a queue, and its budget.

    `occurrence` changes whenever a spent budget should be reported to a person again.
    """

    id: str
    spending: Spending
    budget: Budget | None = None
    is_spent: bool = False
    changed_at: str = ""
    occurrence: str = ""
    runs_that_spent: int = 0


@frozen
class LiveSpender:
    """A live run outside a terminal, whose use its meters will learn only when it ends."""

    session_id: str
    parent_id: str
    started_at: float


NO_SPENDING = Spending(0, None, None, None, None, None, 0, 0)


def meter_id(scope: Scope, name: str) -> str:
    return f"{scope} {name}"


def scope_and_name(meter_id: str) -> tuple[str, str]:
    scope, name = meter_id.split(" ", 1)
    return scope, name


class UsageLog(Queries):
    """A row for each run that is over. Times are on the wall clock."""

    def add(self, session: Session, run: Run, used: Usage, conversation: str, tally: Usage) -> None:
        """Record an ended run. `tally` is the conversation's total that has been counted so far."""
        which_run = (session.id, session.name, run.queue, run.number)
        times = (run.started_at - self._db.drift, self._db.wall_time)
        row = (*which_run, *times, *astuple(used), conversation, as_json(astuple(tally)))
        self._db.change("INSERT INTO run_usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def remove_rows(self, rowids: Collection[int]) -> None:
        sql = f"DELETE FROM run_usage WHERE rowid IN {each_number_of('?')}"
        self._db.change(sql, (as_list(rowids),))

    def remove(self, run: Run) -> None:
        """Remove the record of a run that ended lately. Only the time has an index."""
        sql = "DELETE FROM run_usage WHERE ended_at >= ? AND session_id = ? AND number = ?"
        self._db.change(sql, (self._db.wall_time - _REMOVABLE_SECONDS, run.session_id, run.number))

    def tally_of(self, conversation: str) -> Usage:
        """Return how much of a conversation's running totals has been counted."""
        latest = """SELECT tally FROM run_usage
            WHERE conversation = ? AND conversation != '' ORDER BY rowid DESC LIMIT 1"""
        return Usage(*orjson.loads(self._db.value(latest, (conversation,), "[]")))

    def since(self, time: float, project: str | None = None) -> Spending:
        """Sum the runs that have ended since then, in one project or in all."""
        [sums] = self._db.rows(f"SELECT {_SUMS} FROM run_usage WHERE {_SINCE}", (time, project))
        return Spending(*sums)

    def by_interval(self, time: float, step: float, project: str | None) -> dict[int, Spending]:
        """Sum the runs by interval. The key is the number of whole steps after `time`."""
        sql = f"""SELECT floor((ended_at - ?1) / ?3), {_SUMS} FROM run_usage
            WHERE {_SINCE} GROUP BY 1"""
        rows = self._db.rows(sql, (time, project, step))
        return {int(row[0]): Spending(*row[1:]) for row in rows}

    def biggest_since(self, time: float, project: str | None, limit: int) -> dict[str, Spending]:
        """Sum the runs by their queue, or else their session, the most expensive first."""
        sql = f"""SELECT iif(queue = '', 'alone ' || session_name, 'queue ' || queue), {_SUMS}
            FROM run_usage WHERE {_SINCE} GROUP BY 1
            HAVING count(input_tokens) + count(cost_usd) > 0
            ORDER BY sum(cost_usd) DESC NULLS LAST,
                sum(input_tokens + output_tokens) DESC NULLS LAST, 1 LIMIT ?3"""
        return {row[0]: Spending(*row[1:]) for row in self._db.rows(sql, (time, project, limit))}


class Meters(Queries):
    """The queries on meters, which add up spending and have the budgets."""

    def charge(self, session: Session, run: Run, used: Usage, *, is_late: bool = False) -> None:
        """Add a run to the meters of its session, of the session's ancestors and of its queues.

        With `is_late`, replace the same run's earlier charge, which had no usage.
        """
        sums = (f"{f} = coalesce(meters.{f} + :{f}, meters.{f}, :{f})" for f in _AMOUNTS)
        counts = (f"{c} = meters.{c} + excluded.{c} - {int(is_late)}" for c in _COUNTS)
        self._db.change(
            f"""INSERT INTO meters (id, changed_at, runs_that_spent,
                    {", ".join(_COUNTS + _AMOUNTS)})
                SELECT meter, :now, {int(any(astuple(used)))}, 1, iif(:input_tokens IS NULL, 1, 0),
                    iif(:cost_usd IS NULL, 1, 0), :{", :".join(_AMOUNTS)}
                FROM ({_METERS_ABOVE} UNION SELECT 'alone ' || :name) AS charged WHERE true
                ON CONFLICT (id) DO UPDATE SET {", ".join((*sums, *counts))}, changed_at = :now,
                    runs_that_spent = meters.runs_that_spent + excluded.runs_that_spent""",
            _bindings_for_meters(session, run.queue) | asdict(used) | {"now": self._db.stamp},
        )

    def set_budget(self, id: str, budget: Budget | None) -> None:
        """Set or clear a meter's budget. A different budget begins a new occurrence."""
        old = self.get(id)
        occurrence = old.occurrence if budget == old.budget else self._new_id()
        self._db.change(
            """INSERT INTO meters (id, budget_usd, budget_tokens, changed_at, occurrence)
               VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (id) DO UPDATE
               SET budget_usd = ?2, budget_tokens = ?3, changed_at = ?4, occurrence = ?5""",
            (id, *astuple(budget or Budget()), self._db.stamp, occurrence),
        )

    def begin_occurrence(self, id: str) -> None:
        """Give a spent meter a new `occurrence`, unless it is being reported already.

        Call this before the change that makes the meter matter again.
        """
        is_unreported = f"SELECT 1 FROM meters WHERE id = ? AND is_spent AND NOT {_IS_REPORTED}"
        if self._db.value(is_unreported, (id,)):
            self._db.change("UPDATE meters SET occurrence = ? WHERE id = ?", (self._new_id(), id))

    def get(self, id: str) -> Meter:
        return self.get_all([id])[id]

    def get_all(self, ids: Collection[str]) -> dict[str, Meter]:
        found = self._where(f"id IN {each_of('?')}", as_list(ids))
        return {id: Meter(id, NO_SPENDING) for id in ids} | {meter.id: meter for meter in found}

    def any_has_a_budget(self) -> bool:
        return bool(self._db.value(f"SELECT {SOME_BUDGET_IS_SET}"))

    def spent(self) -> list[Meter]:
        """Return the spent meters that belong to a live session, or have stopped something."""
        return self._where(f"is_spent AND {_IS_REPORTED} ORDER BY id")

    def spent_above(self, session: Session) -> BudgetStop | None:
        """Return the stop of a spent meter that this session's runs are charged to, if any."""
        sql = f"""SELECT iif({_SOME_BUDGET_IS_SPENT}, (
            SELECT id FROM ({_METERS_ABOVE}) AS charged
            CROSS JOIN meters ON id = meter AND is_spent ORDER BY meter LIMIT 1), NULL)"""
        id = self._db.value(sql, _bindings_for_meters(session))
        return BudgetStop(id) if id else None

    def with_budgets_above(self, session: Session, other_queue: str = "") -> list[Meter]:
        """Return the meters with budgets that this session's runs are charged to."""
        sql = f"""SELECT {_METER_COLUMNS} FROM ({_METERS_ABOVE}) AS charged
            CROSS JOIN meters ON id = meter AND {HAS_A_BUDGET} ORDER BY meter"""
        rows = self._db.rows(sql, _bindings_for_meters(session, other_queue))
        return list(map(_meter_from, rows))

    def live_spenders(self, id: str) -> list[LiveSpender]:
        """Return the live runs that will be charged to this meter. A terminal reports no use."""
        scope, name = scope_and_name(id)
        runs = "runs CROSS JOIN sessions ON sessions.id = session_id AND mode != 'interactive'"
        if scope == "queue":
            sql = f"""SELECT session_id, parent_id, started_at FROM {runs} WHERE runs.queue = ?1
                OR EXISTS (SELECT 1 FROM json_each(works_for) AS served WHERE value = ?1)"""
        else:
            sql = f"""WITH RECURSIVE above (session_id, own_parent_id, started_at, name, parent_id)
                AS (SELECT session_id, parent_id, started_at, name, parent_id FROM {runs}
                    UNION SELECT session_id, own_parent_id, started_at, sessions.name,
                        sessions.parent_id
                    FROM above CROSS JOIN sessions ON sessions.id = above.parent_id)
                SELECT session_id, own_parent_id, started_at FROM above WHERE name = ?1"""
        return [LiveSpender(*row) for row in self._db.rows(sql, (name,))]

    def sessions_waiting_on(self, session_id: str) -> set[str]:
        """Return the ids of those who have an open request to a session, or to any such asker."""
        sql = """WITH RECURSIVE askers (id) AS (SELECT ?1 UNION SELECT asker_id FROM askers
                CROSS JOIN requests ON target_id = askers.id AND status = 'pending')
            SELECT id FROM askers WHERE id != ?1"""
        return set(self._db.values(sql, (session_id,)))

    def notify_uncounted(self, id: str) -> None:
        """Add the sessions whose agents this meter cannot count to the change set."""
        sql = f"SELECT id FROM sessions WHERE over_budget = ? AND {_IS_UNCOUNTED}"
        self._db.changes.sessions.update(self._db.values(sql, (id,)))

    def unable_to_count(self) -> list[BudgetStop]:
        """Return the stops of the live sessions and the queues that a budget cannot count."""
        sql = f"""SELECT over_budget, unreported FROM sessions INDEXED BY sessions_over_budget
                WHERE {_IS_UNCOUNTED} AND state != 'ended'
            UNION SELECT over_budget, unreported FROM queues INDEXED BY queues_over_budget
                WHERE {_IS_UNCOUNTED} ORDER BY 1, 2"""
        return [BudgetStop(*row) for row in self._db.rows(sql)]

    def sessions_stopped_by(self, id: str, limit: int) -> list[str]:
        """Return the ids of sessions that were stopped because this meter was spent."""
        sql = f"SELECT id FROM sessions WHERE over_budget = ? AND {_IS_OVER_BUDGET} LIMIT ?"
        return self._db.values(sql, (id, limit))

    def remove(self, ids: Collection[str]) -> None:
        self._db.change(f"DELETE FROM meters WHERE id IN {each_of('?')}", (as_list(ids),))

    def remove_queue(self, name: str) -> None:
        """Remove a queue's meter, so that no run is charged to a later queue of that name."""
        self.remove([meter_id("queue", name)])
        of_queues = "works_for != '[]'"
        for text in self._db.values(f"SELECT DISTINCT works_for FROM sessions WHERE {of_queues}"):
            if name in (names := orjson.loads(text)):
                sql = f"UPDATE sessions SET works_for = ? WHERE works_for = ? AND {of_queues}"
                self._db.change(
                    sql, (as_json(["" if each == name else each for each in names]), text)
                )
        self._db.change("UPDATE runs SET queue = '' WHERE queue = ?", (name,))

    def _new_id(self) -> str:
        return f"{self._db.take_serials(1):x}"

    def _where(self, condition: str, *bindings: str) -> list[Meter]:
        sql = f"SELECT {_METER_COLUMNS} FROM meters WHERE {condition}"
        return list(map(_meter_from, self._db.rows(sql, bindings)))


def _bindings_for_meters(session: Session, other_queue: str = "") -> dict[str, object]:
    queues = [name for name in (*session.works_for, other_queue) if name]
    return {"name": session.name, "parent_id": session.parent_id, "queues": as_json(queues)}


def _meter_from(row: Row) -> Meter:
    id, usd, tokens, is_spent, changed_at, occurrence, runs_that_spent, *totals = row
    budget = None if usd is None and tokens is None else Budget(usd, tokens)
    spending = Spending(*totals)
    return Meter(id, spending, budget, bool(is_spent), changed_at, occurrence, runs_that_spent)
