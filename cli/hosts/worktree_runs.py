"""What the launcher does around a run in a worktree. The git code is imported only when needed."""

from collections.abc import Mapping
from typing import NamedTuple

from ...actors.adapters.base.permissions import Grant
from ...actors.base.home import Home
from ...actors.launcher import Launch
from ...storage.errors import MootError


class Place(NamedTuple):
    """Where a run starts, with which variables, and what it may do there."""

    cwd: str
    variables: dict[str, str]
    grant: Grant


def place_in_its_worktree(launch: Launch, variables: Mapping[str, str], home: Home) -> Place:
    """Returns a run's place. A session's own worktree is made here, and a queue's by its jobs."""
    from ..worktrees.environment import redirected_command, redirected_environment
    from ..worktrees.git import GitError
    from ..worktrees.layout import LocalWorkspace
    from ..worktrees.sessions import ensure_session_worktree

    assert launch.worktree
    workspace, slot = launch.worktree.workspace, launch.worktree.slot
    try:
        if not slot:
            ensure_session_worktree(workspace, variables, home)
        layout = LocalWorkspace(workspace, variables)
        check, checkout = redirected_command(layout, slot, "check"), layout.repository.checkout
        grant = Grant(layout.worktree_path(slot), checkout, check, launch.allow)
        return Place(
            layout.start_folder(slot), redirected_environment(layout, slot, variables), grant
        )
    except GitError as error:
        raise MootError("git-failed", str(error)) from None


def commit_a_sessions_work(launch: Launch, variables: Mapping[str, str]) -> str:
    """Commits what a run has left in its session's own worktree. Returns any failure's cause."""
    from ..worktrees.git import GitError
    from ..worktrees.sessions import commit_session_work

    assert launch.worktree
    message = f"Work of {launch.session.title}, run {launch.session.runs}\n"
    try:
        commit_session_work(launch.worktree.workspace, variables, message)
    except (GitError, OSError) as error:
        return f"its work is still in its worktree, but could not be committed: {error}"
    return ""
