"""Making a coding queue, reading its report, merging its branch, and the night after."""

import os
import re
import subprocess
from contextlib import suppress

import pytest

from tests.support.coding import CHECK, Project, profile
from tests.support.waiting import TIMEOUT, eventually

pytestmark = pytest.mark.slow_after_first


def create_as_a_person(project, *flags, code=0):
    return project.moot.text("queue", "create", "night", *flags, "--", project.worker, code=code)


def test_create_tries_the_set_up_and_the_check_once_and_a_repeat_changes_nothing(project):
    project.write({"list": "unfinished", "new": ""})
    flags = ("--setup", 'echo setup >> "$TASKS/ran"', "--check", 'echo check >> "$TASKS/ran"')
    made = create_as_a_person(project, *flags)
    assert f"land on moot/night (from main) in {project.folder} once they pass the" in made.out
    assert "Workers will not see your 2 uncommitted changes." in made.out
    assert "Preparing main" in made.err
    assert "night exists already" in create_as_a_person(project, *flags).out
    assert project.lines("ran") == ["setup", "check"]
    assert project.create(code=1).error["code"] == "name-taken"


@pytest.mark.parametrize("flag", ["--check", "--setup"])
def test_a_failure_on_the_base_is_shown_and_pauses_the_queue_until_it_is_resumed(project, flag):
    failing = 'test -e "$TASKS/mended" || { echo no such module; exit 7; }'
    made = create_as_a_person(project, "--worktree", flag, failing, code=4)
    assert "failed with exit code 7.\n  | no such module" in made.out
    project.add("a", "echo a > a")
    stuck = project.moot("queue", "wait", "night", code=4).json
    assert (stuck["status"], "exit code 7" in stuck["detail"]) == ("stuck", True)
    project.signal("mended")
    project.moot("queue", "resume", "night")
    assert project.settle()[0].commit


def test_a_mistyped_check_is_put_right_by_creating_the_queue_again(project):
    project.create(check="pytset", code=4)
    project.add("a", "echo a > a")
    assert "pytset: not found" in project.moot.text("queue", "show", "night").out
    [first] = project.worktrees()
    project.create(check="test -e mended", code=4)
    project.create(check="test -e mended", code=4)
    project.commit({"mended": ""})
    assert project.create(check="test -e mended").json["baseline"]["state"] == "passed"
    assert project.settle()[0].commit
    eventually(lambda: len(project.worktrees()) == 1 and not first.exists())


def test_a_base_that_has_broken_since_the_last_night_pauses_the_queue_and_blames_no_task(project):
    project.create(check=f'echo ran >> "$TASKS/ran"; {CHECK}')
    project.do("echo a > a")
    project.do("echo b > b", "b")
    assert len(project.lines("ran")) == 3  # the base, and each change
    project.git("merge", "--quiet", "moot/night")
    project.commit({"oops": "BROKEN"})
    project.add("mend", "rm oops")
    stuck = project.moot("queue", "wait", "night", code=4).json["detail"]
    assert "exit code 1. That was before any task's change." in stuck
    assert project.runs("mend") == []
    project.moot("queue", "resume", "night")
    assert project.settle()[-1].commit


def test_a_person_who_adds_the_next_nights_tasks_is_told_how_it_begins(project):
    project.create()
    project.do("echo a > a")
    project.commit({"day": ""})
    project.git("commit", "--quiet", "--allow-empty", "--message", "Another")
    project.write({"list": "unfinished"})
    (project.tasks / "b.sh").touch()
    screen, terminal = os.openpty()
    person = project.moot.with_env(MOOT_AGENT_MODE="0")
    adding = person.spawn("queue", "add", "night", "Task b", stderr=terminal).process
    assert adding.wait(TIMEOUT) == 0
    os.close(terminal)
    told = ""
    with suppress(OSError):  # a terminal ends with an error, where a file has no more bytes
        while chunk := os.read(screen, 1 << 16):
            told += chunk.decode()
    os.close(screen)
    assert "moot/night goes on from where it was, and lacks 2 commits of main." in told
    assert "Workers will not see your 1 uncommitted change." in told
    project.settle()


def test_a_queue_of_another_repository_is_named_as_such(project, moot):
    project.create()
    blog = Project(moot, "blog")
    assert f"for {project.folder}." in blog.create(code=1).error["error"]


@pytest.mark.slow
def test_a_set_up_that_is_down_before_a_check_is_not_the_fault_of_the_change(project):
    project.create("--attempts", "1", "--setup", 'test ! -e "$TASKS/down" && test ! -e bad')
    assert "The set-up failed" in project.do("touch bad", "bad").cause
    project.add("good", "touch good; signal down")
    assert "The set-up failed" in project.moot("queue", "wait", "night", code=4).json["detail"]
    (project.tasks / "down").unlink()
    project.moot("queue", "resume", "night")
    eventually(project.landed)
    assert (project.landed(), len(project.runs("good"))) == (["Task good"], 1)


@pytest.mark.slow
def test_a_set_up_that_fails_in_the_night_costs_no_attempt(project):
    project.create(
        "--attempts", "1", "--setup", 'test ! -e "$TASKS/down" || { echo no network; exit 1; }'
    )
    project.signal("down")
    project.add("a", "echo a > a")
    assert "The set-up failed" in project.moot("queue", "wait", "night", code=4).json["detail"]
    assert "| no network" in project.moot.text("queue", "show", "night").out
    (project.tasks / "down").unlink()
    project.moot("queue", "resume", "night")
    assert project.moot("queue", "wait", "night").json["queue"]["landed"] == 1


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--base", "nonesuch"], "no branch or commit nonesuch"),
        (["--remote", "nonesuch"], "no remote named nonesuch"),
        (["--no-worktree"], "need worktrees"),
        (["--cwd", ".."], "not in a git repository"),
        (["--host", "a,b"], "--remote"),
        (["--allow", "rm *"], "no pattern"),
    ],
)
@pytest.mark.slow_after_first
def test_a_setting_that_cannot_work_is_refused_and_makes_no_queue(project, flags, words):
    assert words in project.create(*flags, code=1).err
    assert project.moot("queue", "list").json["queues"] == []


