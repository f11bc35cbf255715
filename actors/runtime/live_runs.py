"""The live runs of this machine's launcher. They are outside any actor, so no crash ends one."""

from collections.abc import Awaitable, Callable
from functools import partial

import trio
from attrs import define, field

from ...storage.addresses import OPERATOR
from ...storage.records import Run, Session
from ..kernel.actor import logger
from ..mail.page import Page, no_page
from ..sessions.lifecycle import Exit
from ..sessions.views import SessionInfo, details_for_launcher
from .launcher import Launch, Launcher


@define
class _LiveRun:
    launch: Launch
    exit: Exit | None = None
    stopping: bool = False
    was_refused: bool = False  # so the launcher never heard of it


@define(eq=False)
class RunManager:
    """The caller of the launcher. It calls `on_exit` with the id of a session whose run ended.

    A run on another machine is left to the host there, which learns of it from the store.
    """

    _machine: str
    _launcher: Launcher | None
    _nursery: trio.Nursery
    _launch_of: Callable[[Session, Run, Page], Launch]
    _on_exit: Callable[[str], None]
    _runs: dict[str, _LiveRun] = field(factory=dict[str, _LiveRun], init=False)
    # What the launcher's `manages` last raised, by session.
    _manages_errors: dict[str, Exception] = field(factory=dict[str, Exception], init=False)

    def manages(self, session: Session) -> bool:
        """Return whether moot starts a session's runs."""
        if session.host or not self._launcher or session.id == OPERATOR:
            return bool(session.host)
        details = details_for_launcher(session)
        try:
            is_managed = bool(self._launcher.manages(details))
        except Exception as error:
            if repr(error) != repr(self._manages_errors.get(session.id)):
                _log_launcher_error("manages", details.name)
            self._manages_errors[session.id] = error
            return True  # so that a run fails, and its askers learn why
        self._manages_errors.pop(session.id, None)
        return is_managed

    def start(self, session: Session, run: Run, page: Page) -> None:
        """Have the launcher start a run in the background, or fail it if `manages` raised."""
        assert self._launcher
        live = self._track(session, run, page)
        if error := self._manages_errors.get(session.id):
            cause = _cause_of(error, "manages")
            live.exit, live.was_refused = Exit(1, cause, started=False, passing=True), True
            self._on_exit(session.id)
        else:
            self._nursery.start_soon(self._await_exit, "start", self._launcher.start, live)

    def exit_of(self, session: Session, run: Run) -> Exit | None:
        """Return how a run ended, or None. Rejoin it if it dates from before this runtime."""
        if run.machine != self._machine:
            return None
        is_ours = run.id not in self._runs and self.manages(session)
        if is_ours and self._launcher and session.id not in self._manages_errors:
            live = self._track(session, run, no_page("shown"))
            self._nursery.start_soon(self._await_exit, "rejoin", self._launcher.rejoin, live)
        live = self._runs.get(run.id)
        return live.exit if live else None

    def stop(self, run: Run) -> None:
        """Ask the launcher, once and in the background, to stop a run that is tracked here."""
        live = self._runs.get(run.id)
        if live and self._launcher and not live.stopping:
            live.stopping = True
            self._call_soon("stop", live.launch.session, partial(self._launcher.stop, live.launch))

    def forget(self, run: Run) -> None:
        """Stop tracking a run, and let the launcher clean up after it."""
        live = self._runs.pop(run.id, None)
        if live and self._launcher and not live.was_refused:
            forget = partial(self._launcher.forget, live.launch)
            self._call_soon("forget", live.launch.session, forget)

    def hint(self, session: Session, text: str, *, interrupt: bool) -> None:
        assert self._launcher
        details = details_for_launcher(session)
        hint = partial(self._launcher.hint, details, text, interrupt=interrupt)
        self._call_soon("hint", details, hint)

    def _track(self, session: Session, run: Run, page: Page) -> _LiveRun:
        live = self._runs[run.id] = _LiveRun(self._launch_of(session, run, page))
        return live

    async def _await_exit(
        self, method: str, call: Callable[[Launch], Awaitable[object]], live: _LiveRun
    ) -> None:
        """Await a launcher's call, and report the run's exit. An exception is a failed exit."""
        try:
            exit = await call(live.launch) or Exit()
            if not isinstance(exit, Exit):
                raise TypeError(f"`{method}` has to return an Exit, not {type(exit).__name__}")
            live.exit = exit
        except Exception as error:
            _log_launcher_error(method, live.launch.session.name)
            live.exit = Exit(1, _cause_of(error, method), prompt_taken=False)
        self._on_exit(live.launch.session.id)

    def _call_soon(
        self, method: str, session: SessionInfo, call: Callable[[], Awaitable[None]]
    ) -> None:
        async def call_and_log() -> None:
            try:
                await call()
            except Exception:
                _log_launcher_error(method, session.name)

        self._nursery.start_soon(call_and_log)


def _cause_of(error: Exception, method: str) -> str:
    """Describe an error by its type alone. Viewers see this, and its text may quote a run."""
    return f"its launcher raised {type(error).__name__} in `{method}` (see the runtime's log)"


def _log_launcher_error(method: str, session: str) -> None:
    logger.exception("The launcher raised in `%s`, for the session %s", method, session)
