"""The low-level git operations on one linked worktree and its submodules.

An agent may have changed anything in the worktree: its `.git` file, its HEAD, its index. So moot
names the repository in each command, and keeps its own index outside the worktree. It uses no
command that would enter a submodule, since that would read the submodule's `.git` file.

Each submodule is in turn a linked worktree of the user's copy of it. That needs no network and no
change to the user's config, and a commit made there outlives the worktree.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from glob import escape, glob
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from attrs import evolve

from ...actors.base.repositories import git_folder_of
from .files import remove_path
from .git import Git, GitError
from .repository import Repository

_SUBMODULE_MODE = "160000"
_MERGE_IN_REFLOG = re.compile(rb"\t(commit \()?(am|cherry-pick|merge|pull|rebase|revert)\b")
_UNFINISHED_OPERATIONS = (
    *("AUTO_MERGE", "BISECT_*", "CHERRY_PICK_HEAD", "MERGE_*", "REBASE_HEAD", "REVERT_HEAD"),
    *("rebase-apply", "rebase-merge", "sequencer"),
)


class Status(NamedTuple):
    """The files that differ from moot's index. A path that ends in a slash is a whole folder."""

    changed: list[str]
    untracked: list[str]
    ignored: list[str]


class LinkedWorktree:
    """A linked worktree as git sees it, which can be created, read, reset and removed.

    `state` is the folder for moot's index of it, and `label` prefixes the refs of saved work.
    """

    def __init__(self, repository: Repository, path: str, state: str, label: str) -> None:
        self.repository = repository
        self.path = path
        self._state = state
        self._label = label
        self._index = os.path.join(state, "index")
        self._git = repository.git_for_files(path, self._index)

    @cached_property
    def _admin(self) -> str:
        """The folder in which git keeps this worktree's HEAD and index, or "" if there is none."""
        return self.repository.admin_folders().get(self.path, "")

    @property
    def _agent_git(self) -> Git:
        """A `Git` that uses the agent's HEAD and index, and not moot's index."""
        options = (f"--git-dir={self._admin}", f"--work-tree={self.path}")
        return evolve(self.repository.git, folder=self.path).with_options(*options)

    @property
    def has_files(self) -> bool:
        return os.path.isdir(self.path) and bool(set(os.listdir(self.path)) - {".git"})

    @property
    def is_registered(self) -> bool:
        return bool(self._admin) and os.path.isdir(self.path)

    def recover(self) -> None:
        """Remove the lock files of killed git processes, and restore the `.git` file."""
        for folder in filter(None, (self._state, self._admin)):
            for lock in glob(f"{escape(folder)}/*.lock"):
                os.remove(lock)
        dot_git, wanted = Path(self.path, ".git"), os.fsencode(f"gitdir: {self._admin}\n")
        is_plain_file = dot_git.is_file() and not dot_git.is_symlink()
        if self.is_registered and not (is_plain_file and dot_git.read_bytes() == wanted):
            remove_path(str(dot_git))
            dot_git.write_bytes(wanted)
        for _, submodule in self._submodules():
            submodule.recover()

    def status(self) -> Status:
        """Return the changed, untracked and ignored paths, including those in submodules."""
        options = ("--porcelain", "-z", "--untracked-files=all", "--ignored=matching")
        options += ("--no-renames", "--ignore-submodules=all")
        status = Status([], [], [])
        for line in self._git.listing("status", *options):
            kinds = {" ": [], "?": status.untracked, "!": status.ignored}
            kinds.get(line[1], status.changed).append(line[3:])
        for prefix, submodule in self._submodules():
            for own, theirs in zip(status, submodule.status(), strict=True):
                own.extend(f"{prefix}/{path}" for path in theirs)
        return status

    def files_in_nested(self, nested_repository: str) -> list[str]:
        """List the files of a repository that an agent made inside the worktree.

        git would record only that repository's commit, which nobody else has.
        """
        folder = os.path.join(self.path, nested_repository)
        git = self.repository.git_for_files(folder, f"{self._index}.empty")
        listed = git.listing("ls-files", "-z", "--others", "--exclude-standard")
        paths = [nested_repository + path for path in listed]
        groups = (self.files_in_nested(path) if path.endswith("/") else [path] for path in paths)
        return [file for group in groups for file in group]

    def newly_staged_files(self, base: str) -> list[str]:
        """List the files that the agent's index has and `base` lacks, ignored ones included."""
        arguments = ("--cached", "-z", "--name-only", "--diff-filter=A", "--ignore-submodules=all")
        return self._try_agent_git("diff-index", *arguments, base)

    def conflicted_files(self) -> set[str]:
        """List the files in which the agent's git has met a conflict, resolved or not."""
        lines = self._try_agent_git("ls-files", "-z", "--unmerged", "--resolve-undo")
        return {line.partition("\t")[2] for line in lines}

    def has_merged(self) -> bool:
        """Return whether the agent has committed any kind of merge since moot's last checkout."""
        return bool(self._admin and _MERGE_IN_REFLOG.search(_read_reflog(self._admin)))

    def write_tree(self, paths: Collection[str]) -> str:
        """Update these paths in moot's index, and return the index's tree."""
        own = set(paths)
        for prefix, submodule in self._submodules():
            inside = {path for path in own if path.startswith(f"{prefix}/")}
            own -= inside
            if commit := submodule._commit_if_changed([p[len(prefix) + 1 :] for p in inside]):
                self._git("update-index", "--add", "--cacheinfo", _SUBMODULE_MODE, commit, prefix)
        # A file that has become a folder leaves the index, and the files in that folder enter it.
        gone = {path for path in own if not _is_storable(os.path.join(self.path, path), self.path)}
        _update_index(self._git, "--force-remove", gone)
        _update_index(self._git, "--add", own - gone)
        return self._git("write-tree")

    def tracked_among(self, paths: Collection[str]) -> set[str]:
        return set(self._git.listing("ls-files", "-z")).intersection(paths)

    def unmanaged_submodules_with_files(self) -> list[str]:
        """List the submodules that moot left empty, and in which someone has put files."""
        paths = self._submodule_commits().keys() - dict(self._submodules()).keys()
        return sorted(path for path in paths if glob(f"{escape(self.path)}/{escape(path)}/*"))

    def tree_with(self, paths: Collection[str]) -> str:
        """Return the index's tree with these files added, leaving the index as it is."""
        shutil.copy2(self._index, scratch := f"{self._index}.scratch")
        git = self._git.with_env(GIT_INDEX_FILE=scratch)
        _update_index(git, "--add", paths)
        return git("write-tree")

    def head(self) -> tuple[str, str]:
        """Return HEAD's commit and the ref of its branch. Either may be ""."""
        if not self._admin:
            return "", ""
        _, commit = self._agent_git.run("rev-parse", "--verify", "--quiet", "HEAD")
        return commit, self._agent_git.run("symbolic-ref", "--quiet", "HEAD")[1]

    def merge_base_with(self, base: str) -> str:
        """Return the newest commit that HEAD shares with `base`, or else `base`."""
        return "".join(self._try_agent_git("merge-base", "HEAD", base)) or base

    def tip_before_rebase(self) -> str:
        """Return the tip at which an unfinished rebase began, or "" if there is no rebase."""
        files = glob(f"{escape(self._admin)}/rebase-*/orig-head") if self._admin else []
        return "".join(Path(file).read_text().strip() for file in files[:1])

    def check_out(self, tree: str, head: str) -> None:
        """Create the worktree if needed, force its files to `tree`, and detach HEAD at `head`."""
        if not self.is_registered:
            self.remove()
            os.makedirs(self._state, exist_ok=True)
            with self.repository.locked() as git:
                git("worktree", "add", "--no-checkout", "--detach", self.path, head)
        self._git("read-tree", "--reset", "-u", tree)
        for pattern in (*_UNFINISHED_OPERATIONS, "logs/HEAD", "index"):
            for path in glob(f"{escape(self._admin)}/{pattern}"):
                remove_path(path)
        self.detach(head)
        self.copy_index_to_agent()
        self._check_out_submodules()

    def copy_index_to_agent(self) -> None:
        """Replace the agent's index with moot's, keeping its mtime, on which git relies."""
        shutil.copy2(self._index, temporary := os.path.join(self._admin, "index.moot"))
        os.replace(temporary, os.path.join(self._admin, "index"))

    def attach(self, ref: str) -> None:
        self._agent_git("symbolic-ref", "HEAD", ref)

    def detach(self, commit: str) -> None:
        self._agent_git("update-ref", "--no-deref", "HEAD", commit)

    def remove(self) -> None:
        """Delete the files and git's record of them. `worktree prune` could hit the user's too."""
        for _, submodule in self._submodules():
            submodule.remove()
        remove_path(self.path)
        with self.repository.locked():
            if self._admin:
                remove_path(self._admin)
                with suppress(OSError):
                    os.rmdir(os.path.dirname(self._admin))
        del self._admin
        remove_path(self._index)

    def _try_agent_git(self, *arguments: str) -> list[str]:
        """Return a command's NUL-separated output, or [] if the agent's index or HEAD is broken."""
        with suppress(GitError):
            return self._agent_git.listing(*arguments) if self._admin else []
        return []

    def _submodules(self) -> Iterator[tuple[str, "LinkedWorktree"]]:
        """Yield the path and worktree of each submodule that moot has checked out."""
        for state in sorted(glob(f"{escape(self._state)}/submodule-*")):
            prefix = unquote(os.path.basename(state).removeprefix("submodule-"))
            submodule = self._submodule_at(prefix)
            is_there = submodule and os.path.isdir(submodule.path)
            if submodule and is_there and os.path.realpath(submodule.path) == submodule.path:
                yield prefix, submodule

    def _submodule_at(self, prefix: str) -> "LinkedWorktree | None":
        """Return the submodule at a path, or None if the user's checkout lacks it."""
        theirs = os.path.join(self.repository.checkout, prefix)
        if not git_folder_of(theirs):
            return None
        repository = Repository(evolve(self.repository.git, folder=theirs))
        state = os.path.join(self._state, f"submodule-{quote(prefix, safe='')}")
        return LinkedWorktree(repository, os.path.join(self.path, prefix), state, self._label)

    def _submodule_commits(self) -> dict[str, str]:
        """Map each submodule's path to the commit that moot's index has for it."""
        if not os.path.exists(os.path.join(self.path, ".gitmodules")):
            return {}
        entries = (line.split(maxsplit=3) for line in self._git.listing("ls-files", "-z", "-s"))
        return {path: id for mode, id, _, path in entries if mode == _SUBMODULE_MODE}

    def _check_out_submodules(self) -> None:
        """Check out each submodule at its recorded commit, and remove those no longer listed."""
        wanted = self._submodule_commits()
        for prefix, submodule in self._submodules():
            if prefix not in wanted:
                submodule.remove()
                remove_path(submodule._state)
        for prefix, commit in wanted.items():
            if submodule := self._submodule_at(prefix):
                if not submodule.repository.resolve(commit):
                    raise GitError(
                        f"The submodule {prefix} lacks the commit {commit[:12]}. "
                        f"Run `git fetch` in {submodule.repository.checkout}."
                    )
                submodule.check_out(commit, commit)

    def _commit_if_changed(self, paths: Collection[str]) -> str:
        """Commit and pin any changes to these paths of a submodule, and return its HEAD."""
        tree, (head, _) = self.write_tree(paths), self.head()
        if head and tree != self.repository.resolve(head, "tree"):
            head = self.repository.commit(tree, head, f"Work for {self._label}")
            self.detach(head)
        if head and not self.repository.git("for-each-ref", "--count=1", "--contains", head):
            self.repository.pin(head, f"{self._label}/submodule")
        return head


