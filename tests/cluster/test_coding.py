"""Coding queues on PostgreSQL, with real git, through a change of leader."""

from contextlib import ExitStack, closing

import pytest

from moot.storage.postgres import opening
from moot.storage.store import Store
from tests.support.coding import CHECK, Project
from tests.support.waiting import eventually

from .services import role_at
from .test_standbys import home_on


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_night_goes_on_after_its_leader_is_killed(tmp_path, database_url, comes_back):
    """The two daemons share a disk. The first stands by afterwards, or else is lost for good."""
    with ExitStack() as stack:
        settings = f'[liveness]\nhost_lease = "{60 if comes_back else 3}s"\n'
        one, two = (home_on(stack, tmp_path, database_url, settings) for _ in range(2))
        one("daemon", "start")
        two("daemon", "start")
        project = Project(one)
        gate = 'touch "$TASKS/in"; until [ -e "$TASKS/go" ]; do sleep 0.02; done'
        project.create(check=f"if [ -e checked ]; then {gate}; fi; {CHECK}")
        first = project.add("checked", "touch checked")
        project.add("mended", "wait_for go; if [ $RUN = 1 ]; then echo BROKEN; fi > mended")
        project.add("after", "cp checked after", "--after", first)
        project.wait_for("in")

        one.kill_daemon()
        eventually(lambda: role_at(two.home) == "leader")
        project.moot.home = two.home
        project.moot.env = project.moot.env | {"MOOT_HOME": str(two.home)}
        if comes_back:
            one("daemon", "start")
        project.signal("go")
        tasks = project.settle()
        project.assert_record_matches_git(tasks)
        assert sorted(project.landed()) == ["Task after", "Task checked", "Task mended"]
        assert "a/mended b/mended" in project.moot("queue", "diff", "night").json["text"]
        project.moot("queue", "delete", "night")
        assert project.worktrees() == []


def test_the_tasks_of_a_format_2_fleet_are_numbered(postgres, database, database_url, monkeypatch):
    with monkeypatch.context() as format_2:
        format_2.setattr(opening, "FORMAT", 2)
        Store.for_writing(database_url).close()
    asked = "'q', 'operator', 'operator', '', 0, 0"
    for sql in (
        f"""INSERT INTO tasks (id, queue, asker_id, asker_name, created_at, hops, origin,
                is_delayed, is_blocked, meta, body)
            SELECT printf('req_%016x', n), {asked}, false, false, '{{}}', '' FROM (
                VALUES (10), (30)) AS serials (n)""",
        f"""INSERT INTO task_lists VALUES (20, {asked}, 0, '[]', '{{}}', '["a", "b"]')""",
    ):
        postgres.sql(f"SET search_path = moot; {sql}", database=database)
    with closing(Store.for_writing(database_url)) as store:
        store.begin(0)
        assert [task.number for task in store.tasks.oldest("q", 10)] == [1, 4]
        assert store.tasks.take_list("q").number == 2
