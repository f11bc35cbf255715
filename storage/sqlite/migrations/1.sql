-- Format 1. It has been released, so this file must not change.

CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO counters VALUES ('serial', 0), ('indexed', 0);

CREATE TABLE streams (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    last_seq INTEGER NOT NULL,
    pruned_seq INTEGER NOT NULL DEFAULT 0,
    latest_serial INTEGER NOT NULL,
    latest_at TEXT NOT NULL,
    latest_sender TEXT NOT NULL
) STRICT;

CREATE TABLE messages (
    serial INTEGER PRIMARY KEY,
    stream_id INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    created_at TEXT NOT NULL,
    sender TEXT NOT NULL,
    sender_name TEXT NOT NULL,
    sender_pid INTEGER NOT NULL,
    thread_id TEXT NOT NULL,
    reply_to TEXT NOT NULL,
    no_reply INTEGER NOT NULL,
    kind TEXT NOT NULL,
    request_id TEXT NOT NULL,
    direct INTEGER NOT NULL,
    wakes INTEGER NOT NULL,
    hops INTEGER NOT NULL,
    origin INTEGER NOT NULL,
    body TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX messages_in_order ON messages (stream_id, seq);
CREATE INDEX messages_by_thread ON messages (stream_id, thread_id, seq) WHERE thread_id != '';
CREATE INDEX messages_that_wake ON messages (stream_id, seq) WHERE wakes;
CREATE INDEX messages_of_requests ON messages (stream_id, seq) WHERE request_id != '';
CREATE INDEX messages_received ON messages (stream_id, serial) WHERE direct;
CREATE INDEX messages_sent ON messages (sender, serial) WHERE direct;

CREATE VIRTUAL TABLE words USING fts5 (
    body, content = '', contentless_delete = 1, tokenize = 'unicode61 remove_diacritics 2'
);
-- The indexer merges in small steps. An automatic merge would stall some write for a long time.
INSERT INTO words (words, rank) VALUES ('automerge', 0);

CREATE TABLE watermarks (
    subscriber TEXT NOT NULL,
    stream_id INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (subscriber, stream_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE acks (
    subscriber TEXT NOT NULL,
    stream_id INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (subscriber, stream_id, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE keys (
    caller TEXT NOT NULL,
    key TEXT NOT NULL,
    used_at INTEGER NOT NULL,
    digest BLOB NOT NULL,
    result BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX keys_by_caller ON keys (caller, key);

CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    title TEXT NOT NULL,
    mode TEXT NOT NULL,
    created_at TEXT NOT NULL,
    changed_at REAL NOT NULL,
    state TEXT NOT NULL,
    reason TEXT NOT NULL,
    cause TEXT NOT NULL,
    parent_id TEXT NOT NULL,
    notifier INTEGER NOT NULL,
    spawned INTEGER NOT NULL,
    agent TEXT NOT NULL,
    command TEXT NOT NULL,
    cwd TEXT NOT NULL,
    path TEXT NOT NULL,
    env TEXT NOT NULL,
    conversation TEXT NOT NULL,
    pid INTEGER NOT NULL,
    pid_born REAL NOT NULL,
    runs INTEGER NOT NULL,
    provider_error TEXT NOT NULL,
    must_run INTEGER NOT NULL,
    must_interrupt INTEGER NOT NULL,
    stays INTEGER NOT NULL,
    dormant_through INTEGER NOT NULL,
    wake_failures INTEGER NOT NULL,
    ignored_hints INTEGER NOT NULL,
    retry_at REAL NOT NULL,
    hops INTEGER NOT NULL,
    origin INTEGER NOT NULL
) STRICT;
CREATE INDEX sessions_by_parent ON sessions (parent_id);

-- Only live runs have a row, so the key is what allows a session one run at a time.
CREATE TABLE runs (
    id TEXT NOT NULL,
    session_id TEXT PRIMARY KEY,
    number INTEGER NOT NULL,
    started_at REAL NOT NULL,
    held TEXT NOT NULL,
    intent TEXT NOT NULL,
    provider_error TEXT NOT NULL
) STRICT;

CREATE TABLE requests (
    id TEXT PRIMARY KEY,
    asker_id TEXT NOT NULL,
    asker_name TEXT NOT NULL,
    target_id TEXT NOT NULL,
    target_name TEXT NOT NULL,
    message_id TEXT NOT NULL,
    created_at TEXT NOT NULL,
    delegated INTEGER NOT NULL,
    status TEXT NOT NULL,
    answer_id TEXT NOT NULL,
    reminders INTEGER NOT NULL
) STRICT;
CREATE INDEX requests_sent ON requests (asker_id, id) WHERE status = 'pending';
CREATE INDEX requests_received ON requests (target_id, id) WHERE status = 'pending';

CREATE TABLE obstacles (
    request_id TEXT NOT NULL,
    reason TEXT NOT NULL,
    cause TEXT NOT NULL,
    detail TEXT NOT NULL,
    message_id TEXT NOT NULL,
    PRIMARY KEY (request_id, reason, cause)
) STRICT, WITHOUT ROWID;
CREATE INDEX obstacles_by_cause ON obstacles (cause) WHERE cause != '';

CREATE TABLE rooms (
    name TEXT PRIMARY KEY,
    folded_name TEXT NOT NULL UNIQUE,
    topic TEXT NOT NULL,
    created_at TEXT NOT NULL,
    revision INTEGER NOT NULL DEFAULT 0,
    roster_version INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE contexts (room TEXT PRIMARY KEY, text TEXT NOT NULL) STRICT;

CREATE TABLE revisions (
    room TEXT NOT NULL,
    revision INTEGER NOT NULL,
    serial INTEGER NOT NULL,
    created_at TEXT NOT NULL,
    author TEXT NOT NULL,
    author_id TEXT NOT NULL,
    author_name TEXT NOT NULL,
    wakes INTEGER NOT NULL,
    hops INTEGER NOT NULL,
    origin INTEGER NOT NULL,
    start INTEGER NOT NULL,
    removed INTEGER NOT NULL,
    inserted TEXT NOT NULL,
    PRIMARY KEY (room, revision)
) STRICT;

CREATE TABLE members (
    room TEXT NOT NULL,
    session_id TEXT NOT NULL,
    notify TEXT NOT NULL,
    seen_revision INTEGER NOT NULL,
    PRIMARY KEY (room, session_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX members_by_session ON members (session_id);

CREATE TABLE mentions (
    stream_id INTEGER NOT NULL,
    session_id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (stream_id, session_id, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE jail (
    id TEXT PRIMARY KEY,
    target_id TEXT NOT NULL,
    target_name TEXT NOT NULL,
    source TEXT NOT NULL,
    author TEXT NOT NULL,
    created_at TEXT NOT NULL,
    released_at TEXT NOT NULL,
    body TEXT NOT NULL
) STRICT;