def read_branch_moves(admin_folder: str, branch: str) -> dict[str, str]:
    """Map each commit that `branch` had in a worktree to its tip when it was checked out there.

    The source is the worktree's reflog, which moot empties at each checkout.
    """
    moves: dict[str, str] = {}
    arrived_at = ""
    for line in os.fsdecode(_read_reflog(admin_folder)).splitlines():
        commit, action = line.split()[1], line.partition("\t")[2]
        if action.startswith("checkout: moving from "):
            arrived_at = commit if action.endswith(f" to {branch}") else ""
        if arrived_at:
            moves[commit] = moves.get(arrived_at, arrived_at)
    return moves


def _update_index(git: Git, mode: str, paths: Collection[str]) -> None:
    if listing := "".join(f"{path}\0" for path in sorted(paths)):
        git("update-index", mode, "--replace", "-z", "--stdin", input=listing)


def _read_reflog(admin_folder: str) -> bytes:
    with suppress(FileNotFoundError):
        return Path(admin_folder, "logs", "HEAD").read_bytes()
    return b""


def _is_storable(path: str, root: str) -> bool:
    """Return whether git can store the path: a file or a link that is not behind a link."""
    folder = os.path.dirname(path)
    is_direct = folder == root or os.path.realpath(folder) == folder
    return is_direct and (os.path.islink(path) or os.path.isfile(path))
