-- Format 2. It has been released, so this file must not change.

INSERT INTO counters VALUES ('drift_ms', 0), ('indexed_bytes', 0);

CREATE TABLE timers (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    due REAL NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (kind, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX timers_by_due ON timers (due);
INSERT INTO timers SELECT 'back-off', id, retry_at, '' FROM sessions WHERE retry_at;
INSERT INTO timers SELECT 'grace', id, 0, changed_at FROM sessions WHERE state = 'needs-input';
INSERT INTO timers SELECT 'deleted', target_id, 0, max(id) FROM requests
    WHERE status = 'pending' AND target_id != 'operator'
      AND target_id NOT IN (SELECT id FROM sessions)
    GROUP BY target_id;
INSERT INTO timers SELECT 'stall', id, 0, 0 FROM sessions WHERE state = 'working';

-- The ranges of seqs that a subscriber has not read. The last range has no end to speak of.
CREATE TABLE unread (
    subscriber TEXT NOT NULL,
    stream_id INTEGER NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    PRIMARY KEY (subscriber, stream_id, last)
) STRICT, WITHOUT ROWID;
INSERT INTO unread SELECT * FROM (
    SELECT subscriber, stream_id, seq + 1 AS first,
        lead(seq - 1, 1, 1 << 62) OVER (PARTITION BY subscriber, stream_id ORDER BY seq) AS last
    FROM (SELECT * FROM watermarks UNION SELECT * FROM acks))
    WHERE first <= last;
DROP TABLE watermarks;
DROP TABLE acks;

-- Who wrote each post of a room, so that a reader's own posts are not counted as unread.
CREATE TABLE authors (
    stream_id INTEGER NOT NULL,
    session_id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (stream_id, session_id, seq)
) STRICT, WITHOUT ROWID;
INSERT INTO authors SELECT stream_id, sender, seq
    FROM streams CROSS JOIN messages ON stream_id = streams.id WHERE name GLOB 'room:*';

-- A long body is indexed in pieces. Each has the negative of its id as its rowid in `words`.
CREATE TABLE pieces (id INTEGER PRIMARY KEY AUTOINCREMENT, serial INTEGER NOT NULL) STRICT;
CREATE INDEX pieces_by_serial ON pieces (serial);

-- More about messages, requests and notices.
ALTER TABLE messages ADD COLUMN meta TEXT NOT NULL DEFAULT '{}';
ALTER TABLE requests ADD COLUMN queue TEXT NOT NULL DEFAULT '';
ALTER TABLE requests ADD COLUMN thread_id TEXT NOT NULL DEFAULT '';
CREATE INDEX requests_delegated ON requests (target_id, id) WHERE status = 'pending' AND delegated;
ALTER TABLE obstacles ADD COLUMN target_id TEXT NOT NULL DEFAULT '';
UPDATE obstacles SET target_id = requests.target_id FROM requests WHERE id = request_id;
CREATE INDEX obstacles_by_target ON obstacles (target_id, reason);
CREATE INDEX obstacles_by_reason ON obstacles (reason);
ALTER TABLE jail ADD COLUMN thread_id TEXT NOT NULL DEFAULT '';
ALTER TABLE jail ADD COLUMN quiet INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jail ADD COLUMN revive INTEGER NOT NULL DEFAULT 0;
CREATE INDEX jail_by_target ON jail (target_id, id);
CREATE INDEX jail_held ON jail (id) WHERE released_at = '';
CREATE INDEX jail_by_author ON jail (lower(author), id) WHERE released_at = '';

CREATE TABLE scheduled (
    id TEXT PRIMARY KEY,
    sender_id TEXT NOT NULL,
    sender_name TEXT NOT NULL,
    sender_pid INTEGER NOT NULL,
    target_id TEXT NOT NULL,
    target_name TEXT NOT NULL,
    created_at TEXT NOT NULL,
    due_at TEXT NOT NULL,
    thread_id TEXT NOT NULL,
    reply_to TEXT NOT NULL,
    no_reply INTEGER NOT NULL,
    quiet INTEGER NOT NULL,
    revive INTEGER NOT NULL,
    hops INTEGER NOT NULL,
    origin INTEGER NOT NULL,
    may_wake INTEGER NOT NULL,
    meta TEXT NOT NULL,
    body TEXT NOT NULL
) STRICT;
CREATE INDEX scheduled_by_sender ON scheduled (sender_id, id);

-- A project that was removed has no root. Its row stays, so that what it holds can be reached.
CREATE TABLE projects (
    name TEXT PRIMARY KEY,
    root TEXT NOT NULL,
    created_at TEXT NOT NULL
) STRICT;
ALTER TABLE sessions
    ADD COLUMN project TEXT AS (substr(name, 1, max(instr(name, char(31)) - 1, 0)));
CREATE INDEX sessions_by_project ON sessions (project);

-- How a session's runs start, fail and fall silent.
ALTER TABLE sessions RENAME COLUMN wake_failures TO provider_failures;
ALTER TABLE sessions ADD COLUMN failed_starts INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN troubles INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET failed_starts = provider_failures, provider_failures = 0
    WHERE provider_failures AND provider_error = '';
ALTER TABLE sessions ADD COLUMN environment TEXT NOT NULL DEFAULT '{}';
ALTER TABLE sessions ADD COLUMN run_timeout REAL NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN silent_since REAL NOT NULL DEFAULT 0;
CREATE INDEX sessions_owed_a_run ON sessions (parent_id) WHERE must_run;
CREATE INDEX sessions_alive ON sessions (id) WHERE state != 'ended';
CREATE INDEX sessions_by_state ON sessions (state, changed_at);
CREATE INDEX sessions_failing ON sessions (id)
    WHERE state != 'ended' AND ignored_hints + troubles + provider_failures > 0;
CREATE INDEX sessions_stalled ON sessions (id) WHERE silent_since > 0;

CREATE TABLE watches (
    session_id TEXT NOT NULL,
    watcher_id TEXT NOT NULL,
    PRIMARY KEY (session_id, watcher_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX watches_by_watcher ON watches (watcher_id);

-- What needs a person, and the alerts about it.
ALTER TABLE sessions ADD COLUMN needs_person INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN is_dismissed INTEGER NOT NULL DEFAULT 0;
CREATE INDEX sessions_crashed ON sessions (id) WHERE reason = 'exited' AND NOT is_dismissed;
CREATE TABLE dismissals (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
CREATE TABLE alerts (
    target TEXT NOT NULL,
    entry TEXT NOT NULL,
    sent_at REAL NOT NULL,
    PRIMARY KEY (target, entry)
) STRICT, WITHOUT ROWID;
CREATE TABLE alert_failures (
    target TEXT PRIMARY KEY,
    label TEXT NOT NULL,
    error TEXT NOT NULL,
    since TEXT NOT NULL
) STRICT;

CREATE TABLE approvals (
    request_id TEXT PRIMARY KEY,
    verdict TEXT NOT NULL,
    reason TEXT NOT NULL,
    tool TEXT NOT NULL,
    cwd TEXT NOT NULL,
    input TEXT NOT NULL
) STRICT;
CREATE TRIGGER approvals_go_with_their_requests AFTER DELETE ON requests
    BEGIN DELETE FROM approvals WHERE request_id = old.id; END;
ALTER TABLE sessions ADD COLUMN approvals TEXT NOT NULL DEFAULT '';

CREATE TABLE queues (
    name TEXT PRIMARY KEY,
    owner_id TEXT NOT NULL,
    created_at TEXT NOT NULL,
    changed_at REAL NOT NULL,
    workers INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    run_timeout REAL NOT NULL,
    is_paused INTEGER NOT NULL,
    is_deleted INTEGER NOT NULL,
    provider_error TEXT NOT NULL,
    provider_failures INTEGER NOT NULL,
    retry_at REAL NOT NULL,
    workers_started INTEGER NOT NULL,
    waiting INTEGER NOT NULL,
    held INTEGER NOT NULL,
    done INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    cancelled INTEGER NOT NULL,
    over_budget TEXT NOT NULL DEFAULT '',
    hosts TEXT NOT NULL DEFAULT '[]',
    template TEXT NOT NULL
) STRICT;
CREATE INDEX queues_over_budget ON queues (over_budget) WHERE over_budget != '';
CREATE INDEX queues_with_hosts ON queues (name) WHERE hosts != '[]';
CREATE TABLE takers (
    queue TEXT NOT NULL,
    session_id TEXT NOT NULL,
    role TEXT NOT NULL,
    task_id TEXT NOT NULL,
    stopped_at REAL NOT NULL,
    PRIMARY KEY (queue, session_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX takers_by_session ON takers (session_id);
ALTER TABLE sessions ADD COLUMN works_for TEXT NOT NULL DEFAULT '[]';
ALTER TABLE runs ADD COLUMN queue TEXT NOT NULL DEFAULT '';

-- The long texts come last, since SQLite has to read through them to reach a later column.
CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    queue TEXT NOT NULL,
    asker_id TEXT NOT NULL,
    asker_name TEXT NOT NULL,
    created_at TEXT NOT NULL,
    hops INTEGER NOT NULL,
    origin INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'waiting',
    is_delayed INTEGER NOT NULL,
    is_blocked INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    holder_id TEXT NOT NULL DEFAULT '',
    holder_name TEXT NOT NULL DEFAULT '',
    message_id TEXT NOT NULL DEFAULT '',
    started_at TEXT NOT NULL DEFAULT '',
    dropped_for TEXT NOT NULL DEFAULT '',
    tries TEXT NOT NULL DEFAULT '[]',
    cause TEXT NOT NULL DEFAULT '',
    settled_at TEXT NOT NULL DEFAULT '',
    answer_id TEXT NOT NULL DEFAULT '',
    is_dismissed INTEGER NOT NULL DEFAULT 0,
    meta TEXT NOT NULL,
    body TEXT NOT NULL,
    answer TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX tasks_in_order ON tasks (queue, id);
CREATE INDEX tasks_waiting ON tasks (queue, is_blocked, is_delayed, id) WHERE state = 'waiting';
CREATE INDEX tasks_held ON tasks (queue, holder_id) WHERE state = 'held';
CREATE INDEX tasks_dropped ON tasks (queue, id) WHERE dropped_for != '';
CREATE INDEX tasks_open ON tasks (asker_id, queue, id) WHERE settled_at = '';
CREATE INDEX tasks_failed ON tasks (id) WHERE state = 'failed' AND NOT is_dismissed;
CREATE INDEX tasks_settled ON tasks (settled_at, queue, state) WHERE settled_at != '';
CREATE TABLE task_lists (
    serial INTEGER PRIMARY KEY,
    queue TEXT NOT NULL,
    asker_id TEXT NOT NULL,
    asker_name TEXT NOT NULL,
    created_at TEXT NOT NULL,
    hops INTEGER NOT NULL,
    origin INTEGER NOT NULL,
    due REAL NOT NULL,
    after TEXT NOT NULL,
    meta TEXT NOT NULL,
    bodies TEXT NOT NULL
) STRICT;
CREATE INDEX task_lists_by_queue ON task_lists (queue, serial);
CREATE TABLE dependencies (
    task_id TEXT NOT NULL,
    after_id TEXT NOT NULL,
    is_met INTEGER NOT NULL,
    PRIMARY KEY (task_id, after_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX dependencies_unmet ON dependencies (after_id, task_id) WHERE NOT is_met;

-- What each run reported. NULL is unknown. The rows outlive their session.
CREATE TABLE run_usage (
    session_id TEXT NOT NULL,
    session_name TEXT NOT NULL,
    queue TEXT NOT NULL,
    number INTEGER NOT NULL,
    started_at REAL NOT NULL,
    ended_at REAL NOT NULL,
    input_tokens INTEGER,
    output_tokens INTEGER,
    cached_tokens INTEGER,
    cost_usd REAL,
    conversation TEXT NOT NULL,
    tally TEXT NOT NULL
) STRICT;
CREATE INDEX run_usage_by_time ON run_usage (ended_at);
CREATE INDEX run_usage_by_conversation ON run_usage (conversation) WHERE conversation != '';
CREATE TABLE meters (
    id TEXT PRIMARY KEY,
    runs INTEGER NOT NULL DEFAULT 0,
    runs_without_tokens INTEGER NOT NULL DEFAULT 0,
    runs_without_cost INTEGER NOT NULL DEFAULT 0,
    input_tokens INTEGER,
    output_tokens INTEGER,
    cached_tokens INTEGER,
    tokens INTEGER AS (input_tokens + output_tokens),
    cost_usd REAL,
    budget REAL,
    unit TEXT,
    is_spent INTEGER AS (
        budget <= coalesce(iif(unit = 'usd', round(cost_usd, 9), input_tokens + output_tokens), 0)),
    changed_at TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX meters_spent ON meters (id) WHERE is_spent;
ALTER TABLE sessions ADD COLUMN over_budget TEXT NOT NULL DEFAULT '';
CREATE INDEX sessions_over_budget ON sessions (over_budget) WHERE over_budget != '';

CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    project TEXT NOT NULL,
    created_at TEXT NOT NULL,
    expires_at REAL NOT NULL
) STRICT;
ALTER TABLE sessions ADD COLUMN token_generation INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN void_through INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN enrolled_by TEXT NOT NULL DEFAULT '';
CREATE INDEX sessions_enrolled ON sessions (enrolled_by, conversation) WHERE enrolled_by != '';

CREATE TABLE hosts (
    name TEXT PRIMARY KEY,
    machine TEXT NOT NULL UNIQUE,
    token_name TEXT NOT NULL,
    projects TEXT NOT NULL,
    hostname TEXT NOT NULL,
    version TEXT NOT NULL,
    agents TEXT NOT NULL,
    allows_commands INTEGER NOT NULL,
    is_away INTEGER NOT NULL,
    changed_at REAL NOT NULL
) STRICT;
ALTER TABLE sessions ADD COLUMN host TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN machine TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN lease REAL NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN lapsed_at REAL NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN unreachable TEXT NOT NULL DEFAULT '';
CREATE INDEX sessions_by_host ON sessions (host) WHERE host != '' AND state != 'ended';
CREATE INDEX sessions_by_machine ON sessions (machine, id) WHERE pid > 0;
CREATE INDEX sessions_unreachable ON sessions (id) WHERE unreachable != '';
ALTER TABLE runs ADD COLUMN machine TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN prompt TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN hints INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN interrupts INTEGER NOT NULL DEFAULT 0;
CREATE INDEX runs_by_machine ON runs (machine, id);
