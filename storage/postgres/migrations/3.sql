-- Format 3. Make each change in ../../sqlite/migrations/3.sql too.

ALTER TABLE requests ADD COLUMN is_failed boolean NOT NULL DEFAULT false;

-- The variables that format 1 kept in a session's row wait here for ../../upgrading.py.
CREATE TABLE unmoved_variables (id text COLLATE "C" PRIMARY KEY, pairs text COLLATE "C" NOT NULL);
INSERT INTO unmoved_variables SELECT id, env FROM sessions WHERE env != '[]';
-- Dropping a column only hides its values, so they are overwritten first.
UPDATE sessions SET env = '[]' WHERE env != '[]';
ALTER TABLE sessions DROP COLUMN env;

ALTER TABLE sessions ADD COLUMN worktree text COLLATE "C" NOT NULL DEFAULT 'null';
ALTER TABLE sessions ADD COLUMN model text COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN allow text COLLATE "C" NOT NULL DEFAULT '[]';
ALTER TABLE sessions ADD COLUMN revive_through bigint NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN failure text COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN failing_since double precision NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN resets_at double precision NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN last_words text COLLATE "C" NOT NULL DEFAULT '';

ALTER TABLE queues ADD COLUMN checking bigint NOT NULL DEFAULT 0;
ALTER TABLE queues ADD COLUMN landed bigint NOT NULL DEFAULT 0;
ALTER TABLE queues ADD COLUMN fingerprint text COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE queues ADD COLUMN workspace text COLLATE "C" NOT NULL DEFAULT 'null';
ALTER TABLE queues ADD COLUMN baseline text COLLATE "C" NOT NULL DEFAULT 'null';
ALTER TABLE queues ADD COLUMN fallbacks text COLLATE "C" NOT NULL DEFAULT '[]';

ALTER TABLE tasks ADD COLUMN number bigint NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD COLUMN commit_id text COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE tasks ADD COLUMN work text COLLATE "C" NOT NULL DEFAULT '{}';
ALTER TABLE tasks ADD COLUMN failed_by text COLLATE "C" NOT NULL DEFAULT '';
UPDATE tasks SET failed_by = 'dependency'
    WHERE state = 'failed' AND substr(cause, 1, 14) = 'It comes after';
ALTER TABLE task_lists ADD COLUMN number bigint NOT NULL DEFAULT 0;
-- Tasks are numbered in the order of their ids, also those that are still in a list.
CREATE TABLE numbering (id text COLLATE "C" PRIMARY KEY, number bigint NOT NULL);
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
    queue text COLLATE "C" PRIMARY KEY,
    since text COLLATE "C" NOT NULL,
    done bigint NOT NULL,
    landed bigint NOT NULL,
    cancelled bigint NOT NULL,
    tokens bigint NOT NULL,
    cost_usd float8 NOT NULL,
    reported_at text COLLATE "C" NOT NULL
);
CREATE TABLE owed_results (
    target text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    made_at float8 NOT NULL,
    result text COLLATE "C" NOT NULL,
    PRIMARY KEY (target, made_at, queue)
);

CREATE TABLE slots (
    queue text COLLATE "C" NOT NULL,
    number bigint NOT NULL,
    machine text COLLATE "C" NOT NULL,
    host text COLLATE "C" NOT NULL,
    stage text COLLATE "C" NOT NULL,
    task_id text COLLATE "C" NOT NULL,
    worker_id text COLLATE "C" NOT NULL,
    job_id text COLLATE "C" NOT NULL,
    landing_order bigint NOT NULL,
    conflicts bigint NOT NULL,
    candidate text COLLATE "C" NOT NULL,
    errors bigint NOT NULL,
    problem text COLLATE "C" NOT NULL,
    problem_since text COLLATE "C" NOT NULL,
    briefing text COLLATE "C" NOT NULL,
    PRIMARY KEY (queue, number)
);
CREATE INDEX slots_by_job ON slots (job_id) WHERE job_id != '';
CREATE INDEX slots_by_worker ON slots (worker_id) WHERE worker_id != '';
CREATE INDEX slots_in_use ON slots (machine, queue) WHERE task_id != '' OR job_id != '';
CREATE INDEX slots_with_problems ON slots (queue, number) WHERE problem != '';

