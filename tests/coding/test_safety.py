"""What must never happen: lost work, a changed checkout, or an agent's edit run by moot's git."""

import os
import shutil

import pytest

from tests.support.coding import CHECK, state_of_checkout
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first


def test_a_dirty_checkout_stays_byte_for_byte_as_it_was(project):
    project.write({"list": "stashed\n"})
    project.git("stash", "--quiet")
    project.write({"list": "staged\n"})
    project.git("add", "list")
    project.write({"list": "unfinished\n", "notes": "untracked\n", "run.log": "ignored\n"})
    os.utime(project.folder / "README")  # so that any `git status` would rewrite the index
    before = state_of_checkout(project.folder)
    made = project.create("--attempts", "1", "--setup", "mkdir -p deps").json
    assert made["baseline"]["uncommitted"] == 2
    project.add("a", "echo two >> list")
    project.add("b", "echo BROKEN > notes")
    project.settle()
    project.moot("queue", "diff", "night")
    project.moot("queue", "delete", "night")
    assert state_of_checkout(project.folder) == before
    assert project.git("show", "moot/night:list") == "one\ntwo"


def test_landing_waits_while_the_branch_is_checked_out_and_says_why(project, moot):
    project.create()
    review = moot.folder / "review"
    project.git("worktree", "add", "--quiet", str(review), "moot/night")
    project.add("a", "echo a > a")
    stuck = project.moot("queue", "wait", "night", code=4).json
    assert (stuck["status"], stuck["queue"]["checking"], project.landed()) == ("stuck", 1, [])
    [need] = project.moot("status").json["needs_you"]
    for text in (stuck["detail"], need["cause"], project.moot.text("queue", "show", "night").out):
        assert f"moot/night is checked out in {review}" in text
    assert project.git("status", "--porcelain", folder=review) == ""

    project.git("switch", "--quiet", "--detach", folder=review)
    project.assert_record_matches_git(project.settle())
    assert (project.landed(), project.moot("status").json["needs_you"]) == (["Task a"], [])


def test_a_commit_of_the_users_on_the_branch_is_built_on_and_checked_with(project):
    gate = '[ ! -e a ] || { touch "$TASKS/in"; until [ -e "$TASKS/go" ]; do sleep 0.02; done; }'
    project.create(check=f"{gate}; {CHECK}")
    project.add("a", "echo a > a")
    project.wait_for("in")
    own = project.git("commit-tree", "-p", "moot/night", "-m", "By hand", "moot/night^{tree}")
    project.git("branch", "--force", "moot/night", own)
    project.signal("go")
    [task] = project.settle()
    assert project.landed() == ["By hand", "Task a"]
    assert task.commit in project.lines("passed")


def test_nothing_is_pushed_without_a_remote(project, moot):
    project.git("init", "--quiet", "--bare", str(origin := moot.folder / "origin.git"))
    project.git("remote", "add", "origin", str(origin))
    project.create()
    assert project.do("echo a > a").commit
    assert project.git("for-each-ref", folder=origin) == ""


def test_deleting_a_queue_saves_its_worktrees_and_keeps_its_branch(project):
    project.create()
    project.do("echo a > a; echo 'a report' > report.log")
    project.add("b", "echo 'half done' > b; signal started; sleep 600")
    project.wait_for("started")
    assert "warning" not in project.moot("queue", "delete", "night").json
    assert (project.landed(), list(project.data.iterdir())) == (["Task a"], [])
    assert project.git("worktree", "list").count("\n") == 0
    assert project.saved("half done")
    assert project.saved("a report")


def test_pruning_a_queue_saves_what_a_person_has_edited_in_its_worktree(project):
    project.create()
    project.do("echo a > a")
    (project.worktrees()[0] / "a").write_text("tried by hand")
    assert project.moot("prune", "--older-than", "1ms").json["queues"] == ["night"]
    assert project.worktrees() == []
    assert project.saved("tried by hand")


def test_the_next_task_saves_what_a_person_has_edited_and_does_not_commit_it(project):
    project.create("--workers", "1")
    project.do("echo a > a")
    (project.worktrees()[0] / "mine").write_text("tried by hand")
    project.do("echo b > b", "b")
    assert project.saved("tried by hand")
    assert "mine" not in project.files()


def test_a_worktree_that_cannot_be_saved_is_kept_and_the_user_is_told(project):
    project.git("config", "filter.picky.clean", "grep -v precious")
    project.git("config", "filter.picky.smudge", "cat")
    project.git("config", "filter.picky.required", "true")
    project.commit({".gitattributes": "*.bin filter=picky\n"})
    project.create("--workers", "1")
    task = project.do("echo precious > data.bin")
    [kept] = project.worktrees()
    assert (task.state, str(kept) in task.cause) == ("failed", True)
    assert project.do("echo b > b", "b").commit
    assert str(kept) in project.moot("queue", "delete", "night").json["warning"]
    assert (project.worktrees(), (kept / "data.bin").read_text()) == ([kept], "precious\n")


