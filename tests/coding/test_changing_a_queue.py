"""`queue set`, `queue retry --failed` and `queue resume`, with real git and processes."""

import pytest

from tests.support.coding import Project

pytestmark = pytest.mark.slow


def test_a_night_goes_on_with_a_new_check_a_note_and_a_new_key(project):
    moot = project.moot
    project.create("--attempts", "1", check="test ! -e key")
    assert project.do('echo "$KEY" > key').state == "failed"
    broken = moot("queue", "set", "night", "--check", "false", code=4).json
    assert (broken["paused"], broken["attempts"]) == (True, 1)
    moot("queue", "set", "night", "--check", 'test "$KEY" = new', code=4)
    elsewhere = Project(moot, "blog")
    refusal = moot("queue", "set", "night", "--cwd", str(elsewhere.folder), code=1)
    assert "another repository" in refusal.error["error"]
    assert moot("queue", "retry", "night", "--failed", "--note", "Mind the gap").json["count"] == 1
    variables = {"KEY": "new", "TASKS": str(project.tasks), "XDG_DATA_HOME": str(project.tasks)}
    elsewhere.moot.with_env(**variables)("queue", "resume", "night")
    assert project.settle()[0].commit
    assert project.git("show", "moot/night:key") == "new"
    assert "Mind the gap" in project.prompt("a", run=2)
    assert len({folder for _, folder in project.runs("a")}) == 1


def test_the_report_of_earlier_tasks_stays_true(project):
    def change(*flags, command="show"):
        project.moot("queue", "set", "night", *flags)
        return project.moot.text("queue", command, "night").out

    project.create(check="")
    project.do("echo a > a")
    for flag in ("--base", "--remote"):
        refusal = project.moot("queue", "set", "night", flag, "nosuch", code=1)
        assert "Nothing was changed" in refusal.error["error"]
    shown = change("--branch", "other", "--check", "true")
    assert shown.startswith("night: 1 landed unchecked (4 workers, 3 attempts)")
    assert "1 task landed on moot/night before" in shown
    project.do("echo b > b", name="b")
    shown = change("--clear", "check", command="wait")
    assert shown.startswith("night: 1 landed, 1 landed unchecked\n")
    project.git("branch", "--delete", "--force", "moot/night")
    shown = project.moot.text("queue", "show", "night").out
    assert shown.startswith("night: 1 landed, 1 missing (")
    assert "moot/night was deleted" in shown
    assert change("--no-worktree").startswith("night: 2 done (")