CREATE TABLE jobs (
    id text COLLATE "C" PRIMARY KEY,
    machine text COLLATE "C" NOT NULL,
    environment text COLLATE "C" NOT NULL,
    path text COLLATE "C" NOT NULL,
    spec text COLLATE "C" NOT NULL
);
CREATE INDEX jobs_by_machine ON jobs (machine, id);

CREATE INDEX sessions_of_queues ON sessions (works_for) WHERE works_for != '[]';
-- A budget has an amount in each unit, or in only one.
ALTER TABLE meters ADD COLUMN budget_usd float8;
ALTER TABLE meters ADD COLUMN budget_tokens float8;
ALTER TABLE meters ADD COLUMN runs_that_spent bigint NOT NULL DEFAULT 0;
UPDATE meters SET budget_usd = budget WHERE unit = 'usd';
UPDATE meters SET budget_tokens = budget WHERE unit = 'tok';
UPDATE meters SET runs_that_spent = runs - runs_without_tokens;
DROP INDEX meters_spent;
ALTER TABLE meters DROP COLUMN is_spent;
ALTER TABLE meters DROP COLUMN budget;
ALTER TABLE meters DROP COLUMN unit;
ALTER TABLE meters ADD COLUMN is_spent boolean GENERATED ALWAYS AS (
    budget_usd <= coalesce(round(cost_usd, 9), 0)
    OR budget_tokens <= coalesce(input_tokens + output_tokens, 0)) STORED;
CREATE INDEX meters_spent ON meters (id) WHERE is_spent;
CREATE INDEX meters_with_budgets ON meters (id)
    WHERE budget_usd IS NOT NULL OR budget_tokens IS NOT NULL;
ALTER TABLE sessions ADD COLUMN unreported text COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE queues ADD COLUMN unreported text COLLATE "C" NOT NULL DEFAULT '';
-- While this is false, neither the session nor an ancestor has a budget. It is never cleared.
ALTER TABLE sessions ADD COLUMN may_have_a_budget boolean NOT NULL DEFAULT false;
UPDATE sessions SET may_have_a_budget = true
    WHERE EXISTS (SELECT 1 FROM meters WHERE budget_usd IS NOT NULL OR budget_tokens IS NOT NULL);
ALTER TABLE runs ADD COLUMN budget_left text COLLATE "C" NOT NULL DEFAULT 'null';
ALTER TABLE meters ADD COLUMN occurrence text COLLATE "C" NOT NULL DEFAULT '';
UPDATE obstacles SET cause = 'unattended ' || (SELECT queue FROM tasks WHERE id = request_id)
    WHERE reason = 'unattended' AND request_id IN (SELECT id FROM tasks);

CREATE TABLE encrypted_secrets (name text COLLATE "C" PRIMARY KEY, value bytea NOT NULL);

-- A queue's back-off becomes the suspension of its agent, on its first host.
UPDATE sessions SET failure = 'provider', failing_since = changed_at WHERE provider_error != '';
ALTER TABLE queues ADD COLUMN resumed_at text COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE queues ADD COLUMN suspensions text COLLATE "C" NOT NULL DEFAULT '[]';
UPDATE queues SET suspensions = json_build_array(json_build_object(
    'agent', json_build_object('name', coalesce(template::json ->> 'agent', '')), 'host', coalesce(hosts::json ->> 0, ''),
    'since', created_at, 'kind', 'provider', 'failures', provider_failures,
    'cause', rtrim(provider_error, '.'), 'retry_at', retry_at,
    'needs_person', retry_at = 0 AND is_paused))::text
    WHERE provider_failures > 0 AND workers > 0;
UPDATE timers SET detail = key, key = key || coalesce((
    SELECT ' ' || coalesce(template::json ->> 'agent', '') || '  ' || coalesce(hosts::json ->> 0, '')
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
