"""Each cause is named, no password is shown, and moot goes on once the cause is gone."""

import subprocess
from contextlib import closing

import pytest

from moot.storage.postgres import opening
from moot.storage.postgres.connection import Address
from moot.storage.store import Store
from tests.support.helpers import refused
from tests.support.waiting import eventually

from .postgres import PASSWORD, USER, Postgres, program, url_of
from .proxy import Proxy

_END_CONNECTIONS = (
    f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{USER}'"
)

# By the code of the error: words in it, the statement that causes it, and the one that mends it.
_FAILURES = {
    "storage-denied": (
        "password authentication failed",
        f"ALTER ROLE {USER} PASSWORD 'another'",
        f"ALTER ROLE {USER} PASSWORD '{PASSWORD}'",
    ),
    "storage-read-only": (
        "read-only",
        f"ALTER ROLE {USER} SET default_transaction_read_only = on",
        f"ALTER ROLE {USER} RESET default_transaction_read_only",
    ),
    "storage-newer": (
        "Upgrade moot",
        "UPDATE moot.format SET number = number + 1",
        "UPDATE moot.format SET number = number - 1",
    ),
}


def use(moot, url):
    moot.configure(f'[storage]\nurl = "{url}"')


def assert_no_file_has_the_password(moot):
    files = [path for path in moot.home.rglob("*") if path.is_file()]
    assert [path.name for path in files if PASSWORD.encode() in path.read_bytes()] == [
        "config.toml"
    ]


@pytest.fixture(scope="module")
def server():
    with Postgres(fsync="off") as server:
        yield server


@pytest.mark.parametrize("code", [*_FAILURES, "storage-unreachable"])
def test_a_daemon_names_the_cause_and_recovers_by_itself(moot, server, code):
    def error_of_a_write():
        result = moot("msg", "pub", "-t", "t", "during", "--key", "during", code=None)
        assert PASSWORD not in result.out + result.err
        return result.error if result.code else None

    use(moot, server.url(name := server.new_database()))
    moot("msg", "pub", "-t", "t", "before")
    pid = moot("daemon", "status").json["pid"]
    words, cause, cure = _FAILURES.get(code, ("Connection refused", None, None))
    if cause:
        server.sql(cause, database=name)
        server.sql(_END_CONNECTIONS)
    else:
        server.stop()
    try:
        assert words in eventually(error_of_a_write)["error"]
        # A write that is under way as the daemon steps down has an unknown outcome.
        eventually(lambda: error_of_a_write()["code"] == code)
    finally:
        server.sql(cure, database=name) if cure else server.start()
    eventually(lambda: not error_of_a_write())
    assert moot("msg", "sub", "-t", "t", "--all").bodies == ["before", "during"]
    assert moot("daemon", "status").json["pid"] == pid
    assert_no_file_has_the_password(moot)


@pytest.mark.parametrize("code", _FAILURES)
def test_a_start_names_the_cause(moot, server, code):
    use(moot, url := server.url(name := server.new_database()))
    Store.for_writing(url).close()
    words, cause, cure = _FAILURES[code]
    server.sql(cause, database=name)
    try:
        error = moot("msg", "pub", "-t", "t", "x", code=1).error
    finally:
        server.sql(cure, database=name)
    assert (error["code"], words in error["error"]) == (code, True)
    assert_no_file_has_the_password(moot)


def test_another_programs_tables_are_left_as_they_are(postgres, database, database_url):
    postgres.sql("CREATE TABLE public.sessions (theirs int)", database=database)
    theirs = f"CREATE SCHEMA moot AUTHORIZATION {USER} CREATE TABLE format (theirs int)"
    postgres.sql(theirs, database=database)
    with refused("storage-foreign"):
        Store.for_writing(database_url)
    postgres.sql("DROP TABLE moot.format", database=database)
    Store.for_writing(database_url).close()
    assert postgres.sql("SELECT theirs FROM public.sessions", database=database) == []


