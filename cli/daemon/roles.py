"""The daemon's roles. With SQLite it always leads. With PostgreSQL it leads or stands by."""

import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from typing import Protocol

import trio
from attrs import frozen

from ...actors.api.methods.daemon import Reloaded
from ...actors.base.home import Home
from ...actors.base.no_mail_file import remove_no_mail_files
from ...actors.base.version import VERSION
from ...actors.config.settings import Settings
from ...actors.kernel.actor import logger
from ...actors.kernel.nurseries import open_background
from ...actors.runtime.assembly import Overrides
from ...actors.runtime.election import Candidate, open_leader_lock
from ...actors.runtime.launcher import Launcher
from ...actors.runtime.opening import Runtime, running, services_of
from ...gateway.server.listeners import Listeners, open_listeners
from ...gateway.server.serving import serve_at
from ...gateway.server.standby import StandbyGateway
from ...gateway.server.standby_control import StandbyControl
from ...storage.errors import MootError
from ...storage.leadership import Term
from ...storage.store import Store


@frozen
class Serving:
    """The listeners of a daemon that serves, and the way to reload its settings."""

    listeners: Listeners
    reload: Callable[[], Awaitable[Reloaded]]


class LocalRuns(Protocol):
    """The supervisor of this machine's runs across changes of leader."""

    async def attend_as_a_standby(self) -> None: ...

    async def end_those_given_up(self, runtime: Runtime) -> None: ...


class Daemon:
    """A runtime and its gateway. On PostgreSQL, each term as leader has a new runtime."""

    def __init__(
        self,
        home: Home,
        settings: Settings,
        launcher: Launcher,
        runs: LocalRuns,
        stop: Callable[[], None],
    ) -> None:
        self._home = home
        self._settings = settings
        self._launcher = launcher
        self._runs = runs
        self._stop = stop
        self._runtime: Runtime | None = None

    def serving(self) -> AbstractAsyncContextManager[Serving]:
        url = self._settings.current.storage.url
        return self._serve_on_postgres(url) if url else self._serve_on_sqlite()

    @asynccontextmanager
    async def _serve_on_sqlite(self) -> AsyncGenerator[Serving]:
        with closing(Store.for_writing(self._home.database)) as writer:
            async with (
                self._running(writer) as runtime,
                open_listeners(self._home, self._settings.current, self._stop) as doors,
                serve_at(doors, runtime),
            ):
                try:
                    yield Serving(doors, runtime.reload)
                finally:
                    doors.close()

    @asynccontextmanager
    async def _serve_on_postgres(self, url: str) -> AsyncGenerator[Serving]:
        """Serve on a shared database. An outage fails the start, and is waited out later."""

        async def reload() -> Reloaded:
            return await self._runtime.reload() if self._runtime else own.reload()

        remove_no_mail_files(self._home)  # a standby must not keep a killed leader's no-mail flags
        with open_leader_lock(self._home, url) as seat:
            candidate = Candidate(seat, self._home)
            term = await candidate.win_or_follow()  # clients need the token before the socket
            async with open_listeners(self._home, self._settings.current, self._stop) as doors:
                own = StandbyControl(
                    self._home, self._settings, doors.entrance, candidate, self._stop
                )
                async with (
                    doors.handled_by(StandbyGateway(candidate, own).handle_connection),
                    open_background() as nursery,
                ):
                    await nursery.start(self._alternate_roles, candidate, term, doors)
                    try:
                        yield Serving(doors, reload)
                    finally:
                        doors.close()

    async def _alternate_roles(
        self,
        candidate: Candidate,
        term: Term | None,
        doors: Listeners,
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Alternate for ever between standing by and leading. Lead first if given a `term`."""
        if term:
            await self._lead(candidate, term, doors, task_status.started)
        else:
            task_status.started()
        while True:
            logger.info("This daemon stands by.")
            async with open_background() as nursery:
                nursery.start_soon(self._runs.attend_as_a_standby)
                term = await candidate.win()
            try:
                await self._lead(candidate, term, doors, lambda: None)
            except MootError as error:  # the database went away as the term began
                candidate.note(error)

    async def _lead(
        self, candidate: Candidate, term: Term, doors: Listeners, on_serving: Callable[[], None]
    ) -> None:
        """Run a runtime for one term, until its lease is lost."""
        with closing(term):
            async with self._running(term) as runtime, serve_at(doors, runtime):
                tenure = services_of(runtime).storage.lease
                assert tenure
                logger.info("This daemon leads.")
                self._runtime = runtime
                candidate.lead()
                on_serving()
                async with open_background() as nursery:
                    nursery.start_soon(self._runs.end_those_given_up, runtime)
                    await tenure.lost.wait()
                logger.warning("This daemon steps down. %s", tenure.error)
                self._runtime = None
                candidate.step_down(tenure.error)

    @asynccontextmanager
    async def _running(self, source: Store | Term) -> AsyncGenerator[Runtime]:
        home, settings = self._home, self._settings
        async with running(
            home, settings, source, self._launcher, self._stop, Overrides()
        ) as runtime:
            services_of(runtime).announce("started", {"pid": os.getpid(), "version": VERSION})
            yield runtime
