"""The branch on which a queue's changes land: in the user's repository, or on a git remote."""

import re
from contextlib import suppress

from .git import GitError
from .repository import Repository, pin_ref

_MAX_SQUASH_CANDIDATES = 200
TASK_TRAILER = re.compile(r"Moot-Task: (req_\w+)")


class Branch:
    """A local branch of a queue or a session. `label` prefixes the refs that pin old commits."""

    def __init__(self, repository: Repository, name: str, label: str) -> None:
        self.name = name
        self.ref = f"refs/heads/{name}"
        self.repository = repository
        self._label = label
        self._landed_prefix = f"refs/moot-landed/{label}"

    def tip(self) -> str:
        """Return the branch's commit, or "" if the branch does not exist."""
        return self.repository.resolve(self.ref)

    def move(self, old: str, new: str) -> None:
        """Move the branch by compare-and-swap. An empty `old` creates it."""
        if not old:
            self._check_name_conflicts()
        self.repository.set_ref(self.ref, new, expected=old)

    def _check_name_conflicts(self) -> None:
        """Raise if another branch's name is in the way, as `a` is for `a/b`."""
        top = f"refs/heads/{self.name.partition('/')[0]}"
        for other in self.repository.git("for-each-ref", "--format=%(refname)", top).splitlines():
            if self.ref.startswith(f"{other}/") or other.startswith(f"{self.ref}/"):
                raise GitError(
                    f"git cannot have a branch {self.name} beside the branch "
                    f"{other.removeprefix('refs/heads/')}. Rename that one, or for a queue choose "
                    "another with --branch."
                )

    def checked_out_in(self) -> str:
        """Return a work tree that has the branch checked out, or ""."""
        return "".join(self.repository.checkouts_of(self.ref)[:1])

    def publish(self, commit: str, ref: str) -> None:
        """Share a commit with the queue's other machines. A local branch has none."""

    def ensure_commit(self, commit: str) -> None:
        """Raise if a commit cannot be found. A remote branch first tries to fetch it."""
        if not self.repository.resolve(commit):
            raise GitError(f"The repository on this machine has no commit {commit[:12]}.")

    def candidate_ref(self, task: int) -> str:
        """Return the ref under which a task's latest candidate is published."""
        return f"refs/moot/{self._label}/{task}-candidate"

    def work_ref(self, task: int, commit: str) -> str:
        """Return the ref that pins a task's saved work."""
        return pin_ref(commit, f"{self._label}/{task}")

    def delete_refs(self, *refs: str) -> None:
        """Delete refs that moot created and no longer needs, ignoring failures."""
        with self.repository.locked() as git, suppress(GitError):  # a spare ref does no harm
            git("update-ref", "--stdin", input="".join(f"delete {ref}\n" for ref in refs))

    def pin_landed(self, parent: str, commit: str) -> None:
        """Pin a landed commit in place of its parent, so that it outlives the branch."""
        prefix = self._landed_prefix
        changes = f"update {prefix}/{commit} {commit}\ndelete {prefix}/{parent}\n"
        with self.repository.locked() as git, suppress(GitError):  # the branch has it anyway
            git("update-ref", "--stdin", input=changes)

    def unpin_landed(self, base: str) -> None:
        """Unpin the landed commits that the branch or its base still contains."""
        for commit in filter(None, map(self.repository.resolve, (self.ref, base))):
            options = ("--format=%(refname)", f"--merged={commit}")
            refs = self.repository.git("for-each-ref", *options, self._landed_prefix).split()
            Branch.delete_refs(self, *refs)  # these refs are only local

    def base_commit(self, base: str) -> str:
        return self.repository.resolve(base)

    def ensure_tip(self, base: str, *, may_restart: bool = False) -> str:
        """Return the commit on which new work starts, creating the branch if it is missing.

        With `may_restart`, a branch that was merged into the base starts again from the base.
        """
        tip = self.tip()
        if tip and not may_restart:
            return tip
        wanted = self.base_commit(base)
        if not (tip or wanted):
            raise GitError(f"Neither the branch {self.name} nor its base {base} exists.")
        if tip and not (wanted and self.is_merged(tip, wanted) and not self.checked_out_in()):
            return tip
        if tip and not self.repository.is_ancestor(tip, wanted):  # it was squashed
            self.publish(tip, self.repository.pin(tip, f"{self._label}/merged"))
        try:
            self.move(tip, wanted)
        except GitError:
            if (current := self.tip()) == tip:
                raise
            return current  # another job has moved it
        return wanted

    def is_merged(self, tip: str, base: str) -> bool:
        """Return whether `base` has moved on and has all the changes of `tip`, maybe squashed."""
        _, fork = self.repository.git.run("merge-base", tip, base)
        if fork in ("", base):
            return False
        if fork == tip:
            return True
        return self._has_every_trailer(fork, tip, base) or self._has_squash_commit(fork, tip, base)

    def _has_every_trailer(self, fork: str, tip: str, base: str) -> bool:
        """Return whether the base's messages have every commit's task trailer, as in a squash."""

        def messages(commit: str) -> list[str]:
            arguments = ("--no-merges", "--no-commit-header", "--format=%B%x00")
            return self.repository.git.listing("rev-list", *arguments, f"{fork}..{commit}")

        ours = [TASK_TRAILER.findall(message)[-1:] for message in messages(tip)]
        theirs = set(TASK_TRAILER.findall("\n".join(messages(base)))) if all(ours) else set[str]()
        return bool(theirs) and all(id in theirs for [id] in ours)

    def _has_squash_commit(self, fork: str, tip: str, base: str) -> bool:
        """Return whether some commit of the base has all the branch's changes.

        Later commits may have changed the same lines again, so each is tried. A commit that touches
        all the branch's files may differ in some of them, where a person resolved a conflict.
        """
        repository = self.repository
        files = repository.changed_files(fork, tip)
        history = ("--reverse", "--format=%H %T", "--no-commit-header", "--ancestry-path")
        listing = repository.git("rev-list", *history, f"{fork}..{base}", "--", *files[:100])
        latest = f"{base} {repository.resolve(base, 'tree')}"
        candidates = [latest, *listing.splitlines()[:_MAX_SQUASH_CANDIDATES]]
        for commit, tree in map(str.split, candidates):
            merged, conflicts = repository.merge(commit, tip)
            if (merged, conflicts) == (tree, []):
                return True
            if (
                0 < len(conflicts) < len(files)
                and set(repository.changed_files(tree, merged)) <= set(conflicts)
                and set(repository.changed_files(f"{commit}^", commit)) >= set(files)
            ):
                return True
        return False