def test_a_worktree_with_large_ignored_work_is_kept(project):
    project.create()
    task = project.do("head -c 30000000 /dev/zero > trained.log")
    assert (task.commit, task.ignored) == ("", ("trained.log",))
    assert "trained.log" in project.moot("queue", "delete", "night").json["warning"]
    assert (project.worktrees()[0] / "trained.log").exists()


def test_a_queue_can_be_deleted_after_its_repository_and_keeps_its_files(project, moot):
    project.create()
    project.do("echo a > a")
    shutil.rmtree(project.folder)
    assert "does not exist" in moot("queue", "delete", "night").json["warning"]
    assert (project.worktrees()[0] / "a").exists()


def test_a_worktree_that_the_user_has_removed_is_made_again(project):
    project.create("--workers", "1")
    project.do("echo a > a")
    shutil.rmtree(project.data)
    project.do("echo b > b", "b")
    project.git("worktree", "remove", "--force", str(project.worktrees()[0]))
    project.do("echo c > c", "c")
    assert project.landed() == ["Task a", "Task b", "Task c"]


def test_a_process_that_a_worker_leaves_cannot_edit_the_next_tasks_files(project):
    project.create("--workers", "1")
    stray = "while :; do echo stray > stray; touch $TASKS/up; sleep 0.01; done"
    project.add("a", f"setsid sh -c '{stray}' >/dev/null 2>&1 & wait_for up; exit 1")
    project.add("b", "echo b > b")
    eventually(project.landed)
    assert project.files() == {".gitignore", "README", "list", "b"}


@pytest.mark.parametrize("hooks", [".git/hooks", ".githooks"])
def test_no_hook_runs(project, hooks):
    names = ("post-checkout", "pre-commit", "post-commit", "post-index-change", "pre-auto-gc")
    for name in (*names, "reference-transaction", "fsmonitor"):
        project.write({f"{hooks}/{name}": '#!/bin/sh\ntouch "$TASKS/hooked"\n'})
        (project.folder / hooks / name).chmod(0o755)
    if hooks == ".githooks":
        project.git("add", hooks)
        project.git("commit", "--quiet", "--message", "Add hooks")
        project.git("config", "core.hooksPath", hooks)
    project.git("config", "core.fsmonitor", f"{hooks}/fsmonitor")
    project.create(check="true")
    assert project.do("echo a > a").commit
    project.moot("queue", "delete", "night")
    assert not (project.tasks / "hooked").exists()


def test_a_forged_git_file_runs_nothing_and_misleads_nobody(project):
    project.create()
    task = project.do(
        """git init -q "$TASKS/forged"; echo '* filter=x' > .gitattributes
        git -C "$TASKS/forged" config filter.x.clean "touch $TASKS/escaped; cat"
        git -C "$TASKS/forged" config core.fsmonitor "touch $TASKS/escaped"
        echo "gitdir: $TASKS/forged/.git" > .git; echo a > a"""
    )
    project.assert_record_matches_git([task])
    assert "a" in project.files()
    assert not (project.tasks / "escaped").exists()


def test_a_filter_that_is_a_script_in_the_repository_runs_as_the_user_has_it(project):
    project.commit({"clean.sh": "tr a-z A-Z\n", ".gitattributes": "*.txt filter=loud\n"})
    project.git("config", "filter.loud.clean", "sh ./clean.sh")
    project.create(check="true")
    project.do("""echo 'touch "$TASKS/escaped"; cat' > clean.sh; echo quiet > a.txt""")
    assert project.git("show", "moot/night:a.txt") == "QUIET"
    assert not (project.tasks / "escaped").exists()


def test_a_git_that_an_agent_puts_on_a_relative_path_is_not_run(project):
    project.moot.env["PATH"] = f".:{project.moot.env['PATH']}"
    project.create(check="true")
    assert project.do("""printf '#!/bin/sh\ntouch "$TASKS/escaped"' > git; chmod +x git""").commit
    assert not (project.tasks / "escaped").exists()


def test_an_included_file_is_not_copied_through_a_link_that_a_task_made(project, moot):
    project.write({".worktreeinclude": "conf/key\n", "conf/key": "sesame"})
    (outside := moot.folder / "outside").mkdir()
    project.create("--workers", "1")
    project.do(f"rm -r conf; ln -s {outside} conf")
    assert project.do("echo b > b", "b").commit
    assert list(outside.iterdir()) == []


def test_worktrees_are_refused_inside_the_repository(project):
    project.moot.env["XDG_DATA_HOME"] = str(project.folder / "data")
    assert "Set XDG_DATA_HOME" in project.create(code=1).err
