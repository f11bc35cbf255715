"""After `kill -9` at any step, each task has landed exactly once or not at all."""

import os
import shutil
import signal
from itertools import count

import pytest

from tests.durability.depth import EVERY_FAULT
from tests.support.coding import CHECK
from tests.support.shell import is_alive
from tests.support.waiting import eventually

# It stands in for git, and strikes at the numbered call among those that match a pattern.
_GIT = r"""
if [ -e "$TASKS/armed" ] && [ -z "$MOOT_WORKTREE" ] && echo " $* " | grep -qE "$STEPS"; then
    echo "$*" | sed 's/-c [^ ]* //g' >> "$TASKS/steps"
    if [ $(wc -l < "$TASKS/steps") = $(cat "$TASKS/armed") ]; then
        mv "$TASKS/armed" "$TASKS/struck"
        case $VICTIM in
            daemon) kill -9 $PPID ;;  # git goes on as an orphan
            git) "$GIT" "$@"; kill -9 $$ ;;  # its work is done, but nobody hears of that
            both) kill -9 $PPID $$ ;;
        esac
    fi
fi
exec "$GIT" "$@"
"""
_WRITES = " (read-tree|update-index|write-tree|commit-tree|update-ref|worktree add) "


@pytest.mark.timeout(1800 if EVERY_FAULT else 300)
@pytest.mark.parametrize("victim", ["daemon", "git", *["both"] * EVERY_FAULT])
def test_a_kill_at_each_step_from_start_to_landing(project, moot, victim):
    env, steps = project.moot.env, project.tasks / "steps"
    (moot.folder / "bin").mkdir()
    moot.script("bin/git", _GIT)
    env |= {"GIT": shutil.which("git"), "PATH": f"{moot.folder}/bin:{env['PATH']}"}
    env |= {"VICTIM": victim, "STEPS": "." if EVERY_FAULT else _WRITES}
    project.create("--workers", "1", "--attempts", "1")
    struck = []
    for step in count(1):
        steps.write_text("")
        (project.tasks / "armed").write_text(str(step))
        project.add(f"t{step}", "echo $NAME >> list")
        eventually(lambda: (project.tasks / "struck").exists() or len(project.landed()) == step)  # noqa: B023
        tasks = eventually(lambda: _settled(project))
        project.assert_record_matches_git(tasks)
        assert project.git("show", "moot/night:list").split()[1:] == [
            f"t{n + 1}" for n in range(step)
        ]
        if (project.tasks / "armed").exists():
            break
        (project.tasks / "struck").unlink()
        struck.append(project.lines("steps")[step - 1])
    assert any("refs/heads/moot/night" in line and "update-ref" in line for line in struck)
    assert all(len(project.runs(f"t{n + 1}")) == 1 for n in range(step))
    project.git("fsck", "--no-dangling")


def _settled(project):
    """Each command starts the daemon again, if it is down."""
    result = project.moot("queue", "wait", "night", "--timeout", "1s", code=None)
    return result.code == 0 and project.settle()


def test_a_check_dies_with_the_daemon_and_is_run_again(project):
    hang = 'if [ -e a ] && [ ! -e "$TASKS/pid" ]; then echo $$ > "$TASKS/pid"; sleep 600; fi'
    project.create(check=f"{hang}; {CHECK}")
    project.add("a", "echo a > a")
    [pid] = eventually(lambda: project.lines("pid"))
    project.moot.kill_daemon()
    eventually(lambda: not is_alive(int(pid)))
    project.moot("daemon", "start")
    [task] = project.settle()
    project.assert_record_matches_git([task])
    assert (task.attempts, project.landed()) == (1, ["Task a"])


@pytest.mark.parametrize(("answer", "attempts"), [(":", 2), ('moot msg respond "$ID" Did', 1)])
def test_a_runner_is_killed_before_or_after_the_answer(project, answer, attempts):
    project.create()
    first = f'{answer}; echo $PPID > "$TASKS/runner"; sleep 600'
    project.add("a", f"echo a >> list; if [ $RUN = 1 ]; then {first}; fi")
    [runner] = eventually(lambda: project.lines("runner"))
    os.kill(int(runner), signal.SIGKILL)
    [task] = project.settle()
    project.assert_record_matches_git([task])
    assert (task.attempts, project.git("show", "moot/night:list")) == (attempts, "one\na")
    assert len(project.moot.processes()) == 1


def test_the_lock_of_a_git_that_was_killed_does_not_block_the_branch(project):
    project.create()
    (lock := project.folder / ".git/refs/heads/moot/night.lock").touch()
    os.utime(lock, (0, 0))
    assert project.do("echo a > a").commit