class RemoteBranch(Branch):
    """A branch that lives on a git remote. No local branch is made or moved for it."""

    def __init__(self, repository: Repository, name: str, label: str, remote: str) -> None:
        super().__init__(repository, name, label)
        self._remote = remote

    def tip(self) -> str:
        return self._fetch_tip_of(self.ref)

    def base_commit(self, base: str) -> str:
        """Return the remote's tip of the base, unless the local base is ahead of it."""
        own = self.repository.resolve(base)
        theirs = self._fetch_tip_of(base) if base.startswith("refs/heads/") else ""
        is_ahead = own and theirs and self.repository.is_ancestor(theirs, own)
        return own if is_ahead else theirs or own

    def move(self, old: str, new: str) -> None:
        self._push_lfs_files(new)
        self._push(f"--force-with-lease={self.ref}:{old}", f"{new}:{self.ref}")

    def checked_out_in(self) -> str:
        """Return "", since the remote itself refuses a push to a checked-out branch."""
        return ""

    def publish(self, commit: str, ref: str) -> None:
        self._push_lfs_files(commit)
        self._push("--force", f"{commit}:{ref}")

    def ensure_commit(self, commit: str) -> None:
        """Fetch a commit unless it is here already. Raise `GitError` if the remote lacks it."""
        if not self.repository.resolve(commit):
            lines = self.repository.git("ls-remote", self._remote, f"refs/moot/{self._label}/*")
            refs = [ref for id, ref in map(str.split, lines.splitlines()) if id == commit]
            self._fetch(*refs[:1] or [self.ref])
        if not self.repository.resolve(commit):
            raise GitError(f"The remote {self._remote} has no commit {commit[:12]}.")

    def delete_refs(self, *refs: str) -> None:
        super().delete_refs(*refs)
        with suppress(GitError):
            self._push("--force", *(f":{ref}" for ref in refs))

    def _fetch_tip_of(self, ref: str) -> str:
        """Return the commit of a remote ref, fetching it if needed, or "" if there is none."""
        lines = self.repository.git("ls-remote", self._remote, ref).splitlines()
        tip = next((id for id, name in map(str.split, lines) if name == ref), "")
        if tip and not self.repository.resolve(tip):
            self._fetch(ref)
        return tip

    def _fetch(self, ref: str) -> None:
        """Fetch a ref's objects without changing any of the user's refs."""
        options = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
        self.repository.git("fetch", *options, "--no-prune", self._remote, ref)

    def _push(self, force: str, *refspecs: str) -> None:
        options = ("--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no")
        self.repository.git("push", "--quiet", *options, force, self._remote, *refspecs)

    def _push_lfs_files(self, commit: str) -> None:
        """Upload a commit's Git LFS files. LFS would do that in a hook, but moot runs none."""
        git = self.repository.git
        if "filter.lfs.clean" in self.repository.settings and git("lfs", "ls-files", commit):
            git("lfs", "push", self._remote, commit)
