"""The worktree of a single session, which has the session's branch checked out."""

import os
from collections.abc import Mapping

from ...actors.base.home import Home
from ...storage.records import Workspace
from .git import GitError
from .layout import LocalWorkspace
from .worktree import CannotSave

_SLOT = 0


def ensure_session_worktree(workspace: Workspace, variables: Mapping[str, str], home: Home) -> None:
    """Create a session's worktree before its first run, or after someone has deleted it."""
    layout = LocalWorkspace(workspace, variables)
    with layout.locked(_SLOT):
        worktree, branch = layout.worktree(_SLOT), layout.branch
        if worktree.record.is_attached and worktree.linked.is_registered:
            return
        base = layout.find_base(home)
        others = set(layout.repository.checkouts_of(branch.ref)) - {worktree.path}
        if others:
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
    if not os.path.isdir(layout.worktree_path(_SLOT)):
        return
    with layout.locked(_SLOT):
        try:
            layout.worktree(_SLOT).commit_to(layout.branch, message)
        except CannotSave as error:
            raise GitError(str(error)) from None
