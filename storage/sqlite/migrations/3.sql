-- Format 3. Make each change in ../../postgres/migrations/3.sql too.

ALTER TABLE requests ADD COLUMN is_failed INTEGER NOT NULL DEFAULT 0;

-- The variables that format 1 kept in a session's row wait here for ../../upgrading.py.
CREATE TABLE unmoved_variables (id TEXT PRIMARY KEY, pairs TEXT NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO unmoved_variables SELECT id, env FROM sessions WHERE env != '[]';
UPDATE sessions SET env = '[]' WHERE env != '[]';
ALTER TABLE sessions DROP COLUMN env;

ALTER TABLE sessions ADD COLUMN worktree TEXT NOT NULL DEFAULT 'null';
ALTER TABLE sessions ADD COLUMN model TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN allow TEXT NOT NULL DEFAULT '[]';
ALTER TABLE sessions ADD COLUMN revive_through INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN failure TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN failing_since REAL NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN resets_at REAL NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN last_words TEXT NOT NULL DEFAULT '';

ALTER TABLE queues ADD COLUMN checking INTEGER NOT NULL DEFAULT 0;
ALTER TABLE queues ADD COLUMN landed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE queues ADD COLUMN fingerprint TEXT NOT NULL DEFAULT '';
ALTER TABLE queues ADD COLUMN workspace TEXT NOT NULL DEFAULT 'null';
ALTER TABLE queues ADD COLUMN baseline TEXT NOT NULL DEFAULT 'null';
ALTER TABLE queues ADD COLUMN fallbacks TEXT NOT NULL DEFAULT '[]';

ALTER TABLE tasks ADD COLUMN number INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD COLUMN commit_id TEXT NOT NULL DEFAULT '';
ALTER TABLE tasks ADD COLUMN work TEXT NOT NULL DEFAULT '{}';
ALTER TABLE tasks ADD COLUMN failed_by TEXT NOT NULL DEFAULT '';
UPDATE tasks SET failed_by = 'dependency'
    WHERE state = 'failed' AND substr(cause, 1, 14) = 'It comes after';
ALTER TABLE task_lists ADD COLUMN number INTEGER NOT NULL DEFAULT 0;
-- Tasks are numbered in the order of their ids, also those that are still in a list.
CREATE TABLE numbering (id TEXT PRIMARY KEY, number INTEGER NOT NULL);
INSERT INTO numbering SELECT id, 1 + sum(size) OVER (PARTITION BY queue ORDER BY id) - size FROM (
    SELECT id, queue, 1 AS size FROM tasks UNION ALL
    SELECT printf('req_%016x', serial), queue, (SELECT count(*) FROM json_each(bodies))
    FROM task_lists) AS sizes;
UPDATE tasks SET number = (SELECT number FROM numbering WHERE numbering.id = tasks.id);
UPDATE task_lists
    SET number = (SELECT number FROM numbering WHERE id = printf('req_%016x', serial));
DROP TABLE numbering;
CREATE INDEX tasks_by_number ON tasks (queue, number);
CREATE INDEX tasks_landed ON tasks (settled_at, queue) WHERE commit_id != '';
CREATE INDEX tasks_to_retry ON tasks (queue, id) WHERE state = 'failed';

CREATE TABLE tallies (
    queue TEXT PRIMARY KEY,
    since TEXT NOT NULL,
    done INTEGER NOT NULL,
    landed INTEGER NOT NULL,
    cancelled INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    cost_usd REAL NOT NULL,
    reported_at TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE owed_results (
    target TEXT NOT NULL,
    queue TEXT NOT NULL,
    made_at REAL NOT NULL,
    result TEXT NOT NULL,
    PRIMARY KEY (target, made_at, queue)
) STRICT, WITHOUT ROWID;

CREATE TABLE slots (
    queue TEXT NOT NULL,
    number INTEGER NOT NULL,
    machine TEXT NOT NULL,
    host TEXT NOT NULL,
    stage TEXT NOT NULL,
    task_id TEXT NOT NULL,
    worker_id TEXT NOT NULL,
    job_id TEXT NOT NULL,
    landing_order INTEGER NOT NULL,
    conflicts INTEGER NOT NULL,
    candidate TEXT NOT NULL,
    errors INTEGER NOT NULL,
    problem TEXT NOT NULL,
    problem_since TEXT NOT NULL,
    briefing TEXT NOT NULL,
    PRIMARY KEY (queue, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX slots_by_job ON slots (job_id) WHERE job_id != '';
CREATE INDEX slots_by_worker ON slots (worker_id) WHERE worker_id != '';
CREATE INDEX slots_in_use ON slots (machine, queue) WHERE task_id != '' OR job_id != '';
CREATE INDEX slots_with_problems ON slots (queue, number) WHERE problem != '';

CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    machine TEXT NOT NULL,
    environment TEXT NOT NULL,
    path TEXT NOT NULL,
    spec TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX jobs_by_machine ON jobs (machine, id);

CREATE INDEX sessions_of_queues ON sessions (works_for) WHERE works_for != '[]';
-- A budget has an amount in each unit, or in only one.
ALTER TABLE meters ADD COLUMN budget_usd REAL;
ALTER TABLE meters ADD COLUMN budget_tokens REAL;
ALTER TABLE meters ADD COLUMN runs_that_spent INTEGER NOT NULL DEFAULT 0;
UPDATE meters SET budget_usd = budget WHERE unit = 'usd';
UPDATE meters SET budget_tokens = budget WHERE unit = 'tok';
UPDATE meters SET runs_that_spent = runs - runs_without_tokens;
DROP INDEX meters_spent;
ALTER TABLE meters DROP COLUMN is_spent;
ALTER TABLE meters DROP COLUMN budget;
ALTER TABLE meters DROP COLUMN unit;
ALTER TABLE meters ADD COLUMN is_spent INTEGER AS (
    budget_usd <= coalesce(round(cost_usd, 9), 0)
    OR budget_tokens <= coalesce(input_tokens + output_tokens, 0));
CREATE INDEX meters_spent ON meters (id) WHERE is_spent;
CREATE INDEX meters_with_budgets ON meters (id)
    WHERE budget_usd IS NOT NULL OR budget_tokens IS NOT NULL;
ALTER TABLE sessions ADD COLUMN unreported TEXT NOT NULL DEFAULT '';
ALTER TABLE queues ADD COLUMN unreported TEXT NOT NULL DEFAULT '';
-- While this is false, neither the session nor an ancestor has a budget. It is never cleared.
ALTER TABLE sessions ADD COLUMN may_have_a_budget INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET may_have_a_budget = true
    WHERE EXISTS (SELECT 1 FROM meters WHERE budget_usd IS NOT NULL OR budget_tokens IS NOT NULL);
ALTER TABLE runs ADD COLUMN budget_left TEXT NOT NULL DEFAULT 'null';
ALTER TABLE meters ADD COLUMN occurrence TEXT NOT NULL DEFAULT '';
UPDATE obstacles SET cause = 'unattended ' || (SELECT queue FROM tasks WHERE id = request_id)
    WHERE reason = 'unattended' AND request_id IN (SELECT id FROM tasks);

-- A queue's back-off becomes the suspension of its agent, on its first host.
UPDATE sessions SET failure = 'provider', failing_since = changed_at WHERE provider_error != '';
ALTER TABLE queues ADD COLUMN resumed_at TEXT NOT NULL DEFAULT '';
ALTER TABLE queues ADD COLUMN suspensions TEXT NOT NULL DEFAULT '[]';
UPDATE queues SET suspensions = json_array(json_object(
    'agent', json_object('name', coalesce(template ->> 'agent', '')), 'host', coalesce(hosts ->> 0, ''),
    'since', created_at, 'kind', 'provider', 'failures', provider_failures,
    'cause', rtrim(provider_error, '.'), 'retry_at', retry_at,
    'needs_person', json(iif(retry_at = 0 AND is_paused, 'true', 'false'))))
    WHERE provider_failures > 0 AND workers > 0;
UPDATE timers SET detail = key, key = key || coalesce((
    SELECT ' ' || coalesce(template ->> 'agent', '') || '  ' || coalesce(hosts ->> 0, '')
    FROM queues WHERE name = timers.key), '') WHERE kind = 'queue-back-off';
ALTER TABLE queues DROP COLUMN provider_error;
ALTER TABLE queues DROP COLUMN provider_failures;
ALTER TABLE queues DROP COLUMN retry_at;
CREATE INDEX queues_suspended ON queues (name) WHERE suspensions != '[]';

-- Plainer names.
ALTER TABLE sessions RENAME COLUMN void_through TO revoked_up_to_run;
ALTER TABLE sessions RENAME COLUMN troubles TO infrastructure_failures;
ALTER TABLE sessions RENAME COLUMN provider_failures TO failed_runs;
ALTER TABLE sessions RENAME COLUMN stays TO is_awaiting_more;
ALTER TABLE runs RENAME COLUMN held TO claimed;
ALTER TABLE obstacles RENAME TO blockers;
