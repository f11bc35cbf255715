"""The user's repository: commits, merges and refs. Nothing here changes a checkout's files."""

import os
import re
import time
from collections.abc import Collection, Generator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from glob import escape, glob
from pathlib import Path
from typing import NamedTuple

from attrs import evolve

from ...storage.tasks import Size
from .git import Git, GitError, lock_folder

_FALLBACK_IDENTITY = {"user.name": "moot", "user.email": "moot@localhost"}
_STALE_LOCK_SECONDS = 5
_ANY_MARKER = "^(<{7,}|>{7,}) "
_OWN_MARKER = "^(<+|>+) [0-9a-f]{40}"  # moot's merges label their markers with commit ids
_FIRST_MARKER = "^<{7} "
_MIDDLE_MARKER = "^={7}\r?$"
_MAY_UNDERLINE_A_HEADING = (".md", ".rst", ".adoc", ".txt")


class NoRepository(GitError):
    """The error for a folder that is not a tracked part of a repository with a commit."""


class NoCheckout(GitError):
    """The error for a checkout that has been moved or removed."""


class Merge(NamedTuple):
    """The tree that a merge gives. The files in `conflicts` have markers where that is possible."""

    tree: str
    conflicts: list[str]


class Repository:
    """The commits and refs of the repository that `git.folder` is in.

    `checkout` is the root of the user's work tree, and `git_dir` is shared by all worktrees.
    """

    def __init__(self, git: Git) -> None:
        if not os.path.isdir(git.folder):
            raise NoCheckout(
                f"The folder {git.folder} does not exist. Put it back, or make a new queue or "
                "session where the repository is now."
            )
        query = ("--show-toplevel", "--git-common-dir")
        try:
            found = git("rev-parse", "--path-format=absolute", *query).split("\n")
        except GitError as error:
            if re.search("not a git repository|must be run in a work tree", str(error)):
                raise NoRepository(f"{git.folder} is not in a git checkout.") from None
            raise
        self.checkout, self.git_dir = map(os.path.realpath, found[-2:])
        self.subfolder = os.path.relpath(os.path.realpath(git.folder), self.checkout)
        # Without optional locks, git reads the user's index but never rewrites it.
        self.git = evolve(git, folder=self.checkout).with_env(GIT_OPTIONAL_LOCKS="0")

    @contextmanager
    def inheriting_lock(self, lock: int) -> Generator[None]:
        """Make each git process that the block starts inherit the descriptor `lock`."""
        before, self.git = self.git, evolve(self.git, locks=(*self.git.locks, lock))
        try:
            yield
        finally:
            self.git = before

    @contextmanager
    def locked(self) -> Generator[Git]:
        """Lock the repository against moot's other jobs, and yield a `Git` that inherits the lock.

        Concurrent git commands that handle worktrees or refs fail on each other's half-made files.
        """
        with lock_folder(self.git_dir) as lock:
            yield evolve(self.git, locks=(*self.git.locks, lock))

    @cached_property
    def settings(self) -> Mapping[str, str]:
        """The user's `user.*` and `filter.*` settings."""
        _, output = self.git.run("config", "-z", "--get-regexp", r"^(user|filter)\.")
        items = (item.partition("\n") for item in output.split("\0") if item)
        return {name: value for name, _, value in items}

    def git_for_files(self, folder: str, index: str) -> Git:
        """Return a `Git` for the files in `folder` that uses `index` and ignores any `.git`."""
        located = evolve(self.git, folder=folder)
        located = located.with_env(GIT_INDEX_FILE=index, GIT_OPTIONAL_LOCKS="1")
        located = located.with_options(f"--git-dir={self.git_dir}", f"--work-tree={folder}")
        return located.with_config(["core.bare=false", *self._absolute_filter_settings()])

    def _absolute_filter_settings(self) -> list[str]:
        """Return the filter settings, with relative script paths pointed at the user's checkout.

        git runs a filter in the worktree, where an agent may have edited the script.
        """

        def absolute(word: re.Match[str]) -> str:
            path = os.path.join(self.checkout, word[0])
            return f"'{path}'" if os.path.isfile(path) and "'" not in path else word[0]

        filters = {name: cmd for name, cmd in self.settings.items() if name.startswith("filter.")}
        relative_word = r"(?<![^\s;|&])[\w.][\w./-]*(?![^\s;|&])"
        return [f"{name}={re.sub(relative_word, absolute, cmd)}" for name, cmd in filters.items()]

    def resolve(self, name: str, kind: str = "commit") -> str:
        """Return the id of the commit or tree that a name refers to, or ""."""
        query = f"{name}^{{{kind}}}"
        return self.git.run("rev-parse", "--verify", "--quiet", "--end-of-options", query)[1]

    def is_ancestor(self, commit: str, of: str) -> bool:
        return commit == of or self.git.run("merge-base", "--is-ancestor", commit, of)[0] == 0

    def commit(self, tree: str, parent: str, message: str) -> str:
        """Create a commit and return its id. It is unsigned, as nobody can unlock a key."""
        unset = (item for item in _FALLBACK_IDENTITY.items() if not self.settings.get(item[0]))
        git = self.git.with_config(f"{name}={value}" for name, value in unset)
        return git("commit-tree", "--no-gpg-sign", "-p", parent, tree, input=message)

    def merge(self, ours: str, theirs: str) -> Merge:
        """Merge two commits without touching any worktree."""
        arguments = ("--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
        code, output = self.git.run("merge-tree", *arguments)
        tree, *conflicts = output.split("\0")
        if not tree:
            raise GitError(f"git cannot merge {theirs[:12]} into {ours[:12]}.")
        return Merge(tree, [path for path in conflicts if path] or ["a folder"] * code)

    def cherry_pick(self, change: str, onto: str) -> Merge:
        """Apply the commit `change` on top of `onto`, without touching any worktree."""
        if self.resolve(f"{change}^") == onto:
            return Merge(self.resolve(change, "tree"), [])
        # This commit makes the change's own parent the merge base, even if the branch was reset.
        ours = self.commit(f"{onto}^{{tree}}", f"{change}^", "The branch")
        return self.merge(ours, change)

    def changed_files(self, old: str, new: str, *options: str) -> list[str]:
        return self.git.listing("diff-tree", "-r", "-z", "--name-only", *options, old, new)

    def files_gaining_markers(self, commit: str, pattern: str = _ANY_MARKER) -> list[str]:
        """List the files to which a commit adds conflict markers."""
        touched = self.changed_files(f"{commit}^", commit, "-M", "--no-textconv", f"-G{pattern}")
        return [path for path in touched if self._count_new_matches(commit, path, pattern) > 0]

    def files_left_unresolved(self, commit: str, conflicted: Collection[str]) -> list[str]:
        """List the files that still have markers from moot's merge, in which some `conflicted`."""
        half_resolved = (
            path
            for path in conflicted
            if not path.endswith(_MAY_UNDERLINE_A_HEADING)
            and self._count_new_matches(commit, path, _MIDDLE_MARKER)
            > max(0, self._count_new_matches(commit, path, _FIRST_MARKER))
        )
        marked = self.files_gaining_markers(commit, _OWN_MARKER) if conflicted else []
        return [*marked, *half_resolved]

    def _count_new_matches(self, commit: str, path: str, pattern: str) -> int:
        """Count how many more lines of a file match in a commit than in its parent."""
        grep = partial(self.git.run, "grep", "-hcE", "--no-color", pattern)
        new, old = (sum(map(int, grep(c, "--", path)[1].split())) for c in (commit, f"{commit}^"))
        return new - old

    def diff_size(self, commit: str) -> Size:
        summary = self.git("diff-tree", "-r", "-M", "--shortstat", f"{commit}^", commit)
        counts = (re.search(rf"(\d+) {word}", summary) for word in ("file", "insert", "delet"))
        return Size(*(int(count[1]) if count else 0 for count in counts))

    def set_ref(self, ref: str, commit: str, expected: str | None = None) -> None:
        """Point a ref at a commit, if it is at `expected` (None: anywhere; "": absent)."""
        with self.locked() as git:
            # A killed git may have left the ref's lock file. A live one needs only milliseconds.
            with suppress(OSError):
                lock = os.path.join(self.git_dir, f"{ref}.lock")
                if time.time() - os.path.getmtime(lock) > _STALE_LOCK_SECONDS:
                    os.remove(lock)
            guard = () if expected is None else (expected,)
            git("update-ref", "--no-deref", "-m", "moot", ref, commit, *guard)

    def pin(self, commit: str, label: str) -> str:
        """Save a commit under `refs/moot/`, so that git never prunes it, and return the ref."""
        self.set_ref(ref := pin_ref(commit, label), commit)
        return ref

    def checkouts_of(self, ref: str) -> list[str]:
        """List the work trees that have a branch checked out, or are rebasing it."""
        with self.locked() as git:
            listing = git("worktree", "list", "--porcelain", "-z")
        entries = [entry.split("\0") for entry in listing.split("\0\0")]
        on_branch = (lines for lines in entries if f"branch {ref}" in lines)
        found = [lines[0].removeprefix("worktree ") for lines in on_branch]
        for admin in [self.git_dir, *self.admin_folders().values()]:
            for head_name in glob(f"{escape(admin)}/rebase-*/head-name"):
                with suppress(FileNotFoundError):
                    found += ["a rebase"] * (Path(head_name).read_text().strip() == ref)
        return found

    def admin_folders(self) -> dict[str, str]:
        """Map each linked worktree to the folder in which git keeps its HEAD and index."""
        found: dict[str, str] = {}
        for pointer in glob(f"{escape(self.git_dir)}/worktrees/*/gitdir"):
            admin = os.path.dirname(pointer)
            with suppress(FileNotFoundError):
                dot_git = os.path.join(admin, os.fsdecode(Path(pointer).read_bytes()).strip("\n"))
                found[os.path.normpath(os.path.dirname(dot_git))] = admin
        return found


def pin_ref(commit: str, label: str) -> str:
    """Return the ref that pins a commit. It ends in the commit's id, so it is never overwritten."""
    return f"refs/moot/{label}-{commit[:10]}"
