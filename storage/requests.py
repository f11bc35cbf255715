"""Requests, and the blockers that stand in the way of their answers."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from .database import NO_LIMIT, Database, as_json, each_of
from .errors import MootError
from .read_positions import is_unread
from .record_table import Table
from .records import Request, RequestStatus, StoredBlocker
from .timers import REPLACE_ON_CONFLICT

_PENDING = "status = 'pending'"
_UNOBSTRUCTED = f"""NOT EXISTS (
    SELECT 1 FROM blockers WHERE request_id = requests.id AND reason IN {each_of(":reasons")})"""
_QUESTION_IS_READ = f"""NOT EXISTS (
    SELECT 1 FROM messages WHERE serial = serial_of(message_id) AND {is_unread("target_id")})"""

# A session waits on the requests that it is blocked on. One that asked and then ended its run
# waits no less, and on all that it asked.
_BLOCKED = "SELECT value ->> 0, value ->> 1 FROM json_each(:blocked)"
_WAITS_OF_THE_REACHED = f"""reached CROSS JOIN requests ON requests.id IN (
    SELECT awaited_id FROM blocked
    WHERE waiter = party AND (SELECT {_PENDING} FROM requests AS awaited WHERE id = awaited_id)
    UNION ALL SELECT asked.id FROM sessions CROSS JOIN requests AS asked
    ON asked.asker_id = sessions.id AND asked.{_PENDING}
    WHERE sessions.id = party AND state = 'awaiting' AND runs > 0
        AND party NOT IN (SELECT waiter FROM blocked))"""
_WAITS_AROUND = f"""id IN (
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


class Requests:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._requests = Table(database, "requests", Request)
        self._blockers = Table(database, "blockers", StoredBlocker)

    def new_id(self) -> str:
        """Later requests have greater ids."""
        return f"req_{self._db.take_serials(1):016x}"

    def add(self, request: Request) -> None:
        self._requests.insert(request)
        self._db.changes.sessions.add(request.asker_id)

    def get(self, id: str) -> Request | None:
        return self.get_all([id]).get(id)

    def get_all(self, ids: Collection[str]) -> dict[str, Request]:
        found = self._requests.where(f"id IN {each_of('?')}", (as_json(list(ids)),)) if ids else ()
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
        return self._requests.where(
            f"target_id = ? AND {_PENDING} ORDER BY id LIMIT ?", (target_id, limit)
        )

    def has_asked(self, asker_id: str, target_id: str) -> bool:
        condition = f"+asker_id = ? AND target_id = ? AND {_PENDING}"
        return self._requests.first(condition, (asker_id, target_id)) is not None

    def delegated_to(self, target_id: str) -> Request | None:
        return self._requests.first(
            f"target_id = ? AND {_PENDING} AND delegated ORDER BY id", (target_id,)
        )

    def names_asked_by(self, asker_ids: Collection[str]) -> dict[str, list[str]]:
        """For each asker, the targets of its pending requests."""
        names: defaultdict[str, list[str]] = defaultdict(list)
        for asker_id, name in self._db.rows(
            f"""SELECT asker_id, target_name FROM requests
                WHERE asker_id IN {each_of("?")} AND {_PENDING} ORDER BY asker_id, id""",
            (as_json(list(asker_ids)),),
        ):
            names[asker_id].append(name)
        return names

    def read_but_open(self, target_id: str, limit: int) -> tuple[list[Request], int]:
        """The oldest pending requests that their target has read, and how many there are.

        Only the oldest few are checked. All the others are counted, whether read or not.
        """
        pending = f"FROM requests WHERE target_id = ?1 AND {_PENDING}"
        rows = self._db.rows(
            f"""SELECT {self._requests.columns},
                    count(*) OVER () + max(0, (SELECT count(*) {pending}) - ?3)
                FROM (SELECT * {pending} ORDER BY id LIMIT ?3) AS requests
                WHERE {_QUESTION_IS_READ} ORDER BY id LIMIT ?2""",
            (target_id, limit, _CHECKED_FOR_A_PAGE),
        )
        return list(map(self._requests.load, rows)), rows[0][-1] if rows else 0

    def unobstructed_for(
        self,
        target_id: str,
        reasons: Collection[str],
        limit: int,
        *,
        after: str = "",
        only_read: bool = False,
    ) -> list[Request]:
        """The oldest pending requests to a session that have none of these blockers."""
        return self._requests.where(
            f"""target_id = :target AND {_PENDING} AND id > :after AND {_UNOBSTRUCTED}
                AND {_QUESTION_IS_READ if only_read else "true"} ORDER BY id LIMIT :limit""",
            {
                "target": target_id,
                "reasons": as_json(list(reasons)),
                "after": after,
                "limit": limit,
            },
        )

    def has_unobstructed_from(self, asker_id: str, reasons: Collection[str]) -> bool:
        found = self._requests.first(
            f"asker_id = :asker AND target_id != :asker AND {_PENDING} AND {_UNOBSTRUCTED}",
            {"asker": asker_id, "reasons": as_json(list(reasons))},
        )
        return found is not None

    def waits_around(self, session_id: str, blocked: Mapping[str, Sequence[str]]) -> list[Request]:
        """If the session's waits lead back to it, every wait that they lead through. Else none.

        `blocked` has the requests that each session is blocked on right now.
        """
        pairs = [(waiter, id) for waiter, ids in blocked.items() for id in ids or [""]]
        return self._requests.where(_WAITS_AROUND, {"start": session_id, "blocked": as_json(pairs)})

    def close(
        self, request: Request, status: RequestStatus, answer_id: str = "", *, failed: bool = False
    ) -> None:
        has_dependants: int | None = self._db.value(
            f"""UPDATE requests SET status = ?, answer_id = ?, is_failed = ?
                WHERE id = ? AND {_PENDING}
                RETURNING EXISTS (SELECT 1 FROM dependencies WHERE after_id = ?4 AND NOT is_met)""",
            (status, answer_id, failed, request.id),
        )
        if has_dependants is None:
            raise already_closed(request)
        self._drop_blockers_of([request.id])
        if has_dependants:
            self.alert_dependants([request.id])
        self._db.changes.sessions.update((request.asker_id, request.target_id))

    def cancel_all(self, pending: Sequence[Request], notice_ids: Sequence[str]) -> None:
        """Each has its notice in place of an answer."""
        if not (ids := [request.id for request in pending]):
            return
        self._db.change_many(
            "UPDATE requests SET status = 'cancelled', answer_id = ? WHERE id = ?",
            list(zip(notice_ids, ids, strict=True)),
        )
        self._drop_blockers_of(ids)
        self.alert_dependants(ids)
        self._db.changes.sessions.update(id for r in pending for id in (r.asker_id, r.target_id))

    def cancel_all_from(self, asker_id: str) -> None:
        rows = self._db.rows(
            f"""UPDATE requests SET status = 'cancelled' WHERE asker_id = ? AND {_PENDING}
                RETURNING id, target_id""",
            (asker_id,),
        )
        self._drop_blockers_of([id for id, _ in rows])
        self.alert_dependants([id for id, _ in rows])
        self._db.changes.sessions.update(target_id for _, target_id in rows)

    def alert_dependants(self, ids: Sequence[str]) -> None:
        """Sets a timer, due at once, for each of these requests that a task comes after."""
        if self._db.change(
            f"""INSERT INTO timers SELECT 'dependants', value, ?, '' FROM json_each(?)
                WHERE EXISTS (SELECT 1 FROM dependencies WHERE after_id = value AND NOT is_met)
                {REPLACE_ON_CONFLICT}""",
            (self._db.now, as_json(sorted(set(ids)))),
        ):
            self._db.changes.timers = True

    def count_reminders(self, requests: Sequence[Request]) -> None:
        self._db.change(
            f"UPDATE requests SET reminders = reminders + 1 WHERE id IN {each_of('?')}",
            (as_json([request.id for request in requests]),),
        )

    def blockers(self, request_ids: Collection[str]) -> dict[str, list[StoredBlocker]]:
        """By request, the latest first."""
        found: dict[str, list[StoredBlocker]] = {id: [] for id in request_ids}
        for blocker in self._blockers.where(
            f"request_id IN {each_of('?')} ORDER BY message_id DESC, reason, cause",
            (as_json(list(found)),),
        ):
            found[blocker.request_id].append(blocker)
        return found

    def caused_by(self, cause: str, told_after: str = "") -> StoredBlocker | None:
        """Returns any blocker with this cause, whose notice is newer than the id `told_after`."""
        return self._blockers.first(
            "cause = ? AND cause != '' AND message_id > ?", (cause, told_after)
        )

    def add_blockers(self, blockers: Sequence[StoredBlocker]) -> None:
        self._blockers.insert_all(blockers)

    def clear_blockers(self, target_id: str, reasons: Collection[str]) -> None:
        self._db.change(
            f"DELETE FROM blockers WHERE target_id = ? AND reason IN {each_of('?')}",
            (target_id, as_json(list(reasons))),
        )

    def clear_blockers_caused_by(self, cause: str) -> None:
        self._db.change("DELETE FROM blockers WHERE cause = ? AND cause != ''", (cause,))

    def _drop_blockers_of(self, closed_ids: Sequence[str]) -> None:
        self._db.change(
            f"""DELETE FROM blockers WHERE request_id IN {each_of("?1")}
                OR (cause IN {each_of("?1")} AND cause != '')""",
            (as_json(closed_ids),),
        )
