"""A home that has been used never starts empty by itself."""

import os

import pytest

from moot.actors.base.home import Home
from moot.cli.daemon.backups import start_afresh
from tests.support import first_release
from tests.support.database_files import editing
from tests.support.helpers import refused
from tests.support.virtual import open_virtual

from .findings import problems


def replace_with_a_blank_one(path):
    path.unlink()
    with editing(path) as connection:
        connection.pragma("journal_mode", "wal")


async def check_refused(home):
    for _ in range(2):  # the first refusal must not leave a database behind
        with refused("no-database", "moot restore FILE.*moot restore --empty"):
            async with open_virtual(home):
                pass


@pytest.mark.parametrize(
    "lose", [os.remove, lambda path: os.truncate(path, 0), replace_with_a_blank_one]
)
async def test_a_runtime_refuses_a_used_home_without_its_database(tmp_path, autojump_clock, lose):
    async with open_virtual(tmp_path) as runtime:
        await runtime.pub("plans", "hello")
    lose(tmp_path / "moot.db")
    await check_refused(tmp_path)

    start_afresh(Home(tmp_path))
    async with open_virtual(tmp_path) as runtime:
        assert (await runtime.pub("plans", "anew")).seq == 1


@pytest.mark.parametrize(
    "files",
    [first_release.SECRETS, ["operator.token", "interpreter"]],
    ids=["by the first release", "with PostgreSQL"],
)
async def test_it_does_not_matter_how_the_home_was_used(tmp_path, autojump_clock, files):
    for name in files:
        (tmp_path / name).write_text("1" * 64)
    await check_refused(tmp_path)


async def test_a_new_home_may_be_given_its_secrets_beforehand(tmp_path, autojump_clock):
    for name in ("operator.token", "secret", "machine"):
        (tmp_path / name).write_text("1" * 64)
    async with open_virtual(tmp_path) as runtime:
        assert (await runtime.pub("plans", "hello")).seq == 1


def test_commands_say_so_and_starting_afresh_keeps_what_is_left(moot):
    moot.client().new_session("w", command=["true"], env=["KEY=mine"])
    moot.kill_daemon()
    (moot.home / "moot.db").unlink()
    log = (moot.home / "moot.db-wal").read_bytes()

    assert moot("session", "list", code=1).error["code"] == "no-database"
    assert "has been used" in problems(moot, "database", code=1)[0]

    moot("restore", "--empty")
    moot("daemon", "start")
    assert not moot.client().sessions().sessions
    [aside] = moot.home.glob("replaced-*")
    assert (aside / "moot.db-wal").read_bytes() == log
    assert [file for file in (aside / "environments").iterdir() if "mine" in file.read_text()]
