"""Everything that people and agents have stored, as plain records, one in memory at a time."""

import re
from collections.abc import Iterator
from typing import Any

import orjson
from attrs import asdict

from .addresses import readable
from .database import timestamp
from .messages import SELECT_MESSAGES, WITH_STREAMS, message_from
from .opening import inspecting
from .records import seen_from

Record = dict[str, Any]

_SESSION_NAMES = ("asker_name", "sender_name", "target_name", "holder")
_WITH_NAMES = ("name", "room", "stream", "queue", "cause", *_SESSION_NAMES)
_LEFT_OUT_WHEN_EMPTY = ("no_reply", "system", "request_id", "kind", "meta", "failed")
_IN_JSON = ("command", "meta", "after")
_TIMES = ("started_at", "ended_at")

# For each type of record its fields, and what they come from. A formula gets a name with AS.
_QUERIES = {
    "project": ("name, root, created_at", "projects ORDER BY name"),
    "session": (
        "id, name, title, parent_id, mode, state, reason, runs, agent, command, cwd, created_at",
        "sessions ORDER BY rowid",
    ),
    "room": (
        "name, topic, created_at, revision, coalesce(text, '') AS context",
        "rooms LEFT JOIN contexts ON room = name ORDER BY folded_name",
    ),
    "member": ("room, session_id, notify", "members ORDER BY room, session_id"),
    "request": (
        """id, status, asker_id, asker_name, target_id, target_name, message_id, answer_id,
        created_at""",
        "requests ORDER BY id",
    ),
    "queue": (
        "name, owner_id, created_at, workers, attempts, run_timeout, template",
        "queues ORDER BY name",
    ),
    "task": (
        """id, queue, state, asker_id, asker_name, created_at, holder, attempts, cause, body,
        answer, meta, after, commit_id AS "commit", number""",
        """(SELECT id, queue, state, asker_id, asker_name, created_at, holder_name AS holder,
            attempts, cause, body, answer, meta, '[' || coalesce((
                SELECT string_agg('"' || after_id || '"', ',' ORDER BY after_id)
                FROM dependencies WHERE task_id = tasks.id), '') || ']' AS after, commit_id, number
        FROM tasks
        UNION ALL SELECT printf('req_%016x', serial + key), queue, 'waiting', asker_id, asker_name,
            created_at, '', 0, '', value, '', meta, after, '', number + key
        FROM task_lists, json_each(bodies)) AS listed ORDER BY id""",
    ),
    "scheduled": (
        """id, sender_id, sender_name, target_id, target_name, created_at, due_at, thread_id, meta,
        body""",
        "scheduled ORDER BY id",
    ),
    "approval": (
        """request_id, tool, input, cwd,
        iif(verdict = 'pending' AND status != 'pending', 'withdrawn', verdict) AS verdict,
        reason""",
        "approvals JOIN requests ON id = request_id ORDER BY id",
    ),
    "jailed": (
        "id, target_id, target_name, source, author, created_at, released_at, thread_id, body",
        "jail ORDER BY id",
    ),
    "run": (
        """session_id, session_name, queue, number, started_at, ended_at, input_tokens,
        output_tokens, cached_tokens, cost_usd""",
        "run_usage ORDER BY rowid",
    ),
    "budget": (
        'id AS "of", amount, unit, spent',
        """(SELECT id, budget_usd AS amount, 'usd' AS unit, cost_usd AS spent FROM meters
            UNION ALL SELECT id, budget_tokens, 'tok', tokens FROM meters) AS budgets
            WHERE amount IS NOT NULL ORDER BY id, unit DESC""",
    ),
    "read": (
        """subscriber AS reader, name AS stream, start AS "from", first - 1 AS through""",
        f"""(SELECT *, coalesce(lag(last + 1) OVER (
            PARTITION BY subscriber, stream_id ORDER BY last), 1) AS start FROM unread) AS ranges
        {WITH_STREAMS} WHERE start < first ORDER BY subscriber, stream_id, last""",
    ),
}


def export_records(location: str) -> Iterator[Record]:
    """Yield all records as of one commit. Messages come last, in the order written."""
    with inspecting(location) as database:
        database.begin_reading()
        for type, (fields, source) in _QUERIES.items():
            names = re.findall(r'(\w+)"?(?:,|$)', re.sub(r"\(.*?\)", "", fields))
            for row in database.scan(f"SELECT {fields} FROM {source}"):
                yield {"type": type} | _to_exported(dict(zip(names, row, strict=True)))
        for row in database.scan(f"{SELECT_MESSAGES} ORDER BY serial"):
            yield {"type": "message"} | asdict(
                seen_from("", message_from(row)),
                filter=lambda field, value: bool(value) or field.name not in _LEFT_OUT_WHEN_EMPTY,
            )


def _to_exported(stored: Record) -> Record:
    """Convert stored names, JSON and times to their exported form."""
    record = (
        stored
        | {key: readable(stored[key]) for key in _WITH_NAMES if key in stored}
        | {key: orjson.loads(stored[key]) for key in _IN_JSON if key in stored}
        | {key: timestamp(stored[key]) for key in _TIMES if key in stored}
    )
    if "template" in record:
        worker: Record = orjson.loads(record.pop("template")) or {}
        record |= {key: worker.get(key) for key in ("agent", "command", "cwd")}
    if record.get("unit") == "tok" and record["spent"] is not None:
        record["spent"] = int(record["spent"])  # PostgreSQL gives a column one type
    return record
