"""What can be checked of PostgreSQL's side without a server."""

import subprocess
import sys
from collections import defaultdict
from contextlib import closing

import attrs

from moot.storage.postgres.schema import FIRST_FORMAT, creation, upgrade_from
from moot.storage.store import Store
from moot.storage.table import Table


def test_every_flag_of_a_record_is_a_boolean_on_postgres(tmp_path):
    with closing(Store.for_writing(str(tmp_path / "moot.db"))) as store:
        parts = [part for owner in vars(store).values() for part in vars(owner).values()]
    made = defaultdict(str)
    for sql in [*creation(), *upgrade_from(FIRST_FORMAT)]:
        if sql.split()[1] == "TABLE":
            made[sql.split()[2]] += sql
    flags = {
        (table._name, field.name)
        for table in parts
        if isinstance(table, Table)
        for field in attrs.fields(table._record)
        if field.type is bool
    }
    assert ("sessions", "stays") in flags
    assert [flag for flag in flags if f"{flag[1]} boolean" not in made[flag[0]]] == [], "FLAGS"


def test_without_the_extra_sqlite_works_and_a_url_says_what_to_install(tmp_path):
    program = """
import pathlib, sys, trio
sys.modules["psycopg"] = None
import moot.cli.daemon.process
from moot.actors import MootError, open_runtime

async def publish():
    async with open_runtime(".") as runtime:
        print((await runtime.pub("t", "x")).seq)

trio.run(publish)
pathlib.Path("config.toml").write_text('[storage]\\nurl = "postgresql:///moot?host=/nowhere"')
try:
    trio.run(publish)
except MootError as error:
    print(error.code, "moot[postgres]" in error.message)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.split() == ["1", "missing-extra", "True"]
