"""What the runtime needs from whoever runs the agents: the daemon, or an embedding program."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Protocol

import trio
from attrs import field, frozen

from ...storage.records import Budget, Worktree
from ..config.profiles import Profile
from ..handles.handle import Handle
from ..mail.page import Page, no_page
from ..queues.job_actor import JobRunner
from ..sessions.lifecycle import Exit
from ..sessions.views import SessionInfo


@frozen
class Launch:
    """One run of a session. `prompt` is its Page, which is marked read if the run ends well.

    `page` is that Page as data, with whole bodies, even of those that `prompt` has cut. It has no
    receipt, and is empty in a `rejoin`.
    `handle` acts as the session in this process, and `token` lets another process do so.
    `environment` has its creator's variables, and `env` those that were chosen on top of them.
    A session with a `worktree` may edit the files there, and run the commands that start with the
    words in `allow`.
    `budget_left` is what the budgets that cover the run had left when it was opened. A launcher
    that delays a start asks `handle.budget_left()` again, and returns `started` false if it fails.
    """

    session: SessionInfo
    run_id: str
    prompt: str
    handle: Handle = field(repr=False)
    token: str = field(repr=False)
    profile: Profile | None = None
    path: str = ""
    env: tuple[str, ...] = field(default=(), repr=False)
    stop_grace: float = 5
    environment: Mapping[str, str] = field(factory=dict[str, str], repr=False, hash=False)
    page: Page = field(default=no_page("shown"), repr=False, hash=False)
    worktree: Worktree | None = None
    model: str = ""
    allow: tuple[str, ...] = ()
    budget_left: Budget | None = None


class Launcher(Protocol):
    """Each method is called in a task of its own, and may use the runtime's handles."""

    @abstractmethod
    def manages(self, session: SessionInfo) -> bool:
        """Whether this launcher runs the session. Others are left to their pagers.

        On PostgreSQL it is called from threads too.
        """

    @abstractmethod
    async def start(self, launch: Launch) -> Exit:
        """Carries out one run, and returns when it is over. An exception counts as a crash."""

    @abstractmethod
    async def stop(self, launch: Launch) -> None:
        """Makes `start` return soon."""

    async def hint(self, session: SessionInfo, text: str, *, interrupt: bool) -> None:
        """Tells a live session that it has mail. With `interrupt`, it should drop its work."""
        await trio.lowlevel.checkpoint()  # with no body, mypy would make every launcher define it

    async def rejoin(self, launch: Launch) -> Exit:
        """Like `start`, for a run that was live when the runtime last stopped."""
        return Exit(1, "its run was lost when the runtime stopped", started=False)

    async def forget(self, launch: Launch) -> None:
        """The run's end is on disk, so whatever was kept for `rejoin` can go."""
        await trio.lowlevel.checkpoint()


class Launchers(Launcher):
    """Several launchers as one. A session belongs to the first that manages it."""

    def __init__(self, *launchers: Launcher) -> None:
        self.launchers = launchers
        self._by_run: dict[str, Launcher] = {}

    def manages(self, session: SessionInfo) -> bool:
        return any(launcher.manages(session) for launcher in self.launchers)

    async def start(self, launch: Launch) -> Exit:
        return await self._launcher_of_run(launch).start(launch)

    async def stop(self, launch: Launch) -> None:
        await self._launcher_of_run(launch).stop(launch)

    async def hint(self, session: SessionInfo, text: str, *, interrupt: bool) -> None:
        await self._launcher_of_session(session).hint(session, text, interrupt=interrupt)

    async def rejoin(self, launch: Launch) -> Exit:
        return await self._launcher_of_run(launch).rejoin(launch)

    async def forget(self, launch: Launch) -> None:
        if launcher := self._by_run.pop(launch.run_id, None):
            await launcher.forget(launch)

    def _launcher_of_run(self, launch: Launch) -> Launcher:
        """Return a run's launcher, which stays the same even if it stops managing the session."""
        if launch.run_id not in self._by_run:
            self._by_run[launch.run_id] = self._launcher_of_session(launch.session)
        return self._by_run[launch.run_id]

    def _launcher_of_session(self, session: SessionInfo) -> Launcher:
        for launcher in self.launchers:
            if launcher.manages(session):
                return launcher
        raise LookupError(f"No launcher manages {session.name} any more.")


def job_runner_of(launcher: Launcher | None) -> JobRunner | None:
    """Return the launcher, or the first among several, that can do the git work for worktrees."""
    if isinstance(launcher, Launchers):
        return next(filter(None, map(job_runner_of, launcher.launchers)), None)
    return launcher if isinstance(launcher, JobRunner) else None
