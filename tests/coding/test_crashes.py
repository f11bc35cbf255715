"""After `kill -9` at any step, each task has landed exactly once or not at all."""

import os
import shutil
import signal
from itertools import count

import pytest

from tests.durability.depth import EVERY_FAULT
from tests.support.coding import CHECK, host_in
from tests.support.shell import is_alive
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first

# It stands in for git, and strikes at the numbered call among those that match a pattern.
_GIT = r"""
if [ -e "$TASKS/armed" ] && [ -z "$MOOT_WORKTREE" ] && echo " $* " | grep -qE "$STEPS"; then
    echo "$*" | sed 's/-c [^ ]* //g' >> "$TASKS/steps"
    if [ $(wc -l < "$TASKS/steps") = $(cat "$TASKS/armed") ]; then
        mv "$TASKS/armed" "$TASKS/struck"
        case $VICTIM in
            parent) kill -9 $PPID ;;  # git goes on as an orphan
            git) "$GIT" "$@"; kill -9 $$ ;;  # its work is done, but nobody hears of that
            both) kill -9 $PPID $$ ;;
        esac
    fi
fi
exec "$GIT" "$@"
"""
_WRITES = " (read-tree|update-index|write-tree|commit-tree|update-ref|worktree add) "


def _lay_an_ambush(moot, victim, steps):
    """Returns the variables that put that stand-in in git's place."""
    (moot.folder / "bin").mkdir()
    moot.script("bin/git", _GIT)
    path = f"{moot.folder}/bin:{moot.env['PATH']}"
    steps = "." if EVERY_FAULT else steps
    return {"GIT": shutil.which("git"), "PATH": path, "VICTIM": victim, "STEPS": steps}


def _strike_each_step(project, branch, recover):
    """Adds a task for each step at which to strike, until one has none left. Returns the steps."""
    armed, has_struck, struck = project.tasks / "armed", project.tasks / "struck", []

    def is_settled():
        recover()
        return project.moot("queue", "wait", "night", "--timeout", "1s", code=None).code == 0

    for step in count(1):
        (project.tasks / "steps").write_text("")
        armed.write_text(str(step))
        project.add(f"t{step}", "echo $NAME >> list")
        eventually(is_settled)
        was_struck = not armed.exists()
        if not was_struck:
            armed.unlink()
        project.git("fetch", "--quiet", "--all")
        project.assert_record_matches_git(project.settle(), branch)
        names = [f"t{number + 1}" for number in range(step)]
        assert project.git("show", f"{branch}:list").split()[1:] == names
        assert [len(project.runs(name)) for name in names] == [1] * step
        if not was_struck:
            break
        has_struck.unlink()
        struck.append(project.lines("steps")[step - 1])
    project.git("fsck", "--no-dangling")
    return struck


@pytest.mark.timeout(1800 if EVERY_FAULT else 300)
@pytest.mark.parametrize("victim", ["parent", "git", *["both"] * EVERY_FAULT])
@pytest.mark.slow
def test_the_daemon_is_killed_at_each_step_from_start_to_landing(project, moot, victim):
    project.moot.env |= _lay_an_ambush(moot, victim, _WRITES)
    project.create("--workers", "1", "--attempts", "1")
    struck = _strike_each_step(project, "moot/night", lambda: None)  # any command starts a daemon
    assert any("refs/heads/moot/night" in line and "update-ref" in line for line in struck)


@pytest.mark.timeout(1800 if EVERY_FAULT else 300)
@pytest.mark.parametrize("victim", ["parent", *["git", "both"] * EVERY_FAULT])
@pytest.mark.slow
def test_a_host_is_killed_at_each_step_of_landing_on_a_remote(project, moot, victim):
    project.add_origin()
    moot.env |= _lay_an_ambush(moot, victim, " push ")
    machine, _ = host_in(project, moot, "gpu")
    project.create("--host", "gpu", "--remote", "origin", "--workers", "1", "--attempts", "1")

    def restart_the_host():
        if machine.host.poll() is not None:
            machine.start_host()

    struck = _strike_each_step(project, "origin/moot/night", restart_the_host)
    assert any(":refs/heads/moot/night" in line and "push" in line for line in struck)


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
