"""A fleet that moot 0.2 kept in PostgreSQL, with its secrets as plain text.

`format-2.sql.gz` is a dump of one. That release moved the stored database of format 1 there, with
the secrets in `first_release` and a variable in the row of `crashed`. It then made the session
`runner`, the queue `night` and a viewer's token. Each run publishes its variables to a topic.
"""

import gzip
import json
import subprocess
from contextlib import closing
from itertools import count
from pathlib import Path
from unittest.mock import patch

import psycopg
import pytest

from moot.actors.base.home import Home
from moot.actors.runtime.election import leader_lock_at
from moot.actors.writer.key_file import KeyFile
from moot.storage.postgres.connection import Connection
from moot.storage.postgres.leadership import LOCK
from tests.gateway.access.wire import Daemon
from tests.support import first_release
from tests.support.waiting import eventually

from .postgres import USER, Postgres, program
from .test_encryption import assert_no_secret_in, dump_of, published, use

FOLDER = Path(__file__).parent
MADE = json.loads((FOLDER / "format-2.json").read_text())
SECRETS = ["sesame", *first_release.SECRETS.values()]


class Crash(BaseException):
    pass


@pytest.fixture(scope="module")
def postgres():
    """It syncs nothing, or its many databases would be slow to make and to remove."""
    with Postgres(fsync="off") as server:
        yield server


@pytest.fixture
def old_fleet(postgres, database, database_url):
    dump = gzip.decompress((FOLDER / "format-2.sql.gz").read_bytes())
    restore = [program("psql"), "-qv", "ON_ERROR_STOP=1", database_url]
    subprocess.run(restore, input=dump, stdout=subprocess.DEVNULL, check=True)
    postgres.sql("UPDATE moot.keys SET used_at = 1e10", database=database)  # or they would expire
    return database_url


def test_it_upgrades_with_its_tokens_and_variables_and_a_dump_then_has_none(moot, old_fleet):
    assert all(secret in dump_of(old_fleet) for secret in SECRETS)
    use(moot, old_fleet)
    assert "holds a fleet of an older moot" in moot("export", code=1).error["error"]
    daemon = Daemon(moot)
    assert_no_secret_in(dump_of(old_fleet), SECRETS)

    assert daemon.token == first_release.SECRETS["operator.token"]
    tokens = [MADE["runner"], MADE["viewer"], first_release.LEAD_TOKEN]
    assert [daemon.status_for(token) for token in tokens] == [200] * 3
    operator = daemon.operator
    assert operator.call("session.new", MADE["session.new"])["token"] == MADE["runner"]
    operator.send("runner", "Go")
    operator.send("crashed", "Go", revive=True)
    operator.add_tasks("night", "Go")
    assert published(moot, "runner") == "sesame-inherited sesame-chosen"
    assert published(moot, "crashed") == " sesame-of-a-row"
    assert published(moot, "night") == "sesame-inherited sesame-of-a-queue"


def test_a_new_standby_follows_an_old_leader_and_changes_nothing(moot, old_fleet):
    with closing(psycopg.connect(old_fleet, autocommit=True)) as leader:
        leader.execute(f"SELECT pg_advisory_lock({LOCK})")
        leader.execute("UPDATE moot.leader SET beat_at = now()")
        before, key = dump_of(old_fleet), KeyFile(Home(moot.home))
        with closing(leader_lock_at(old_fleet, key, "here")) as leader_lock:
            assert leader_lock.check().secrets == first_release.SECRETS
        assert (dump_of(old_fleet), key.read()) == (before, None)


def test_a_crash_before_any_round_trip_of_the_upgrade_loses_nothing(
    postgres, database, old_fleet, tmp_path
):
    def crashes(url, key, step):
        def exchange(link, statements):
            if next(steps) == step:
                raise Crash
            return as_usual(link, statements)

        steps, as_usual = count(), Connection.exchange
        with (
            closing(leader_lock_at(url, key, "here")) as leader_lock,
            patch.object(Connection, "exchange", exchange),
        ):
            try:
                return not leader_lock.claim()
            except Crash:
                return True

    had_a_key = set()
    for step in count():
        copy = f"{database}_{step}"
        postgres.sql(f"CREATE DATABASE {copy} TEMPLATE {database} OWNER {USER}")
        (home := Home(tmp_path / copy)).create()
        url, key = postgres.url(copy), KeyFile(home)
        if not crashes(url, key, step):
            break
        had_a_key.add(bool(key.read()))
        with closing(leader_lock_at(url, key, "here")) as leader_lock:
            term = eventually(leader_lock.claim)
            crashed = term.writer.sessions.named("crashed")
            [name] = crashed.environment.chosen
            assert len(term.secrets) == 7
            assert "sesame-of-a-row" in term.secrets[f"environments/{name}"]
            assert first_release.SECRETS.items() <= term.secrets.items()
        assert postgres.sql("SELECT to_regclass('moot.secrets')", database=copy) == [(None,)]
        assert postgres.sql("SELECT * FROM moot.unmoved_variables", database=copy) == []
        postgres.drop_database(copy)
    assert had_a_key == {False, True}


def test_runs_and_pids_without_a_machine_go_to_the_first_leader(
    postgres, database, old_fleet, tmp_path
):
    postgres.sql("UPDATE moot.sessions SET pid = 7 WHERE name = 'peer'", database=database)
    (home := Home(tmp_path / "leader")).create()
    with closing(leader_lock_at(old_fleet, KeyFile(home), "here")) as leader_lock:
        store = leader_lock.claim().writer
        assert [run.machine for run in store.runs.all()] == ["here"]
        assert [store.sessions.named(name).machine for name in ("peer", "crashed")] == ["here", ""]


def test_the_upgrade_records_which_tasks_a_dependency_failed(
    postgres, database, old_fleet, tmp_path
):
    postgres.sql(
        """INSERT INTO moot.tasks (id, cause, state, queue, body, asker_id, asker_name, created_at,
               hops, origin, is_delayed, is_blocked, meta)
           SELECT id, cause, 'failed', 'night', '', '', '', '', 0, 0, false, true, '{}' FROM (VALUES
               ('a', 'It comes after b, which failed.'), ('b', 'It died.')) AS old (id, cause)""",
        database=database,
    )
    (home := Home(tmp_path / "leader")).create()
    with closing(leader_lock_at(old_fleet, KeyFile(home), "here")) as leader_lock:
        tasks = leader_lock.claim().writer.tasks
        assert [tasks.get(id).failed_by for id in "ab"] == ["dependency", ""]