def test_an_old_server_or_another_encoding_is_refused(postgres, database_url, monkeypatch):
    postgres.sql("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    with refused("storage-unsupported", "UTF8"):
        Store.for_writing(postgres.url("latin"))
    with refused("storage-unreachable", 'database "absent" does not exist'):
        Store.for_writing(postgres.url("absent"))
    with refused("storage-unreachable", "No such file or directory. Check the server"):
        Store.for_writing(f"postgresql:///db?host={postgres.folder}/absent")
    monkeypatch.setattr(opening, "_OLDEST_SERVER", 99)
    with refused("storage-unsupported", "needs 99 or later"):
        Store.for_writing(database_url)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:se@cret@127.0.0.1/db",
        "postgresql://me:se/cret@127.0.0.1/db",
        "postgresql://me:se/c?r=et@127.0.0.1/db",
        "postgresql://me:se%cret@127.0.0.1/db",
        "postgresql://me:secret@[::1/db",
        "postgresql://me:secret@127.0.0.1/db?colour=red",
    ],
)
def test_a_bad_url_is_not_quoted(url):
    with refused("bad-config", "^(?!.*(cret|r=et))"):
        Address(url)


def test_no_output_and_no_run_has_the_password(moot, database_url):
    use(moot, database_url)
    moot("session", "new", "a", "--", "sh", "-c", "env > seen")
    moot("msg", "send", "a", "hello")
    eventually(lambda: (moot.folder / "seen").exists() and (moot.folder / "seen").read_text())
    shown = [(moot.folder / "seen").read_text()]
    use(moot, database_url + "?application_name=another")
    assert moot("daemon", "reload").json["needs_restart"] == ["storage.url"]
    for command in ("config show", "daemon status", "doctor", "export", "backup file"):
        result = moot(*command.split(), code=None)
        shown += [result.out, result.err]
    assert PASSWORD not in "".join(shown)
    assert "pg_dump" in shown[-1]
    assert_no_file_has_the_password(moot)


def test_pg_dump_makes_a_backup_that_opens_whole(moot, postgres, database_url):
    use(moot, database_url)
    moot("session", "new", "a")
    moot("msg", "send", "a", "a needle")
    moot("daemon", "stop")
    before, copy = moot("export").lines, postgres.url(postgres.new_database())
    dump = subprocess.check_output([program("pg_dump"), "--schema=moot", database_url])
    subprocess.run([program("psql"), "-qv", "ON_ERROR_STOP=1", copy], input=dump, check=True)
    use(moot, copy)
    assert moot("export").lines == before
    moot("msg", "send", "a", "another needle")
    assert moot("msg", "search", "needle").bodies == ["another needle", "a needle"]


def test_a_silent_server_is_given_up_on(postgres, database, monkeypatch):
    with Proxy(postgres) as proxy, closing(Store.for_writing(proxy.url(database))) as store:
        reader = store.open_reader()
        monkeypatch.setattr(reader._database.connect(), "timeout", 0.1)
        proxy.trap("held")
        with refused("storage-unreachable", "has not answered"), reader.snapshot(0):
            reader.streams.get("held")
        with closing(reader), reader.snapshot(0):
            assert reader.streams.get("held").last_seq == 0


def test_a_url_with_two_servers_follows_a_promotion(moot):
    with Postgres(fsync="off") as primary:
        name = primary.new_database()
        with Postgres(replica_of=primary, fsync="off") as replica:
            use(moot, url_of(name, primary, replica))
            moot("msg", "pub", "-t", "t", "before")
            pid = moot("daemon", "status").json["pid"]
            primary.kill()
            replica.promote()
            eventually(
                lambda: not moot("msg", "pub", "-t", "t", "after", "--key", "k", code=None).code
            )
            assert moot("msg", "sub", "-t", "t", "--all").bodies == ["before", "after"]
            assert moot("daemon", "status").json["pid"] == pid
