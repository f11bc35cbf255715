"""Has the launcher carry runs out. It is no actor, so that no crash of an actor ends a run."""

from collections.abc import Awaitable, Callable
from functools import partial

import trio
from attrs import define

from ...storage.addresses import OPERATOR
from ...storage.records import Run, Session
from ..kernel.actor import logger
from ..kernel.clock import Clock
from ..mail.page import Page, no_page
from ..sessions.lifecycle import Exit
from ..sessions.views import SessionInfo, details_for_launcher
from .launcher import Launch, Launcher


@define
class _Watch:
    launch: Launch
    began: float  # on Trio's clock, which stands still while the machine sleeps
    exit: Exit | None = None
    stopping: bool = False
    was_refused: bool = False  # so the launcher never heard of it


class RunManager:
    """`on_exit` hears of each session whose run has ended.

    A run whose machine is not here is left to the host there, which learns all from the store.
    """

    def __init__(
        self,
        machine: str,
        launcher: Launcher | None,
        nursery: trio.Nursery,
        clock: Clock,
        launch_of: Callable[[Session, Run, Page], Launch],
        on_exit: Callable[[str], None],
    ) -> None:
        self._machine = machine
        self._launcher = launcher
        self._nursery = nursery
        self._clock = clock
        self._launch_of = launch_of
        self._on_exit = on_exit
        self._watches: dict[str, _Watch] = {}
        self._manages_errors: dict[str, Exception] = {}  # what `manages` last raised, by session

    def manages(self, session: Session) -> bool:
        """A launcher that raises counts as a yes, so that a run fails and its askers learn why."""
        if session.host or not self._launcher or session.id == OPERATOR:
            return bool(session.host)
        details = details_for_launcher(session)
        try:
            is_managed = bool(self._launcher.manages(details))
        except Exception as error:
            if repr(error) != repr(self._manages_errors.get(session.id)):
                _blame("manages", details.name)
            self._manages_errors[session.id] = error
            return True
        self._manages_errors.pop(session.id, None)
        return is_managed

    def start(self, session: Session, run: Run, page: Page) -> None:
        assert self._launcher
        watch = self._watch(session, run, page)
        if error := self._manages_errors.get(session.id):
            cause = _cause_of(error, "manages")
            watch.exit, watch.was_refused = Exit(1, cause, started=False, passing=True), True
            self._on_exit(session.id)
        else:
            self._nursery.start_soon(self._attend, "start", self._launcher.start, watch)

    def exit_of(self, session: Session, run: Run) -> Exit | None:
        """How the run ended, if it has. Its session is nudged when it does."""
        if run.machine != self._machine:
            return None
        is_ours = run.id not in self._watches and self.manages(session)
        if is_ours and self._launcher and session.id not in self._manages_errors:
            watch = self._watch(session, run, no_page("shown"))
            self._nursery.start_soon(self._attend, "rejoin", self._launcher.rejoin, watch)
        watch = self._watches.get(run.id)
        return watch.exit if watch else None

    def time_left(self, run: Run, allowed: float) -> float:
        if run.machine != self._machine:
            return run.started_at + allowed - self._clock.now()
        watch = self._watches.get(run.id)
        return watch.began + allowed - trio.current_time() if watch else allowed

    def stop(self, run: Run) -> None:
        watch = self._watches.get(run.id)
        if watch and self._launcher and not watch.stopping:
            watch.stopping = True
            self._tell("stop", watch.launch.session, partial(self._launcher.stop, watch.launch))

    def forget(self, run: Run) -> None:
        watch = self._watches.pop(run.id, None)
        if watch and self._launcher and not watch.was_refused:
            self._tell("forget", watch.launch.session, partial(self._launcher.forget, watch.launch))

    def hint(self, session: Session, text: str, *, interrupt: bool) -> None:
        assert self._launcher
        details = details_for_launcher(session)
        self._tell(
            "hint", details, partial(self._launcher.hint, details, text, interrupt=interrupt)
        )

    def _watch(self, session: Session, run: Run, page: Page) -> _Watch:
        began = trio.current_time() - (self._clock.now() - run.started_at)
        watch = self._watches[run.id] = _Watch(self._launch_of(session, run, page), began)
        return watch

    async def _attend(
        self, method: str, attend: Callable[[Launch], Awaitable[object]], watch: _Watch
    ) -> None:
        try:
            exit = await attend(watch.launch) or Exit()
            if not isinstance(exit, Exit):
                raise TypeError(f"`{method}` has to return an Exit, not {type(exit).__name__}")
            watch.exit = exit
        except Exception as error:
            _blame(method, watch.launch.session.name)
            watch.exit = Exit(1, _cause_of(error, method), prompt_taken=False)
        self._on_exit(watch.launch.session.id)

    def _tell(self, method: str, session: SessionInfo, call: Callable[[], Awaitable[None]]) -> None:
        async def contained() -> None:
            try:
                await call()
            except Exception:
                _blame(method, session.name)

        self._nursery.start_soon(contained)


def _cause_of(error: Exception, method: str) -> str:
    """Names only the error's type. Its text may quote a run's output, and viewers see a cause."""
    return f"its launcher raised {type(error).__name__} in `{method}` (see the runtime's log)"


def _blame(method: str, session: str) -> None:
    logger.exception("The launcher raised in `%s`, for the session %s", method, session)
