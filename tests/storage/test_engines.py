"""What can be checked of PostgreSQL's side without a server."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from moot.storage import schema


@pytest.mark.parametrize(("engine", "first"), [("sqlite", 1), ("postgres", 2)])
def test_every_migration_file_is_applied(engine, first):
    files = Path(schema.__file__).parent.glob(f"{engine}/migrations/*")
    assert sorted(int(file.stem) for file in files) == list(range(first, schema.FORMAT + 1))


@pytest.mark.parametrize("number", range(3, schema.FORMAT + 1))
def test_a_migration_changes_the_same_things_on_both_engines(number):
    """tests/cluster/test_schema.py compares the outcome in full, but needs a server."""

    def changes(engine):
        script = schema.read_migration(engine, number)
        return re.findall(r"^(?:ALTER TABLE \w+ \w+ \w+|CREATE \w+|UPDATE) \w+", script, re.M)

    shared = [change for change in changes("postgres") if "encrypted_secrets" not in change]
    assert shared == changes("sqlite")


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
