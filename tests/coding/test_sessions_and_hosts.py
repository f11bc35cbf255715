"""A session's own worktree, and coding queues on other machines."""

import pytest

from tests.support.coding import CHECK, host_in, profile, state_of_checkout
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first

EDIT = ("--", "sh", "-c", 'echo "$PWD" >> where; cat .env >> size; moot session return Done')


def test_a_delegated_task_gets_a_worktree_and_its_work_is_on_its_branch(project):
    project.write({".worktreeinclude": ".env\n", ".env": "7", "list": "unfinished"})
    before = state_of_checkout(project.folder)
    project.moot("request", "Edit", "--name", "fix", "--worktree", *EDIT)
    assert project.files("moot/fix") == {".gitignore", "README", "list", "where", "size"}
    [worktree] = project.data.glob("*/fix")
    assert project.git("show", "moot/fix:where") == str(worktree)
    assert project.git("status", "--porcelain", folder=worktree) == "?? .env"

    project.moot("session", "resume", "fix", "Once more")
    eventually(lambda: len(project.landed("moot/fix")) == 2)
    eventually(lambda: project.moot("session", "show", "fix").json["state"] == "ended")
    (worktree / "mine").write_text("tried by hand")
    project.moot("session", "delete", "fix")
    assert (list(project.data.iterdir()), len(project.landed("moot/fix"))) == ([], 2)
    assert project.saved("tried by hand")
    assert state_of_checkout(project.folder) == before


def test_a_terminal_session_works_on_its_branch_and_moot_commits_nothing_there(project):
    script = 'git branch --show-current > "$TASKS/branch"; echo draft > draft'
    project.moot("run", "--detach", "--name", "api", "--worktree", "--", "sh", "-c", script)
    eventually(lambda: project.moot("session", "show", "api").json["state"] == "ended")
    assert (project.lines("branch"), project.landed("moot/api")) == (["moot/api"], [])
    assert [path.parent.name for path in project.data.glob("*/*/draft")] == ["api"]


def test_a_session_whose_branch_is_checked_out_elsewhere_does_not_start(project):
    project.git("switch", "--quiet", "--create", "moot/fix")
    notice = project.moot("request", "Edit", "--name", "fix", "--worktree", *EDIT, code=4)
    assert f"checked out in {project.folder}" in notice.json["notice"]["detail"]
    assert project.git("status", "--porcelain") == ""


def test_on_one_host_the_repository_and_the_branch_are_there(project, moot):
    machine, clone = host_in(project, moot, "gpu")
    project.create("--host", "gpu")
    project.add("a", "echo a > a; signal started; wait_for go")
    project.add("b", "echo BROKEN > b")
    project.wait_for("started")
    machine.kill_host()
    project.signal("go")
    machine.start_host()
    assert [task.state for task in project.settle()] == ["done", "failed"]
    assert (clone.landed(), project.git("branch")) == (["Task a"], "* main")
    assert "+BROKEN" in project.moot("queue", "diff", "night", "2").json["text"]
    project.moot("queue", "delete", "night")
    assert list(clone.data.iterdir()) == []


def test_a_host_runs_no_check_unless_it_allows_commands(project, moot):
    _, clone = host_in(project, moot, "gpu", config=profile("scripted", project.worker))
    flags = ("queue", "create", "night", "--host", "gpu", "--agent", "scripted")
    assert project.moot(*flags, "--check", "true", code=1).error["code"] == "forbidden"
    project.moot(*flags)
    project.do("echo a > a")
    assert clone.landed() == ["Task a"]


def test_two_hosts_land_on_a_remote_and_one_may_be_lost(project, moot):
    moot.configure('[liveness]\nhost_lease = "3s"')
    project.add_origin()
    hosts = dict(zip("ab", (host_in(project, moot, name) for name in "ab"), strict=True))
    stuck = 'echo "$MOOT_HOME" > "$TASKS/stuck"; sleep 600'
    hang = f'if [ -e last ] && [ ! -e "$TASKS/stuck" ]; then {stuck}; fi'
    project.create("--host", "a,b", "--remote", "origin", check=f"{hang}; {CHECK}")
    first = project.add("first", "wait_for second; echo first > first")
    project.add("second", "signal second; echo second > second")
    project.add("third", "cp first third", "--after", first)
    project.add("red", "echo BROKEN > red")
    project.settle()
    assert (
        len(
            {
                folder.split("/.local")[0]
                for n in ("first", "second")
                for _, folder in project.runs(n)
            }
        )
        == 2
    )

    project.add("last", "touch last")
    [home] = eventually(lambda: project.lines("stuck"))
    next(machine for machine, _ in hosts.values() if str(machine.home) == home).kill_host()
    tasks = project.settle()
    assert [task.state for task in tasks] == ["done", "done", "done", "failed", "done"]
    assert "+BROKEN" in project.moot("queue", "diff", "night", "4").json["text"]
    project.git("fetch", "--quiet", "origin")
    project.assert_record_matches_git(tasks, "origin/moot/night")
    assert [clone.git("branch") for _, clone in hosts.values()] == ["* main"] * 2
