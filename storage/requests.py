"""Requests, and the blockers that keep them from being answered."""

from collections.abc import Collection, Mapping, Sequence

from .database import NO_LIMIT, as_json, as_list, each_of
from .errors import MootError
from .read_positions import is_unread
from .record_table import Queries, table_of
from .records import Request, RequestStatus, StoredBlocker
from .timers import REPLACE_ON_CONFLICT

_PENDING = "status = 'pending'"
_UNBLOCKED = f"""NOT EXISTS (
    SELECT 1 FROM blockers WHERE request_id = requests.id AND reason IN {each_of(":reasons")})"""
_QUESTION_IS_READ = f"""NOT EXISTS (
    SELECT 1 FROM messages WHERE serial = serial_of(message_id) AND {is_unread("target_id")})"""

# A session waits on the requests that it is blocked on. A session that asked and then ended its
# run waits on all of its pending requests.
_BLOCKED = "SELECT value ->> 0, value ->> 1 FROM json_each(:blocked)"
_WAITS_OF_THE_REACHED = f"""reached CROSS JOIN requests ON requests.id IN (
    SELECT awaited_id FROM blocked
    WHERE waiter = party AND (SELECT {_PENDING} FROM requests AS awaited WHERE id = awaited_id)
    UNION ALL SELECT asked.id FROM sessions CROSS JOIN requests AS asked
    ON asked.asker_id = sessions.id AND asked.{_PENDING}
    WHERE sessions.id = party AND state = 'awaiting' AND runs > 0
        AND party NOT IN (SELECT waiter FROM blocked))"""
_WAIT_CYCLE = f"""id IN (
    WITH RECURSIVE blocked (waiter, awaited_id) AS MATERIALIZED ({_BLOCKED}),
    reached (party) AS (
        SELECT :start UNION SELECT target_id FROM {_WAITS_OF_THE_REACHED}),
    waits AS MATERIALIZED (SELECT requests.id, target_id FROM {_WAITS_OF_THE_REACHED})
    SELECT id FROM waits WHERE EXISTS (SELECT 1 FROM waits WHERE target_id = :start)) ORDER BY id"""

_CHECKED_FOR_A_PAGE = 50

# A task that nobody holds has no row in `requests`, but is a request all the same.
_TASKS_AS_REQUESTS = f"""
SELECT id, asker_id, asker_name, '', queue, '', created_at, false,
    CASE state WHEN 'done' THEN 'answered' WHEN 'cancelled' THEN state ELSE 'pending' END,
    answer_id, queue
FROM tasks WHERE id IN {each_of("?")}"""


def already_closed(request: Request) -> MootError:
    return MootError("request-closed", f"Request {request.id} is already {request.status}.")