def test_only_who_may_choose_a_command_may_choose_a_check(project, moot):
    moot.configure(profile("scripted", project.worker))
    lead = project.moot.session("lead")
    for flag in ("--check", "--setup", "--allow", "--branch", "--remote"):
        refused = lead("queue", "create", "night", "--agent", "scripted", flag, "x", code=1)
        assert refused.error["code"] == "forbidden"
    assert lead("queue", "create", "night", "--agent", "scripted").json["unchecked"]


def test_work_starts_from_the_chosen_base_and_lands_on_the_chosen_branch(project):
    project.git("branch", "stable")
    project.commit({"newer": ""})
    project.create("--base", "stable", "--branch", "work/tonight")
    project.do("echo a > a")
    assert project.files("work/tonight") == {".gitignore", "README", "list", "a"}


def test_the_morning_fits_on_one_screen(project):
    project.create("--attempts", "1")
    scripts = {f"t{n}": f"echo {n} > t{n}" for n in range(8)} | {"idle": "true"}
    scripts |= {"red": "echo BROKEN > x", "crash": "exit 9"}
    scripts |= {"no": 'moot msg respond "$ID" --failed "There is no such API"; exit'}
    for name, script in scripts.items():
        project.add(name, script)
    tasks, person = project.settle(), project.moot.text

    shown = person("queue", "show", "night").out
    assert shown.startswith("night: 8 landed, 1 unchanged, 3 failed")
    assert re.search(
        rf"\n1 +landed +1 +{tasks[0].commit[:7]} +1 file \+1 -0 +Task t0 +Did t0", shown
    )
    for words in ("| ./x:BROKEN", "exited with code 9", "no such API", "git merge moot/night"):
        assert words in shown
    status = person("status").out
    assert "8 landed, 1 unchanged, 3 failed" in status
    summary = person("queue", "diff", "night", "--stat").out
    assert "moot/night is 8 commits ahead of main" in summary
    assert max(text.count("\n") for text in (shown, status, summary)) <= 36

    patch = person("queue", "diff", "night").out
    subprocess.run(
        ["git", "apply", "--index"], input=patch.encode(), cwd=project.folder, check=True
    )
    assert project.git("write-tree") == project.git("rev-parse", "moot/night^{tree}")
    assert "changed nothing" in person("queue", "diff", "night", "9").err
    assert "from 1 to 12" in person("queue", "diff", "night", "13", code=1).err


def test_the_report_says_when_changes_landed_unchecked(project):
    project.create(check="")
    project.do("echo a > a")
    for command in (["queue", "show", "night"], ["status"], ["queue", "wait", "night"]):
        assert "1 landed unchecked" in project.moot.text(*command).out


@pytest.mark.parametrize("how", ["merged", "squashed", "squashed and edited", "deleted"])
@pytest.mark.slow
def test_the_night_after_a_merge_starts_from_the_base_again(project, how):
    project.create()
    first = project.do("echo a > a")
    project.do("echo b >> a", "b")
    project.commit({"day": ""})
    project.git("merge", "--quiet", "--squash" if "squashed" in how else "--no-edit", "moot/night")
    if "squashed" in how:
        project.git("commit", "--quiet", "--message", "The night's work")
    if how == "squashed and edited":
        project.commit({"a": "rewritten\n"})
    if how == "deleted":
        project.git("branch", "--delete", "moot/night")
    project.do("cp day night", "c")
    assert project.git("rev-parse", "moot/night^") == project.git("rev-parse", "main")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "--quiet", "--prune=now")
    assert project.moot("queue", "diff", "night", "1").json["commit"] == first.commit


@pytest.mark.parametrize(
    ("other_file", "message"), [("list", ["--no-edit"]), ("b", ["--message", "The night's work"])]
)
@pytest.mark.slow
def test_a_squash_in_which_a_conflict_was_resolved_counts_as_a_merge(project, other_file, message):
    project.create()
    project.do("echo agent > list")
    project.do(f"echo more >> {other_file}", "b")
    project.commit({"list": "mine\n"})
    project.git("merge", "--squash", "--strategy-option", "ours", "moot/night")
    project.write({"list": "both\n"})
    project.git("commit", "--quiet", "--all", *message)
    project.do("touch c", "c")
    assert project.git("rev-parse", "moot/night^") == project.git("rev-parse", "main")


def test_the_night_after_goes_on_from_a_branch_that_was_merged_only_in_part(project):
    project.create()
    first = project.do("echo a > a")
    project.do("echo b > b", "b")
    project.git("cherry-pick", first.commit)
    project.commit({"b": "in conflict\n"})
    project.moot("queue", "delete", "night")
    project.create(check=f"true; {CHECK}")
    project.do("echo c > c", "c")
    assert project.landed() == ["Task a", "Task b", "Task c"]


def test_two_projects_each_have_a_queue_of_the_same_name(project, moot):
    blog = Project(moot, "blog")
    for each in (project, blog):
        each.moot("project", "init")
        each.create()
        each.add(each.folder.name, f"echo work > {each.folder.name}")
    for each in (project, blog):
        each.moot("queue", "wait", "night")
        assert each.landed() == [f"Task {each.folder.name}"]
