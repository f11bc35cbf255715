"""`queue show` calls a task landed only while the branch or its base has the task's change."""

import re

import pytest


def report(project, command="show"):
    return project.moot.text("queue", command, "night").out


def land_two_tasks(project):
    project.create("--workers", "1", check="")
    project.add("a", "echo a > a")
    project.add("b", "echo b > b")
    return project.settle()


def test_the_work_of_a_deleted_branch_is_missing_and_can_be_brought_back(project):
    land_two_tasks(project)
    project.git("branch", "--delete", "--force", "moot/night")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("worktree", "remove", "--force", str(project.worktrees()[0]))
    project.git("gc", "--quiet", "--prune=now")
    shown = report(project)
    assert shown.startswith("night: 2 missing (")
    assert re.search(r"\n1 +missing ", shown)
    assert "git merge" not in shown
    assert report(project, "wait").startswith("night: 2 missing\n")
    project.git(*re.search(r"git (cherry-pick .*)", shown)[1].split())
    assert project.files("main") >= {"a", "b"}
    assert report(project).startswith("night: 2 landed")


@pytest.mark.slow
def test_a_rewritten_branch_is_reported_as_it_is(project):
    first, second = land_two_tasks(project)
    project.git("rebase", "--quiet", "--onto", "main", first.commit, "moot/night")
    view = project.moot("queue", "show", "night").json
    assert view["queue"]["missing"] == [{"number": 1, "commit": first.commit}]
    assert (view["queue"]["landed"], view["tasks"][0]["missing"]) == (1, True)
    assert view["tasks"][1]["commit"] == project.git("rev-parse", "moot/night") != second.commit
    project.git("commit", "--quiet", "--amend", "--message", "In other words")
    assert report(project).startswith("night: 1 landed unchecked, 1 missing (")


@pytest.mark.slow
def test_a_branch_that_was_squashed_and_deleted_has_still_landed(project):
    land_two_tasks(project)
    project.git("merge", "--quiet", "--squash", "moot/night")
    project.git("commit", "--quiet", "--message", "The night's work")
    project.commit({"a": "edited since\n"})
    project.git("branch", "--delete", "--force", "moot/night")
    shown = report(project)
    assert (shown.startswith("night: 2 landed unchecked ("), "git merge" in shown) == (True, False)
    project.folder.rename(project.folder.with_name("moved"))
    project.moot.folder = project.tasks
    assert "cannot tell whether that work is still on the branch" in report(project)
