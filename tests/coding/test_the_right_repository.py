"""A coding queue works in its own repository and no other, wherever that has moved."""

import shutil

import pytest

from tests.support.coding import Project, host_in
from tests.support.repositories import in_folder
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first


def wait_until_it_asks_for_the_checkout(shell):
    def warning():
        return shell.client().queue("night").warning

    eventually(lambda: "moot queue move night" in warning())


def move_to(project, folder):
    project.folder = project.moot.folder = folder
    assert project.moot("queue", "move", "night").json["folder"] == str(folder)


@pytest.mark.parametrize("is_on_a_host", [False, True])
def test_tasks_from_another_repository_are_refused(project, moot, is_on_a_host):
    if is_on_a_host:
        host_in(project, moot, "gpu")
    flags = ["--host", "gpu"] * is_on_a_host
    project.create(*flags, check="")
    project.moot("queue", "pause", "night")
    blog = Project(moot, "blog")
    assert blog.create(*flags, check="", code=1).error["code"] == "name-taken"
    for shell in (blog.moot, blog.moot.session("writer")):
        refusal = shell("queue", "add", "night", "Post", code=1).error
        assert refusal["code"] == "other-repository"
    assert f"is for {project.folder}" in refusal["error"]
    assert "add --project default" in refusal["error"]
    blog.moot("queue", "add", "night", "Meant for the shop", "--project", "default")
    project.git("worktree", "add", "--quiet", "--detach", str(linked := moot.folder / "fix"))
    in_folder(moot, linked)("queue", "add", "night", "From a worktree")
    moot("queue", "add", "night", "From no repository")
    assert moot.client().queue("night").queue.waiting == 3


def test_a_task_whose_checkout_moves_under_it_waits_and_is_then_repaired_and_lands(project, moot):
    project.create("--attempts", "2", check=f"! grep BROKEN {project.folder}/list")
    first_run = "echo a > a; echo BROKEN > list; signal started; wait_for moved"
    project.add("a", f"if [ $RUN = 1 ]; then {first_run}; else echo fine > list; fi")
    project.wait_for("started")
    moved = project.folder.rename(moot.folder / "moved")
    project.signal("moved")
    wait_until_it_asks_for_the_checkout(moot)
    for _ in range(5):  # each tries again at once, and no number of tries may fail the task
        moot.with_env(TASKS=str(project.tasks))("queue", "resume", "night")
    move_to(project, moved)
    [task] = project.settle()
    assert (task.attempts, project.git("show", f"{task.commit}:a")) == (2, "a")
    assert "warning" not in project.moot("queue", "delete", "night").json
    assert project.worktrees() == []


def test_a_queue_goes_on_from_a_removed_worktree_but_never_in_another_repository(project, moot):
    main, linked = project.folder, moot.folder / "fix"
    project.git("worktree", "add", "--quiet", "--detach", str(linked))
    project.create("--cwd", str(linked), "--workers", "1")
    project.do("echo a > a")
    project.git("worktree", "remove", str(linked))
    project.git("init", "--quiet", "--initial-branch", "main", str(linked))
    project.git("commit", "--quiet", "--allow-empty", "--message", "Unrelated", folder=linked)
    project.add("b", "echo b > b")
    wait_until_it_asks_for_the_checkout(moot)
    assert "another repository" in moot("queue", "move", "night", str(linked), code=1).err
    move_to(project, main)
    project.settle()
    assert project.landed() == ["Task a", "Task b"]
    assert project.git("branch", folder=linked) == "* main"


def test_a_queue_goes_on_in_a_new_clone_and_keeps_the_files_that_only_it_has(project, moot):
    project.add_origin()
    project.create("--workers", "1")
    project.do("echo precious > a")
    clone = Project(moot, "clone", clone_of=moot.folder / "origin.git")
    assert "is still there" in clone.moot("queue", "move", "night", code=1).err
    shutil.rmtree(project.folder)
    move_to(project, clone.folder)
    assert project.do("echo b > b", "b").commit
    assert project.moot.text("queue", "show", "night").out.startswith("night: 1 landed, 1 missing")
    assert (project.worktrees()[0] / "a").read_text() == "precious\n"
