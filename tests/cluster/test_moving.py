"""`moot storage move`, between SQLite and PostgreSQL."""

import gzip
import os
import shutil
import signal
from contextlib import closing

import apsw
import psycopg
import pytest
import trio

from moot.storage.store import Store
from tests.compatibility.stored import fill, sample_of
from tests.support.shell import Shell
from tests.support.virtual import Agents, open_virtual
from tests.support.waiting import eventually

from .postgres import PASSWORD


def use(moot, url):
    moot.configure(f'[storage]\nurl = "{url}"\n')


def move(moot, to, code=0):
    result = moot("storage", "move", str(to), code=code)
    assert PASSWORD not in result.out + result.err
    return result.error if code else result.json


def move_back(moot):
    """Leaves nothing of the fleet in the home beforehand."""
    for file in [*moot.home.rglob("*")]:
        if file.is_file() and file.name not in ("config.toml", "storage.key"):
            file.unlink()
    move(moot, moot.home / "moot.db")
    moot.configure("")


def rows_of(path):
    """Every table but the search index, each in the order that it is stored in."""
    with closing(apsw.Connection(str(path))) as database:
        tables = database.execute(
            """SELECT name FROM sqlite_schema WHERE type = 'table'
               AND name NOT GLOB 'words*' AND name NOT IN ('pieces', 'sqlite_sequence')"""
        ).fetchall()
        rows = {name: database.execute(f"SELECT * FROM {name}").fetchall() for [name] in tables}
    return rows | {"counters": [row for row in rows["counters"] if "indexed" not in row[0]]}


def found(client, words):
    eventually(lambda: not client.search(words).indexing)
    return [message.body for message in client.search(words).messages]


@pytest.fixture
def first_release(moot):
    moot.configure("")
    (moot.home / "moot.db").write_bytes(gzip.decompress(sample_of(1)[0].read_bytes()))


@pytest.fixture
def stopped(moot):
    moot("msg", "pub", "--topic", "plans", "kept")
    moot("daemon", "stop")


@pytest.mark.usefixtures("first_release")
def test_a_database_of_the_first_release_exports_the_same_there_and_back(moot, database_url):
    before, file = moot("export").lines, (moot.home / "moot.db").read_bytes()
    assert {"session", "room", "request", "read", "message"} <= {line["type"] for line in before}
    moved = move(moot, database_url)
    assert moved["messages"] == sum(line["type"] == "message" for line in before)
    assert (moot.home / "moot.db").read_bytes() == file
    use(moot, database_url)
    assert moot("export").lines == before
    move_back(moot)
    assert moot("export").lines == before
    assert found(moot.client(), "second") == ["second"]


def test_every_row_of_every_table_comes_back_as_it_was(moot, database_url):
    async def fill_every_table():
        agents = Agents()
        async with open_virtual(moot.home, agents) as agents.runtime:
            await fill(agents.runtime, agents)

    trio.run(fill_every_table)
    before = rows_of(moot.home / "moot.db")
    move(moot, database_url)
    use(moot, database_url)
    move_back(moot)
    assert rows_of(moot.home / "moot.db") == before


def test_tokens_read_positions_keys_variables_and_search_go_on_working(moot, database_url):
    def check(shell, topic):
        operator, reader = shell.client(), shell.with_env(MOOT_TOKEN=token).client()
        assert (shell.home / "operator.token").read_text() == operators_token
        assert shell.with_env(MOOT_TOKEN=viewers).client().topics().streams
        assert [message.body for message in reader.read("plans").messages] == ["two", long]
        assert operator.pub("plans", "one", key="first") == first
        assert found(operator, "two") == ["two"]
        assert found(operator, "needle") == [long]
        assert operator.pub(topic, "a new stream takes a new id").seq == 1
        assert operator.ask("echo", "What is it?").answer == "a secret"
        eventually(lambda: operator.session("echo").state == "awaiting")
        shell("daemon", "stop")

    operator, long = moot.client(), "hay " * 20_000 + "needle"
    token = operator.new_session("reader").token
    viewers = moot("token", "create", "wall", "--role", "viewer").json["token"]
    operators_token = (moot.home / "operator.token").read_text()
    answer = 'moot msg respond "$(grep -o "req_[0-9a-f]*" | head -1)" "$KEY"'
    operator.new_session("echo", command=["sh", "-c", answer], env=["KEY=a secret"])
    first, *_ = operator.pub("plans", "one", key="first"), operator.pub("plans", "two")
    operator.pub("plans", long)
    moot.with_env(MOOT_TOKEN=token).client().ack("plans", [1])
    assert found(operator, "needle") == [long]
    moot("daemon", "stop")

    move(moot, database_url)
    (moot.folder / "elsewhere").mkdir()
    with closing(Shell(moot.folder / "elsewhere")) as elsewhere:
        use(elsewhere, database_url)
        shutil.copy(moot.home / "storage.key", elsewhere.home)
        check(elsewhere, "on-postgres")
    use(moot, database_url)
    move_back(moot)
    check(moot, "on-sqlite")


