"""The worktrees of one queue or session on this machine: their paths, locks, branch and base."""

import os
import re
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from hashlib import blake2s

from ...actors.base.home import Home
from ...storage.records import Workspace
from .branches import Branch, RemoteBranch
from .files import is_inside
from .git import Git, GitError, lock_folder
from .repository import NoRepository, Repository
from .worktree import CannotSave, Worktree

# Set for agents and checks, so that moot can find the processes that they leave behind.
WORKTREE_VARIABLE = "MOOT_WORKTREE"
_SESSION_SLOT = 0


def workspace_folder(workspace: Workspace, variables: Mapping[str, str]) -> str:
    """Return the folder that contains a workspace's worktrees and moot's records of them."""
    home = variables.get("HOME") or os.path.expanduser("~")
    data = variables.get("XDG_DATA_HOME", "")
    data = data if os.path.isabs(data) else os.path.join(home, ".local", "share")
    # Two hosts may share a disk, each with a clone of its own.
    checkout = workspace.first_folder or workspace.folder
    digest = blake2s(os.fsencode(workspace.id + checkout), digest_size=4).hexdigest()
    name = f"{_workspace_label(workspace)}-{digest}"
    return os.path.realpath(os.path.join(data, "moot-worktrees", name))


def _workspace_label(workspace: Workspace) -> str:
    """Return the workspace's name in a form that suits both a folder and a ref."""
    return re.sub(r"[^\w-]+", "-", workspace.name).strip("-")[:40] or "queue"


class LocalWorkspace:
    """A workspace on this machine: its repository, its branch and its worktrees."""

    def __init__(self, workspace: Workspace, variables: Mapping[str, str]) -> None:
        self.workspace = workspace
        self.label = _workspace_label(workspace)
        self.repository = repository = Repository(Git.in_folder(workspace.folder, variables))
        self.subfolder = os.path.normpath(os.path.join(repository.subfolder, workspace.subfolder))
        self.folder = workspace_folder(workspace, variables)
        self.branch: Branch = (
            RemoteBranch(repository, workspace.branch, self.label, workspace.remote)
            if workspace.remote
            else Branch(repository, workspace.branch, self.label)
        )

    def is_same_repository(self) -> bool:
        """Return whether this is the repository that the queue was made in, or a clone of it."""
        landmark, repository = self.workspace.landmark, self.repository
        if any(is_inside(path, self.folder) for path in repository.admin_folders()):
            return True
        return not landmark or bool(repository.resolve(landmark))

    def find_base(self, home: Home) -> str:
        """Check that the folder can have worktrees, and return the base: a full ref or a commit."""
        repository, workspace = self.repository, self.workspace
        git, name = repository.git, workspace.base or "HEAD"
        if workspace.remote and workspace.remote not in git("remote").splitlines():
            raise GitError(f"{repository.checkout} has no remote named {workspace.remote}.")
        if name.startswith("refs/") and self.branch.base_commit(name):
            return name
        if not (commit := repository.resolve(name)):
            if workspace.remote and self.branch.base_commit(f"refs/heads/{name}"):
                return f"refs/heads/{name}"
            if workspace.base:
                raise GitError(f"--base: {repository.checkout} has no branch or commit {name}.")
            raise NoRepository(f"The repository {repository.checkout} has no commit yet.")
        if self.subfolder != "." and not git("ls-tree", commit, "--", self.subfolder):
            raise NoRepository(f"{workspace.folder} is not a committed part of its repository.")
        git.check_version()
        self.check_folder_location(home)
        ref = git("rev-parse", "--symbolic-full-name", name)
        return ref if ref.startswith(("refs/heads/", "refs/remotes/")) else commit

    def check_folder_location(self, home: Home) -> None:
        """Raise if the worktrees would be inside the user's checkout or moot's home."""
        for outer in (self.repository.checkout, home.path):
            if is_inside(self.folder, outer):
                advice = "Set XDG_DATA_HOME to a folder outside it."
                raise GitError(f"The worktrees would be inside {outer}. {advice}")

    def worktree_path(self, slot: int) -> str:
        """Return the path of a slot's worktree. Slot 0 is a session's own."""
        return os.path.join(self.folder, f"slot-{slot}" if slot else self.label)

    def start_folder(self, slot: int) -> str:
        """Return where commands start: the worktree's counterpart of the user's folder."""
        folder = os.path.normpath(os.path.join(self.worktree_path(slot), self.subfolder))
        return folder if os.path.isdir(folder) else self.worktree_path(slot)  # a task may delete it

    def state_folder(self, slot: int) -> str:
        return os.path.join(self.folder, "state", str(slot))

    def slots(self) -> list[int]:
        state = os.path.join(self.folder, "state")
        names = os.listdir(state) if os.path.isdir(state) else []
        return sorted(int(name) for name in names if name.isdecimal())

    @contextmanager
    def locked(self, slot: int) -> Generator[None]:
        """Lock a slot, waiting for any other job and for the git processes of a killed one."""
        os.makedirs(self.folder, mode=0o700, exist_ok=True)
        os.makedirs(self.state_folder(slot), exist_ok=True)
        with lock_folder(self.state_folder(slot)) as lock, self.repository.inheriting_lock(lock):
            yield

    def worktree(self, slot: int) -> Worktree:
        """Open a slot's worktree. The caller must have locked the slot."""
        path, state = self.worktree_path(slot), self.state_folder(slot)
        return Worktree(self.repository, path, state, self.label)


def ensure_session_worktree(workspace: Workspace, variables: Mapping[str, str], home: Home) -> None:
    """Create a session's worktree before its first run, or after someone has deleted it."""
    layout = LocalWorkspace(workspace, variables)
    with layout.locked(_SESSION_SLOT):
        worktree, branch = layout.worktree(_SESSION_SLOT), layout.branch
        if worktree.record.is_attached and worktree.linked.is_registered:
            return
        base = layout.find_base(home)
        if others := set(layout.repository.checkouts_of(branch.ref)) - {worktree.path}:
            raise GitError(f"The branch {branch.name} is checked out in {min(others)}.")
        tip = branch.ensure_tip(base, may_restart=True)
        try:
            worktree.start_task(tip, task=0, has_check=False)
        except CannotSave as error:
            raise GitError(f"{worktree.path} has files that cannot be saved. {error}") from None
        worktree.include_files()
        worktree.attach(branch.ref)


def commit_session_work(workspace: Workspace, variables: Mapping[str, str], message: str) -> None:
    """Commit the changes that a headless run has left, since its agent may not commit itself.

    If the agent has left its branch, the files are only saved under `refs/moot/`.
    """
    layout = LocalWorkspace(workspace, variables)
    if not os.path.isdir(layout.worktree_path(_SESSION_SLOT)):
        return
    with layout.locked(_SESSION_SLOT):
        try:
            layout.worktree(_SESSION_SLOT).commit_to(layout.branch, message)
        except CannotSave as error:
            raise GitError(str(error)) from None
