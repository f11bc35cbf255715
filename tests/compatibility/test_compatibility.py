import gzip
import json
from contextlib import closing

import apsw
import pytest

from moot.storage.schema import MIGRATIONS
from moot.storage.store import Store
from tests.support.virtual import open_virtual

from .stored import replay, sample_of

# The newest format has no stored database until it is released.
VERSIONS = [
    n for n in range(1, len(MIGRATIONS) + 1) if n < len(MIGRATIONS) or sample_of(n)[0].exists()
]


def trimmed(actual, expected):
    """`actual` without the keys that a later release has added."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: trimmed(actual[key], expected[key]) for key in actual.keys() & expected.keys()}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(trimmed, actual, expected))
    return actual


@pytest.mark.parametrize("version", VERSIONS)
async def test_a_database_of_every_format_opens_whole(tmp_path, autojump_clock, version):
    calls, expected = map(list, zip(*json.loads(sample_of(version)[1].read_text()), strict=True))
    assert trimmed(await replay(tmp_path, version, calls), expected) == expected


@pytest.mark.parametrize("version", VERSIONS)
def test_an_old_database_ends_with_the_schema_of_a_new_one(tmp_path, version):
    def schema_of(path):
        Store.for_writing(str(path)).close()
        connection = apsw.Connection(str(path))
        schema = sorted(connection.execute("SELECT name, sql FROM sqlite_schema"))
        connection.close()
        return schema

    (tmp_path / "old").write_bytes(gzip.decompress(sample_of(version)[0].read_bytes()))
    assert schema_of(tmp_path / "old") == schema_of(tmp_path / "new"), "append a migration"


async def test_tasks_of_format_2_are_numbered_in_order_also_those_in_a_list(
    tmp_path, autojump_clock
):
    (tmp_path / "moot.db").write_bytes(gzip.decompress(sample_of(2)[0].read_bytes()))
    with closing(apsw.Connection(str(tmp_path / "moot.db"))) as old:
        [(first,)] = old.execute("SELECT min(id) FROM tasks")
        listed = (int(first[4:], 16) - 10, "night", "operator", "operator", "", 0, 0, 0, "[]", "{}")
        old.execute(f"INSERT INTO task_lists VALUES ({'?, ' * 10}?)", (*listed, '["a", "b"]'))
        old.execute("UPDATE queues SET waiting = waiting + 2")
    async with open_virtual(tmp_path) as runtime:
        await runtime.add_tasks("night", "new\nnewer", lines=True)
        view = await runtime.queue("night")
    in_order = ["a", "b", "done", "held", "waiting", "new", "newer"]
    assert [(task.number, task.excerpt) for task in view.tasks] == list(enumerate(in_order, 1))
    assert view.queue.branch == ""
