"""A fleet's secrets and variables are encrypted in PostgreSQL, with a key in each daemon's home."""

import gzip
import re
import shutil
import subprocess
from contextlib import closing
from hashlib import blake2b
from pathlib import Path

import pytest

from moot.actors.api.methods.session_creation import CreateSession
from moot.actors.base.home import Home
from moot.actors.runtime.election import leader_lock_at
from moot.actors.writer.key_file import KeyFile
from tests.compatibility.stored import sample_of
from tests.support.helpers import refused
from tests.support.shell import Shell
from tests.support.waiting import eventually

from .keys import give_the_key
from .postgres import Postgres, program

REPORT = ["sh", "-c", 'moot msg pub -t seen "$INHERITED $CHOSEN"']


def use(moot, url):
    moot.configure(f'[storage]\nurl = "{url}"')


def dump_of(url):
    """Without the lines that are new in each dump."""
    dump = subprocess.check_output([program("pg_dump"), "--schema=moot", url], text=True)
    return re.sub(r"(?m)^\\(un)?restrict .*", "", dump)


def assert_no_secret_in(dump, secrets):
    """A dump spells a column of bytes in hexadecimal."""
    assert [text for text in secrets if text in dump or text.encode().hex() in dump] == []


def published(moot, topic):
    return moot("msg", "sub", "-t", topic, "--wait").bodies[0]


def make_a_runner(moot):
    inherited, chosen = {"INHERITED": "sesame-1"}, ["CHOSEN=sesame-2"]
    return moot.client().new_session("runner", command=REPORT, environment=inherited, env=chosen)


@pytest.fixture(scope="module")
def postgres():
    """It syncs nothing, or its many databases would be slow to make and to remove."""
    with Postgres(fsync="off") as server:
        yield server


@pytest.fixture
def elsewhere(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    with closing(Shell(tmp_path / "elsewhere")) as shell:
        yield shell


def test_a_dump_has_no_secret_and_opens_only_with_the_key(moot, elsewhere, postgres, database_url):
    use(moot, database_url)
    operator, session = moot.client(), make_a_runner(moot)
    operator.create_queue("night", command=REPORT, env=["CHOSEN=sesame-3"])
    operator.call("session.new", {"name": "weak", "env": ["PIN=1234"], "key": "k"})
    guess = CreateSession("weak", env=("PIN=1234",), key="k")
    digest = blake2b(b"session.new" + guess.content(), digest_size=16).hexdigest()
    tokens = [session.token, operator.create_token("wall", "viewer").token]
    moot("token", "rotate")
    moot("daemon", "stop")
    dump, key = dump_of(database_url), moot.home / "storage.key"
    with closing(leader_lock_at(database_url, KeyFile(Home(moot.home)), "here")) as leader_lock:
        secrets = eventually(leader_lock.claim).secrets.values()
    assert_no_secret_in(dump, ["sesame", digest, key.read_text().strip(), *tokens, *secrets])
    assert key.stat().st_mode & 0o777 == 0o600

    use(elsewhere, copy := postgres.url(postgres.new_database()))
    subprocess.run(
        [program("psql"), "-qv", "ON_ERROR_STOP=1", copy], input=dump.encode(), check=True
    )
    before = dump_of(copy)
    for command in (["daemon", "start"], ["storage", "move", "back.db"]):
        error = elsewhere(*command, code=1).error
        assert error["code"] == "storage-key"
        assert re.match(f"{elsewhere.home}/storage.key is missing.*Copy it", error["error"])
    assert "storage.key is missing" in elsewhere("doctor", code=1).out
    assert dump_of(copy) == before
    assert not (elsewhere.home / "storage.key").exists()

    shutil.copy(key, elsewhere.home)
    elsewhere("msg", "send", "runner", "Go")
    assert published(elsewhere.with_env(MOOT_TOKEN=session.token), "seen") == "sesame-1 sesame-2"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is missing"),
        (b"6" * 64, "does not fit this database"),
        (b"5" * 63, "is damaged"),
        (b"\xff", "is damaged"),
    ],
)
def test_a_daemon_without_the_key_changes_nothing(database_url, tmp_path, content, words):
    other = KeyFile(Home(tmp_path))
    Path(other.path).write_bytes(content)
    with (
        closing(leader_lock_at(database_url, give_the_key(tmp_path / "first"), "here")) as first,
        closing(leader_lock_at(database_url, other, "here")) as second,
    ):
        term = first.claim()
        before = dump_of(database_url)
        with refused("storage-key", words):
            second.check()
        term.close()
        with refused("storage-key", words):
            eventually(second.claim)
        assert (dump_of(database_url), Path(other.path).read_bytes()) == (before, content)
        give_the_key(tmp_path)
        assert eventually(second.claim).secrets == term.secrets


def test_a_row_that_was_changed_or_swapped_is_not_believed(postgres, database, tmp_path):
    def overwrite(name):
        sql = """UPDATE moot.encrypted_secrets SET value = (
            SELECT value FROM moot.encrypted_secrets WHERE name = 'secret') WHERE name = %s"""
        postgres.sql(sql, [name], database=database)

    with closing(
        leader_lock_at(postgres.url(database), give_the_key(tmp_path), "here")
    ) as leader_lock:
        secrets = leader_lock.claim().writer.secrets
        secrets.put("environments/a", "{}")
        overwrite("environments/a")
        assert "environments/a" not in secrets.all()
        overwrite("operator.token")
        with refused("storage-damaged", "operator.token"):
            leader_lock.check()


def test_a_fleet_whose_key_is_lost_can_start_over_with_new_secrets(moot, postgres, database):
    use(moot, postgres.url(database))
    session = make_a_runner(moot)
    moot("msg", "pub", "-t", "t", "kept")
    moot("daemon", "stop")
    (moot.home / "storage.key").unlink()
    postgres.sql("DELETE FROM moot.encrypted_secrets", database=database)
    assert moot("msg", "sub", "-t", "t").bodies == ["kept"]
    assert moot.with_env(MOOT_TOKEN=session.token)("rooms", code=None).error["code"] == (
        "unauthorized"
    )
    assert "runner has lost variables" in moot("doctor", code=None).out


def test_a_move_leaves_a_database_with_another_key_alone(moot, database_url, tmp_path):
    moot.configure("")
    (moot.home / "moot.db").write_bytes(gzip.decompress(sample_of(1)[0].read_bytes()))
    with closing(
        leader_lock_at(database_url, give_the_key(tmp_path / "other"), "here")
    ) as leader_lock:
        leader_lock.claim()
    before = dump_of(database_url)
    assert moot("storage", "move", database_url, code=1).error["code"] == "exists"
    assert dump_of(database_url) == before


def test_a_move_encrypts_the_variables_of_format_1(moot, postgres, database, database_url):
    moot.configure("")
    (moot.home / "moot.db").write_bytes(gzip.decompress(sample_of(1)[0].read_bytes()))
    assert f"{moot.home}/storage.key" in moot.text("storage", "move", database_url).out
    postgres.sql("CHECKPOINT")
    [(file,)] = postgres.sql("SELECT pg_relation_filepath('moot.sessions')", database=database)
    assert b"A=b" not in (postgres.folder / "data" / file).read_bytes()
    use(moot, database_url)
    moot("storage", "move", "back.db")
    assert [file.read_text() for file in moot.home.glob("environments/*")] == ['{"A": "b"}\n']