class Requests(Queries):
    """The queries on requests and their blockers."""

    _requests = table_of("requests", Request)
    _blockers = table_of("blockers", StoredBlocker)

    def new_id(self) -> str:
        """Return the id for a new request. Later requests have greater ids."""
        return f"req_{self._db.take_serials(1):016x}"

    def add(self, request: Request) -> None:
        self._requests.insert(request)
        self._db.changes.sessions.add(request.asker_id)

    def get(self, id: str) -> Request | None:
        return self.get_all([id]).get(id)

    def get_all(self, ids: Collection[str]) -> dict[str, Request]:
        """Return the known requests by id, including tasks that have no row in `requests`."""
        found = self._requests.where_in("id", ids) if ids else ()
        requests = {request.id: request for request in found}
        if others := [id for id in ids if id and id not in requests]:
            rows = self._db.rows(_TASKS_AS_REQUESTS, (as_json(others),))
            requests |= {row[0]: Request(*row[:-1], queue=row[-1]) for row in rows}
        return requests

    def pending(self) -> list[Request]:
        # Sorted here, since only the order of the askers has an index that skips closed requests.
        return sorted(self._requests.where(f"{_PENDING} ORDER BY asker_id"), key=lambda r: r.id)

    def pending_from(self, asker_id: str) -> list[Request]:
        return self._requests.where(f"asker_id = ? AND {_PENDING} ORDER BY id", (asker_id,))

    def pending_for(self, target_id: str, limit: int = NO_LIMIT) -> list[Request]:
        condition = f"target_id = ? AND {_PENDING} ORDER BY id LIMIT ?"
        return self._requests.where(condition, (target_id, limit))

    def has_asked(self, asker_id: str, target_id: str) -> bool:
        condition = f"+asker_id = ? AND target_id = ? AND {_PENDING}"
        return self._requests.first(condition, (asker_id, target_id)) is not None

    def delegated_to(self, target_id: str) -> Request | None:
        """Return the oldest pending request that was delegated to a session, or None."""
        condition = f"target_id = ? AND {_PENDING} AND delegated ORDER BY id"
        return self._requests.first(condition, (target_id,))

    def names_asked_by(self, asker_ids: Collection[str]) -> dict[str, list[str]]:
        """Return, for each asker, the names of the targets of its pending requests."""
        sql = f"""SELECT asker_id, target_name FROM requests
            WHERE asker_id IN {each_of("?")} AND {_PENDING} ORDER BY asker_id, id"""
        return self._db.grouped(sql, (as_list(asker_ids),))

    def read_but_open(self, target_id: str, limit: int) -> tuple[list[Request], int]:
        """Return the oldest pending requests that their target has read, and how many there are.

        Only the oldest few are checked. All the others are counted, whether read or not.
        """
        pending = f"FROM requests WHERE target_id = ?1 AND {_PENDING}"
        sql = f"""SELECT {self._requests.columns},
                count(*) OVER () + max(0, (SELECT count(*) {pending}) - ?3)
            FROM (SELECT * {pending} ORDER BY id LIMIT ?3) AS requests
            WHERE {_QUESTION_IS_READ} ORDER BY id LIMIT ?2"""
        rows = self._db.rows(sql, (target_id, limit, _CHECKED_FOR_A_PAGE))
        return list(map(self._requests.load, rows)), rows[0][-1] if rows else 0

    def unblocked_for(
        self,
        target_id: str,
        reasons: Collection[str],
        limit: int,
        *,
        after: str = "",
        only_read: bool = False,
    ) -> list[Request]:
        """Return the oldest pending requests to a session with no blocker of these reasons."""
        return self._requests.where(
            f"""target_id = :target AND {_PENDING} AND id > :after AND {_UNBLOCKED}
                AND {_QUESTION_IS_READ if only_read else "true"} ORDER BY id LIMIT :limit""",
            {"target": target_id, "reasons": as_list(reasons), "after": after, "limit": limit},
        )

    def has_unblocked_from(self, asker_id: str, reasons: Collection[str]) -> bool:
        """Return whether a session has a pending request to another without such a blocker."""
        condition = f"asker_id = :asker AND target_id != :asker AND {_PENDING} AND {_UNBLOCKED}"
        bindings = {"asker": asker_id, "reasons": as_list(reasons)}
        return self._requests.first(condition, bindings) is not None

    def find_wait_cycle(
        self, session_id: str, blocked: Mapping[str, Sequence[str]]
    ) -> list[Request]:
        """Return all the requests that a session's waits lead through, if they lead back to it.

        `blocked` has the requests that each session is blocked on right now.
        """
        pairs = [(waiter, id) for waiter, ids in blocked.items() for id in ids or [""]]
        return self._requests.where(_WAIT_CYCLE, {"start": session_id, "blocked": as_json(pairs)})

    def close(
        self, request: Request, status: RequestStatus, answer_id: str = "", *, failed: bool = False
    ) -> None:
        """Close a pending request, and alert its dependants. Raise if it is already closed."""
        sql = f"""UPDATE requests SET status = ?, answer_id = ?, is_failed = ?
            WHERE id = ? AND {_PENDING}
            RETURNING EXISTS (SELECT 1 FROM dependencies WHERE after_id = ?4 AND NOT is_met)"""
        has_dependants: int | None = self._db.value(sql, (status, answer_id, failed, request.id))
        if has_dependants is None:
            raise already_closed(request)
        self._drop_blockers_of([request.id])
        if has_dependants:
            self.alert_dependants([request.id])
        self._db.changes.sessions.update((request.asker_id, request.target_id))

    def cancel_all(self, pending: Sequence[Request], notice_ids: Sequence[str]) -> None:
        """Cancel pending requests, each with its notice in place of an answer."""
        if not (ids := [request.id for request in pending]):
            return
        sql = "UPDATE requests SET status = 'cancelled', answer_id = ? WHERE id = ?"
        self._db.change_many(sql, list(zip(notice_ids, ids, strict=True)))
        self._drop_blockers_of(ids)
        self.alert_dependants(ids)
        self._db.changes.sessions.update(id for r in pending for id in (r.asker_id, r.target_id))

    def cancel_all_from(self, asker_id: str) -> None:
        """Cancel an asker's pending requests, drop their blockers, and alert their dependants."""
        sql = f"""UPDATE requests SET status = 'cancelled' WHERE asker_id = ? AND {_PENDING}
            RETURNING id, target_id"""
        rows = self._db.rows(sql, (asker_id,))
        self._drop_blockers_of([id for id, _ in rows])
        self.alert_dependants([id for id, _ in rows])
        self._db.changes.sessions.update(target_id for _, target_id in rows)

    def alert_dependants(self, ids: Sequence[str]) -> None:
        """Set a timer, due at once, for each of these requests that a task depends on."""
        sql = f"""INSERT INTO timers SELECT 'dependants', value, ?, '' FROM json_each(?)
            WHERE EXISTS (SELECT 1 FROM dependencies WHERE after_id = value AND NOT is_met)
            {REPLACE_ON_CONFLICT}"""
        if self._db.change(sql, (self._db.now, as_json(sorted(set(ids))))):
            self._db.changes.timers = True

    def increment_reminders(self, requests: Sequence[Request]) -> None:
        """Add one to each request's count of reminders."""
        sql = f"UPDATE requests SET reminders = reminders + 1 WHERE id IN {each_of('?')}"
        self._db.change(sql, (as_json([request.id for request in requests]),))

    def blockers(self, request_ids: Collection[str]) -> dict[str, list[StoredBlocker]]:
        """Return each request's blockers, the latest first."""
        found: dict[str, list[StoredBlocker]] = {id: [] for id in request_ids}
        latest_first = "ORDER BY message_id DESC, reason, cause"
        for blocker in self._blockers.where_in("request_id", found, latest_first):
            found[blocker.request_id].append(blocker)
        return found

    def blocker_caused_by(self, cause: str, told_after: str = "") -> StoredBlocker | None:
        """Return any blocker with this cause, whose notice is newer than the id `told_after`."""
        condition = "cause = ? AND cause != '' AND message_id > ?"
        return self._blockers.first(condition, (cause, told_after))

    def add_blockers(self, blockers: Sequence[StoredBlocker]) -> None:
        self._blockers.insert_all(blockers)

    def clear_blockers(self, target_id: str, reasons: Collection[str]) -> None:
        sql = f"DELETE FROM blockers WHERE target_id = ? AND reason IN {each_of('?')}"
        self._db.change(sql, (target_id, as_list(reasons)))

    def clear_blockers_caused_by(self, cause: str) -> None:
        self._db.change("DELETE FROM blockers WHERE cause = ? AND cause != ''", (cause,))

    def _drop_blockers_of(self, closed_ids: Sequence[str]) -> None:
        sql = f"""DELETE FROM blockers WHERE request_id IN {each_of("?1")}
            OR (cause IN {each_of("?1")} AND cause != '')"""
        self._db.change(sql, (as_json(closed_ids),))
