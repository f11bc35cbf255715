"""The daemon's roles. With SQLite it always leads. With PostgreSQL it leads or stands by."""

import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from typing import Protocol

import trio
from attrs import define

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
from ...actors.runtime.opening import Runtime, run_actors, services_of
from ...gateway.server.listeners import Listeners, open_listeners
from ...gateway.server.serving import serve_at
from ...gateway.server.standby import StandbyGateway
from ...gateway.server.standby_control import StandbyControl
from ...storage.errors import MootError
from ...storage.leadership import Term
from ...storage.store import Store
from .guard import Guard

Reload = Callable[[], Awaitable[Reloaded]]
Serving = tuple[Listeners, Reload]


class LocalRuns(Protocol):
    """The supervisor of this machine's runs across changes of leader."""

    async def reconcile_as_standby(self, on_work: Callable[[bool], None]) -> None:
        """Act as a host of the leader, so that this machine's runs go on. See `attend`."""

    async def end_abandoned(self, runtime: Runtime) -> None: ...


@define
class Daemon:
    """A runtime and its gateway. On PostgreSQL, each term as leader has a new runtime."""

    _home: Home
    _settings: Settings
    _launcher: Launcher
    _runs: LocalRuns
    _guard: Guard
    _stop: Callable[[], None]
    _runtime: Runtime | None = None

    def serving(self) -> AbstractAsyncContextManager[Serving]:
        """Serve during the block. Yield the listeners, and a function that reloads the settings."""
        url = self._settings.current.storage.url
        return self._serve_on_postgres(url) if url else self._serve_on_sqlite()

    @asynccontextmanager
    async def _serve_on_sqlite(self) -> AsyncGenerator[Serving]:
        """Open the database, the runtime and the listeners, and serve during the block."""
        with closing(Store.for_writing(self._home.database)) as writer:
            async with (
                self._running(writer) as runtime,
                open_listeners(self._home, self._settings.current, self._stop) as listeners,
                serve_at(listeners, runtime),
            ):
                with closing(listeners):
                    yield listeners, runtime.reload

    @asynccontextmanager
    async def _serve_on_postgres(self, url: str) -> AsyncGenerator[Serving]:
        """Serve on a shared database. An outage fails the start, and is waited out later."""

        async def reload() -> Reloaded:
            return await self._runtime.reload() if self._runtime else control.reload()

        home, settings = self._home, self._settings
        remove_no_mail_files(home)  # a standby must not keep a killed leader's no-mail flags
        with open_leader_lock(home, url) as lock:
            candidate = Candidate(lock, home)
            term = await candidate.win_or_follow()  # clients need the token before the socket
            async with open_listeners(home, settings.current, self._stop) as listeners:
                control = StandbyControl(home, settings, listeners.address, candidate, self._stop)
                async with (
                    listeners.handled_by(StandbyGateway(candidate, control).handle_connection),
                    open_background() as nursery,
                ):
                    await nursery.start(self._alternate_roles, candidate, term, listeners)
                    with closing(listeners):
                        yield listeners, reload

    async def _alternate_roles(
        self,
        candidate: Candidate,
        term: Term | None,
        listeners: Listeners,
        task_status: trio.TaskStatus[None],
    ) -> None:
        """Alternate for ever between standing by and leading. Lead first if given a `term`."""
        if term:
            await self._lead(candidate, term, listeners, task_status.started)
        else:
            task_status.started()
        while True:
            logger.info("This daemon stands by.")
            async with open_background() as nursery:
                nursery.start_soon(self._runs.reconcile_as_standby, self._report_own_work)
                term = await candidate.win()
            try:
                await self._lead(candidate, term, listeners, lambda: None)
            except MootError as error:  # the database went away as the term began
                candidate.record_error(error)

    def _report_own_work(self, has_work: bool) -> None:
        """Guard a standby only for this machine's runs and jobs. The rest is the leader's."""
        self._guard.report(0 if has_work else None)

    async def _lead(
        self, candidate: Candidate, term: Term, listeners: Listeners, on_serving: Callable[[], None]
    ) -> None:
        """Run a runtime for one term, until its lease is lost."""
        with closing(term):
            async with self._running(term) as runtime, serve_at(listeners, runtime):
                lease = services_of(runtime).storage.lease
                assert lease
                logger.info("This daemon leads.")
                self._runtime = runtime
                candidate.lead()
                on_serving()
                async with open_background() as nursery:
                    nursery.start_soon(self._runs.end_abandoned, runtime)
                    await lease.lost.wait()
                logger.warning("This daemon steps down. %s", lease.error)
                self._runtime = None
                candidate.step_down(lease.error)

    @asynccontextmanager
    async def _running(self, source: Store | Term) -> AsyncGenerator[Runtime]:
        """Run the actors on `source` during the block, and announce that the daemon started."""
        arguments = self._home, self._settings, source, self._launcher, self._stop
        async with run_actors(*arguments, Overrides()) as runtime, open_background() as nursery:
            nursery.start_soon(self._guard.follow, services_of(runtime))
            services_of(runtime).announce("started", {"pid": os.getpid(), "version": VERSION})
            yield runtime
