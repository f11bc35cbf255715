"""A repository in memory, which carries jobs out on the virtual clock.

A tree is a tuple of lines, and a change appends to it. So a change that lands twice shows twice.
Two changes conflict if both have a line that starts with the same `file:`.
"""

from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

import trio

from moot.storage.jobs import JobResult
from moot.storage.tasks import Size

FOLDER = "/repository"


def in_a_virtual_repository():
    return patch("moot.actors.api.methods.session_creation.repository_of", lambda folder: FOLDER)


class Commit(NamedTuple):
    parent: str
    lines: tuple[str, ...]
    message: str


class Files(NamedTuple):
    """A worktree: the commit that it builds on, and the lines that a worker has added."""

    base: str
    added: list[str]


def passes(lines):
    """The check. `left` and `right` are each fine, and fail together."""
    words = {word for line in lines for word in line.split()}
    return "BROKEN" not in words and not {"left", "right"} <= words


class VirtualGit:
    """`pause` is awaited before and after each effect, where a crash may strike."""

    def __init__(self, pause=trio.lowlevel.checkpoint):
        self.commits = {"c0": Commit("", (), "Start")}
        self.tip = "c0"
        self.checked = {"c0"}
        self.worktrees = {}
        self.users = {}  # who is at work in each slot
        self.jobs = []
        self.is_checked_out = False
        self.errors = {}  # by kind of job: how many more of them fail
        self.pause = pause

    def history(self):
        """The commits on the branch, the oldest first."""
        ids = [self.tip]
        while parent := self.commits[ids[-1]].parent:
            ids.append(parent)
        return ids[::-1][1:]

    def commit(self, parent, added, message):
        id = f"c{len(self.commits)}"
        self.commits[id] = Commit(parent, (*self.commits[parent].lines, *added), message)
        return id

    def change_of(self, id):
        commit = self.commits[id]
        return list(commit.lines[len(self.commits[commit.parent].lines) :])

    @contextmanager
    def using(self, slot, who):
        self.users.setdefault(slot, []).append(who)
        try:
            yield self.worktrees.get(slot)
        finally:
            self.users[slot].remove(who)

    async def run_job(self, order):
        spec = order.spec
        self.jobs.append(spec)
        with self.using(spec.slot, spec.kind):
            await self.pause()
            if self.errors.get(spec.kind):
                self.errors[spec.kind] -= 1
                return JobResult("error", "git failed.")
            while spec.kind == "wait" and self.is_checked_out:
                await trio.sleep(1)
            result = getattr(self, f"_{spec.kind}")(spec)
            await self.pause()
        return result

    def _open(self, spec):
        return JobResult(commit=self.tip, base="refs/heads/main", folder=FOLDER)

    def _prepare(self, spec):
        files, paths = Files(self.tip, []), ()
        if spec.commit:
            files = Files(self.commits[spec.commit].parent, self.change_of(spec.commit))
            paths = ("unfinished.txt",)
        self.worktrees[spec.slot], folder = files, f"/worktrees/{spec.slot}"
        return JobResult(commit=files.base, paths=paths, folder=folder, check=spec.workspace.check)

    def _save(self, spec):
        base, added = self.worktrees[spec.slot]
        if not added:
            return JobResult("unchanged")
        return JobResult(commit=self.commit(base, added, spec.message), parent=base, size=Size(1))

    def _conflicts(self, change, onto):
        seen = self.commits[self.commits[change].parent].lines
        theirs = {line.split()[0] for line in self.commits[onto].lines if line not in seen}
        files = {line.split()[0] for line in self.change_of(change)}
        return tuple(sorted(file for file in files & theirs if file.endswith(":")))

    def _apply(self, spec):
        onto = spec.onto or self.tip
        if paths := self._conflicts(spec.commit, onto):
            return JobResult("conflict", "It conflicts.", parent=onto, paths=paths)
        candidate = self.commit(onto, self.change_of(spec.commit), spec.message)
        return JobResult(commit=candidate, parent=onto, size=Size(1))

    def _check(self, spec):
        if not passes(self.commits[spec.commit].lines):
            return JobResult("failed", "The check failed.", f"secret output of {spec.commit}")
        self.checked.add(spec.commit)
        return JobResult()

    def _land(self, spec):
        if spec.commit not in self.history():
            if self.is_checked_out:
                return JobResult("checked-out", "It is checked out.")
            if self.tip != spec.onto:
                return JobResult("moved")
            self.tip = spec.commit
        return JobResult()

    def _wait(self, spec):
        return JobResult()

    def _reopen(self, spec):
        onto = spec.onto or self.tip
        self.worktrees[spec.slot] = Files(onto, self.change_of(spec.commit))
        paths = self._conflicts(spec.commit, onto)
        return JobResult(parent=onto, paths=paths, check=spec.workspace.check)

    def _diff(self, spec):
        return JobResult(output="\n".join(self.change_of(spec.commit or self.tip)))

    def _remove(self, spec):
        self.worktrees.clear()
        return JobResult()
