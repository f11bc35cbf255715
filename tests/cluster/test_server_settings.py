"""A server's settings, limits and withheld rights cost moot no write and no leader."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from moot.actors.runtime.election import leader_lock_at
from moot.storage.postgres import errors
from moot.storage.store import Store
from tests.support.helpers import refused
from tests.support.waiting import TIMEOUT, eventually

from .keys import give_the_key
from .postgres import USER, Postgres

_AGE_THE_HEARTBEAT = "UPDATE moot.leader SET beat_at = now() - interval '1 minute'"


@pytest.fixture
def leader_lock(database_url, tmp_path):
    with closing(leader_lock_at(database_url, give_the_key(tmp_path), "here")) as leader_lock:
        yield leader_lock


def test_a_cancelled_wait_for_the_replica_is_noticed_though_warnings_are_hidden():
    def cancel_the_wait():
        sql = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        return committing.done() or server.sql(sql)

    def commit_until_one_waits():
        store.begin(0)
        store.commit()
        return "canceling wait" in (server.folder / "log").read_text()

    with Postgres(client_min_messages="error") as server, ThreadPoolExecutor() as pool:
        url = server.url(server.new_database())
        with closing(Store.for_writing(url)) as store:
            # Neither may a reload turn the wait off for a connection that is open.
            server.configure(synchronous_commit="off")
            server.configure(synchronous_standby_names="absent")
            committing = pool.submit(eventually, commit_until_one_waits)
            eventually(cancel_the_wait)
            with refused("outcome-unknown", "wait for the replica was cancelled"):
                committing.result(TIMEOUT)


def test_a_leader_keeps_its_lock_and_its_transaction_whatever_the_timeouts(
    postgres, database, database_url, leader_lock
):
    def outlast_an_idle_connection():
        with closing(psycopg.connect(database_url, autocommit=True)) as idle:
            sql = "SELECT 1 FROM pg_stat_activity WHERE pid = %s"
            eventually(lambda: not postgres.sql(sql, [idle.info.backend_pid]))

    for timeout in ("idle_session", "idle_in_transaction_session", "statement"):
        postgres.sql(f"ALTER DATABASE {database} SET {timeout}_timeout = '500ms'")
    writer = leader_lock.claim().writer
    outlast_an_idle_connection()
    assert not leader_lock.check().is_vacant
    writer.begin(0)
    writer._database.rows("SELECT pg_sleep(0.6)")
    outlast_an_idle_connection()
    writer.commit()


def test_a_search_is_not_thinned_out(moot, postgres, database, database_url):
    postgres.sql(f"ALTER DATABASE {database} SET gin_fuzzy_search_limit = 1")
    moot.configure(f'[storage]\nurl = "{database_url}"')
    operator = moot.client()
    for _ in range(20):
        operator.pub("t", "needle")
    eventually(lambda: not operator.search("needle").indexing)
    postgres.sql("SELECT gin_clean_pending_list('moot.words_by_term')", database=database)
    assert len(operator.search("needle").messages) == 20


@pytest.mark.parametrize("right", ["FUNCTION pg_terminate_backend", "pg_stat_activity"])
def test_a_leader_that_has_gone_is_replaced_without_the_right_to_end_connections(
    postgres, database, leader_lock, right
):
    postgres.sql(f"REVOKE ALL ON {right} FROM public", database=database)
    term = leader_lock.claim()
    postgres.sql(_AGE_THE_HEARTBEAT, database=database)
    error = leader_lock.check().error
    assert error.code == "storage-denied"
    assert "has fallen silent" in error.message
    assert right.split()[-1] in error.message
    term.close()
    eventually(lambda: leader_lock.check().is_vacant)
    assert leader_lock.check().error is None
    assert leader_lock.claim()


@pytest.mark.parametrize("kind", ["ROLE", "DATABASE"])
def test_a_lack_of_free_connections_is_named(postgres, database, database_url, kind):
    limit = f"ALTER {kind} {USER if kind == 'ROLE' else database} CONNECTION LIMIT"
    postgres.sql(f"{limit} 0")
    try:
        with refused("storage-unreachable", "has no free connection.*too many connections"):
            Store.for_writing(database_url)
    finally:
        postgres.sql(f"{limit} -1")


@pytest.mark.parametrize(
    "words",
    [
        "sorry, too many clients already",
        "remaining connection slots are reserved for roles with the SUPERUSER attribute",
    ],
)
def test_so_is_a_full_server(words):
    assert "has no free connection" in errors.not_connected("db", words).message


def test_a_name_in_the_servers_words_is_not_taken_for_the_cause(postgres):
    with refused("storage-unreachable", "does not exist"):
        Store.for_writing(postgres.url("passwords"))
