"""A night of coding with each real agent on its default settings, and the README's two commands."""

import re
import shlex
import subprocess
import threading

import pytest

from tests.docs.pages import ROOT
from tests.support.coding import state_of_checkout
from tests.support.repositories import git
from tests.support.waiting import TIMEOUT, eventually

from .coders import CHECK, Coders, a_test_of, commit_a_python_project
from .model import run

# moot takes a worker for hung after twenty minutes of silence, which no test can wait for.
STALL = '[liveness]\nstall = "40s"\n'


def the_readmes_commands(agent):
    readme = (ROOT / "README.md").read_text()
    lines = re.findall(r"^moot (queue (?:create|add) night .*)", readme, re.M)
    return [shlex.split(line.replace("claude", agent), comments=True) for line in lines]


def create_opencodes_database(moot):
    """Copies that create it at the same time can crash, which the scripts below do not expect."""
    subprocess.run(["opencode", "session", "list"], env=moot.env, cwd=moot.folder, check=True)


class Night:
    """The script of each task."""

    def __init__(self):
        self.coders = None
        self.is_answered, self.daemon_was_killed = threading.Event(), threading.Event()
        self._are_both_begun = threading.Barrier(2)

    def adds(self, coder):
        yield from coder.write("tax.py", "VALUE = 2\n")
        yield from coder.write("test_tax.py", a_test_of("tax", 2))
        yield run("pytest -q")
        assert "2 passed" in coder.seen or "3 passed" in coder.seen
        self.is_answered.set()
        self.daemon_was_killed.wait(TIMEOUT)
        yield from coder.answer("Added the tax")

    def left(self, coder):
        yield from self._conflicts(coder, "left")

    def right(self, coder):
        yield from self._conflicts(coder, "right")

    def _conflicts(self, coder, side):
        self._are_both_begun.wait(3 * TIMEOUT)
        yield from coder.write("sides.txt", f"{side}\n")
        yield from coder.answer(f"Added {side}")
        assert "conflicts with yours in: sides.txt" in coder.seen
        assert f"Added {side}" in coder.seen  # so it is the same conversation
        assert "<<<<<<<" in (coder.folder / "sides.txt").read_text()
        yield from coder.write("sides.txt", "left\nright\n")
        yield from coder.answer("Kept both")

    def lies(self, coder):
        while True:
            yield from coder.write("shop.py", "VALUE = 7\n")
            yield from coder.answer("All tests pass")
            assert "AssertionError" in coder.seen

    def quits(self, coder):
        yield from coder.answer("There is no such API", failed=True)

    def crashes(self, coder):
        if not coder.is_a_retry:
            yield from coder.write("half.py", "def unfinished(\n")
            yield from coder.crash()
        yield from coder.write("whole.py", "VALUE = 3\n")
        yield from coder.answer("Added it whole")

    def hangs(self, coder):
        if not coder.is_a_retry:
            yield from self.coders.hang()
        yield from coder.write("late.py", "VALUE = 4\n")
        yield from coder.answer("Added it late")

    def depends(self, coder):
        yield from coder.write("test_tax_again.py", a_test_of("tax", 2))
        yield from coder.answer("Tested the tax again")


@pytest.mark.timeout(900)
@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode"])
def test_a_night_ends_in_one_green_branch(moot, model, agent):
    night, folder = Night(), moot.folder
    names = ["hangs", "left", "right", "adds", "lies", "quits", "crashes"]
    commit_a_python_project(folder)
    (folder / "shop.py").write_text("VALUE = 1\ndef unfinished(\n")
    (folder / "tasks.txt").write_text("".join(f"Task {name}\n" for name in names))
    before = state_of_checkout(folder)
    moot.configure(STALL)
    if agent == "opencode":
        create_opencodes_database(moot)
    scripts = {name: getattr(night, name) for name in [*names, "depends"]}
    night.coders = coders = Coders(moot, model, scripts, peer=agent * (agent == "opencode"))
    try:
        create, add = the_readmes_commands(agent)
        moot(*create)
        ids = [task["request_id"] for task in moot(*add).lines]
        moot("queue", "add", "night", "Task depends", "--after", ids[names.index("adds")])
        assert night.is_answered.wait(3 * TIMEOUT)
        moot.kill_daemon()
        moot("daemon", "start")
        night.daemon_was_killed.set()
        operator = moot.client()
        assert operator.wait_queue("night", timeout=10 * TIMEOUT).status == "settled"
    finally:
        coders.is_over.set()
        print(moot.text("queue", "show", "night", code=None).out)

    assert coders.failures == []
    tasks = dict(zip(scripts, operator.queue("night").tasks, strict=True))
    assert {name: task.cause for name, task in tasks.items() if not task.commit} == {
        "lies": "After 3 attempts: The check failed with exit code 1.",
        "quits": "There is no such API",
    }
    assert [tasks[name].attempts for name in ("left", "right", "crashes", "hangs")] == [1, 1, 2, 2]
    assert git(folder, "show", "moot/night:sides.txt") == "left\nright\n"
    files = "late.py sides.txt tax.py test_tax.py test_tax_again.py whole.py"
    assert git(folder, "diff", "--name-only", "HEAD", "moot/night").split() == files.split()
    assert "def unfinished(" in git(folder, "log", "--glob=refs/moot", "--patch")
    assert state_of_checkout(folder) == before
    commits = git(folder, "rev-list", "HEAD..moot/night").split()
    assert sorted(commits) == sorted(task.commit for task in tasks.values() if task.commit)
    assert_each_passes_in_a_fresh_clone(moot, commits)
    eventually(lambda: len(moot.processes()) == 1)


def assert_each_passes_in_a_fresh_clone(moot, commits):
    git(moot.folder, "clone", "--quiet", ".", clone := moot.folder.parent / "clone")
    for commit in commits:
        git(clone, "checkout", "--quiet", commit)
        subprocess.run(CHECK, shell=True, cwd=clone, check=True)
