import gzip
import json
from contextlib import closing

import apsw
import pytest
import trio

from moot.actors.base.home import Home
from moot.cli.daemon.backups import restore
from moot.storage.schema import MIGRATIONS
from moot.storage.store import Store
from tests.support.virtual import Agents, open_virtual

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


async def test_the_runs_and_pids_of_format_1_belong_to_this_machine(tmp_path, autojump_clock):
    home = Home(tmp_path)
    (tmp_path / "moot.db").write_bytes(gzip.decompress(sample_of(1)[0].read_bytes()))
    with closing(apsw.Connection(home.database)) as old:
        old.execute("UPDATE sessions SET pid = 7 WHERE name = 'peer'")
    async with open_virtual(tmp_path):
        with Store.for_inspecting(home.database) as store:
            machines = [store.sessions.named(name).machine for name in ("peer", "crashed")]
            assert machines == [home.machine_id(), ""]
            assert [run.machine for run in store.runs.all()] == [home.machine_id()]


async def test_a_restored_backup_of_format_1_keeps_its_variables(tmp_path, autojump_clock):
    """The restore applies the migrations, and leaves the rest of the upgrade to the runtime."""
    home, agents = tmp_path / "home", Agents()
    (tmp_path / "backup").write_bytes(gzip.decompress(sample_of(1)[0].read_bytes()))
    restore(Home(home), str(tmp_path / "backup"))
    agents.scripts["crashed"] = None
    async with open_virtual(home, agents) as runtime:
        assert not any(b'"A=b"' in path.read_bytes() for path in home.glob("moot.db*"))
        await runtime.send("crashed", "Go", revive=True)
        await trio.sleep(1)
    assert agents.launches[0].env == ("A=b",)


@pytest.mark.parametrize(
    ("cause", "state"),
    [("It comes after req_1, which failed.", "waiting"), ("After 3 attempts: It died.", "failed")],
)
async def test_a_task_of_format_2_is_reopened_only_if_its_dependency_failed_it(
    tmp_path, autojump_clock, cause, state
):
    (tmp_path / "moot.db").write_bytes(gzip.decompress(sample_of(2)[0].read_bytes()))
    with closing(apsw.Connection(str(tmp_path / "moot.db"))) as old:
        (held,), (failed,) = old.execute("SELECT id FROM tasks WHERE state != 'done' ORDER BY id")
        old.execute("UPDATE tasks SET state = 'failed', cause = ? WHERE id = ?", (cause, failed))
        old.execute("INSERT INTO dependencies VALUES (?, ?, false)", (failed, held))
        old.execute("UPDATE queues SET waiting = 0, failed = 1")
    async with open_virtual(tmp_path) as runtime:
        await (await runtime.acting_as("peer")).respond(held, "Done")
        assert (await runtime.queue("night")).tasks[-1].state == state