@pytest.mark.usefixtures("stopped")
def test_it_says_what_is_left_to_do(moot, database_url):
    said = moot.text("storage", "move", database_url).out
    assert f"Set [storage] url to that URL in {moot.home}/config.toml." in said
    assert PASSWORD not in said
    refusal = moot("msg", "pub", "--topic", "plans", "would be lost", code=1).error
    assert refusal["code"] == "storage-moved"
    use(moot, database_url)
    assert move(moot, "back.db")["steps"] == [
        f"Remove [storage] url from {moot.home}/config.toml.",
        f"Run `moot restore '{moot.folder}/back.db'`.",
    ]
    assert [file.name for file in moot.folder.glob("*back*")] == ["back.db"]
    assert (moot.folder / "back.db").stat().st_mode & 0o077 == 0
    moot.configure("")
    moot("restore", "back.db")
    assert [message.body for message in moot.client().read("plans").messages] == ["kept"]


@pytest.mark.usefixtures("stopped")
def test_the_url_may_be_set_first_and_may_have_had_an_idle_daemon(moot, database_url):
    use(moot, database_url)
    moot("daemon", "start")
    moot("daemon", "stop")
    assert move(moot, database_url)["steps"] == []
    assert [message.body for message in moot.client().read("plans").messages] == ["kept"]


def test_a_running_fleet_is_refused_on_any_machine(moot, database_url):
    moot("daemon", "start")
    assert move(moot, database_url, code=1)["code"] == "home-in-use"
    moot("daemon", "stop")
    (moot.folder / "elsewhere").mkdir()
    with closing(Shell(moot.folder / "elsewhere")) as elsewhere:
        use(elsewhere, database_url)
        elsewhere("msg", "pub", "--topic", "plans", "theirs")
        assert "A daemon is using PostgreSQL" in move(moot, database_url, code=1)["error"]
        use(moot, database_url)
        assert "A daemon is using PostgreSQL" in move(moot, "back.db", code=1)["error"]
        assert elsewhere("msg", "pub", "--topic", "plans", "undisturbed").json["seq"] == 2
    assert not (moot.folder / "back.db").exists()


@pytest.mark.usefixtures("stopped")
def test_a_target_that_is_not_empty_is_left_as_it_is(moot, database_url):
    moved = moot("export").lines
    move(moot, database_url)
    (moot.home / "moved-from").unlink()
    moot("msg", "pub", "--topic", "plans", "only in the file")
    moot("daemon", "stop")
    file = moot("export").lines
    assert "holds a fleet already" in move(moot, database_url, code=1)["error"]
    use(moot, database_url)
    assert moot("export").lines == moved
    assert move(moot, moot.home / "moot.db", code=1)["code"] == "exists"
    moot.configure("")
    assert "is in" in move(moot, moot.home / "moot.db", code=1)["error"]
    assert moot("export").lines == file


@pytest.mark.usefixtures("stopped")
@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        (PASSWORD, f"not-{PASSWORD}", "storage-denied"),
        (PASSWORD, f"{PASSWORD}@{PASSWORD}", "bad-config"),
        ("/fleet", "/absent", "storage-unreachable"),
        ("postgresql://", "postgresql:/", "invalid"),
        ("postgresql://", "postgresql+psycopg://", "invalid"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(moot, database_url, old, new, code):
    assert move(moot, database_url.replace(old, new), code=1)["code"] == code


def test_there_has_to_be_a_fleet_and_an_operator(moot, database_url):
    assert move(moot, database_url, code=1)["code"] == "no-database"
    assert move(moot.session("agent"), database_url, code=1)["code"] == "forbidden"


@pytest.mark.usefixtures("first_release")
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_move_changes_nothing_and_can_be_run_again(
    moot, postgres, database, database_url, number
):
    def interrupt_a_move(to, lock):
        """It is held up at `streams`, when it has carried the messages and the sessions."""
        with psycopg.connect(database_url) as blocker:
            blocker.execute(f"LOCK moot.streams IN {lock} MODE")
            running = moot.spawn("storage", "move", str(to), preexec_fn=_heed_interrupts)
            eventually(lambda: postgres.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
            os.kill(running.process.pid, number)
            assert running.finish(code=None).code
        sessions = "SELECT 1 FROM pg_stat_activity WHERE datname = %s"
        eventually(lambda: not postgres.sql(sessions, [database]))

    before = moot("export").lines
    Store.for_writing(database_url).close()
    interrupt_a_move(database_url, "EXCLUSIVE")
    assert moot("export").lines == before
    move(moot, database_url)

    use(moot, database_url)
    interrupt_a_move("back.db", "ACCESS EXCLUSIVE")
    assert not (moot.folder / "back.db").exists()
    assert moot("export").lines == before
    move_back(moot)
    assert moot("export").lines == before


def _heed_interrupts():
    """A test that runs in the background would hand down that they are ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
