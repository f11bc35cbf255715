"""Checks a request for worktrees, and makes the git settings that they will share."""

import re

from ....storage.errors import MootError
from ....storage.naming import DEFAULT, in_text, local, project_of
from ....storage.queues import Queue
from ....storage.records import Session, Workspace
from ...base.names import in_command
from ...base.repositories import repository_of
from ...base.text import one_line
from ..caller import Caller

# What `git check-ref-format` refuses, and a dash at the start, which git would take for a flag.
_NOT_IN_A_BRANCH = re.compile(
    r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[/.]$|^(@|HEAD)$"
)


def may_be_in_a_repository(draft: Session) -> bool:
    """Whether a session's folder may be in a repository. Only a host can tell for its own."""
    return bool(draft.host or (draft.cwd and repository_of(draft.cwd)))


def check_can_have_worktrees(caller: Caller, draft: Session) -> None:
    if not (draft.agent or draft.command):
        raise MootError("invalid", "A worktree is for runs. Give --agent PROFILE, or -- COMMAND.")
    if not (draft.host or caller.services.context().can_run_jobs):
        raise MootError("no-launcher", "This runtime's launcher cannot make worktrees.")
    if not may_be_in_a_repository(draft):
        folder = draft.cwd or "The default folder"
        raise MootError(
            "invalid", f"{folder} is not in a git repository, which a worktree has to be made from."
        )


def refuse_another_repository(caller: Caller, queue: Queue, repository: str) -> None:
    """Refuses tasks that come from one repository, if the queue would do them in another.

    Paths can be compared only on one machine. Elsewhere, the caller may be in a clone.
    """
    clones = queue.workspace.clones if queue.workspace else ()
    known = [clone.path for clone in clones if clone.machine == caller.machine]
    if repository and known and repository not in known:
        name, project = in_text(queue.name), project_of(queue.name) or DEFAULT
        raise MootError(
            "other-repository",
            f"No task was added: {name} is for {one_line(known[-1])}, and you are in "
            f"{one_line(repository)}. For work here, make a queue with another name, or run `moot "
            f"project init` first to use the same one. For work there, add --project {project}. "
            f"If that repository has moved here, run `moot queue move {in_command(queue.name)}`.",
        )


def new_workspace(draft: Session, way_out: str, branch: str = "") -> Workspace:
    """Returns the workspace for a session, or for a queue whose workers are copies of it.

    `way_out` ends the error for a name that git does not allow.
    """
    branch = branch.removeprefix("refs/heads/") or f"moot/{local(draft.name)}"
    if _NOT_IN_A_BRANCH.search(branch):
        raise MootError("invalid", f"git does not allow a branch named {branch!r}. {way_out}")
    return Workspace(draft.id, local(draft.name), draft.cwd, branch)
