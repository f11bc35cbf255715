"""Sessions as callers see them."""

from functools import lru_cache
from typing import Any

from attrs import evolve, frozen

from ...storage.addresses import readable
from ...storage.database import timestamp
from ...storage.project_names import MarkedText, Name
from ...storage.records import Approving, Mode, Session, State
from ...storage.usage import Spending
from ..supervisor.failures import with_last_words
from .budgets import BudgetInfo


@frozen
class SessionInfo:
    """A session. `project` is empty for the default one.

    The keys from `cause` to `waiting_on`, and from `usage` to `approvals`, are shown only to
    itself, its ancestors and the operator. `usage` is that of its own runs, and `total_usage` that
    of its descendants too, if any have run. `over_budget` says that a spent budget holds a run
    back.

    Anyone sees the `host` of its runs, its `lease` in seconds, and why it is `unreachable`.
    `branch` is that of its own worktree, if it has one. `failure` is the kind of failure that its
    latest run met. Except for a viewer, `cause` ends with the agent's own last words.
    """

    id: str
    name: Name
    title: str
    parent_id: str
    mode: Mode
    state: State
    reason: str
    runs: int
    created_at: str
    changed_at: str
    cause: MarkedText = ""
    agent: str = ""
    command: tuple[str, ...] = ()
    cwd: str = ""
    pid: int = 0
    conversation: str = ""
    provider_error: str = ""
    wake_failures: int = 0
    retry_at: str = ""
    unread: int | None = None
    listening: bool = False
    waiting_on: tuple[Name, ...] = ()
    project: str = ""
    usage: Spending | None = None
    total_usage: Spending | None = None
    budget: BudgetInfo | None = None
    over_budget: bool = False
    approvals: Approving = ""
    host: str = ""
    lease: float = 0
    unreachable: str = ""
    branch: str = ""
    failure: str = ""


@lru_cache(maxsize=256)  # each turn of a session's actor asks the launcher whether it manages it
def details_for_launcher(session: Session) -> SessionInfo:
    """Return the details with names as the default project has them. A launcher is in none."""
    return details_of(evolve(session, cause=readable(session.cause)), readable(session.name))


def summary_of(session: Session, name: str = "", **details: Any) -> SessionInfo:
    """Return what anyone may know of a session, optionally under another name."""
    return SessionInfo(
        session.id,
        name or session.name,
        session.title,
        session.parent_id,
        session.mode,
        session.state,
        session.reason,
        session.runs,
        session.created_at,
        timestamp(session.changed_at),
        project=session.project,
        host=session.host,
        lease=session.lease,
        unreachable=session.unreachable,
        **details,
    )


def details_of(session: Session, name: str = "") -> SessionInfo:
    """Return what the session itself, its ancestors and the operator may know of it."""
    return summary_of(
        session,
        name,
        cause=with_last_words(session.cause, session.last_words),
        failure=session.failure,
        agent=session.agent,
        command=session.command,
        cwd=session.cwd,
        approvals=session.approvals,
        pid=session.pid,
        conversation=session.conversation,
        branch=own.workspace.branch if (own := session.worktree) and not own.slot else "",
        provider_error=session.provider_error,
        wake_failures=session.wake_failures + session.ignored_hints,
        over_budget=bool(session.over_budget),
        retry_at=timestamp(session.retry_at) if session.retry_at else "",
    )
