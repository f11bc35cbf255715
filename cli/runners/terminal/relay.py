"""Carries bytes between the person and the agent, and acts on the prefix key."""

import os
import sched
import select
import signal
import tempfile
import textwrap
import time
from collections.abc import Callable

from ....actors.base.text import one_line
from ....storage.errors import MootError
from ...runs.environment import without_identity
from ...runs.process_groups import signal_group
from ...runs.spec import RunSpec
from ...runs.subprocesses import python_command
from . import tmux
from .agent import Agent
from .devices import Console, Device, Program
from .hint_typing import Typist
from .keys import Key, KeyReader
from .screen import ALTERNATE_SCREEN, Screen

_MOST_HELD_BYTES = 16 << 20


class Overlay:
    """Covers the agent's screen, and keeps what the agent writes until `close`."""

    def __init__(self, console: Console, covered: Screen) -> None:
        self.restores_all = covered.can_be_redone
        self.browser: Program | None = None
        self._console = console
        self._held = bytearray(covered.redo())
        self._screen = Screen()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        console.write(covered.undo())
        self.draw(ALTERNATE_SCREEN)

    @property
    def is_full(self) -> bool:
        return len(self._held) > _MOST_HELD_BYTES

    @property
    def is_over(self) -> bool:
        """Once the browser has left the screen, keys are meant for the agent again."""
        return not self._screen.alternate

    def hold(self, output: bytes) -> None:
        self._held += output

    def draw(self, output: bytes) -> None:
        self._screen.feed(output)
        self._console.write(output)

    def say(self, note: str) -> None:
        lines = textwrap.wrap(f"moot: {one_line(note)}", self._console.size[1])
        self.draw(b"\x1b[0m\x1b[2J\x1b[H" + "\r\n".join(lines).encode())

    def browse(self, home: str, session_id: str) -> None:
        """The browser is the person's, not the agent's. Its own PTY keeps their signals apart."""
        command = python_command("moot.cli", "browse", "--", session_id)
        environment = without_identity() | {"MOOT_HOME": home, "MOOT_AGENT_MODE": "0"}
        self.browser = Program(self._console, command, environment, "/", self._errors)

    def complaint(self) -> str:
        """The last thing that the browser said on stderr."""
        self._errors.seek(0)
        last_line = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        return last_line.removeprefix("moot: ")

    def close(self) -> None:
        if self.browser:
            self.browser.process.kill()
            for output in self.browser.last_output():
                self.draw(output)
            self.browser.close()
            self.browser.process.wait()
        self._errors.close()
        self._console.write(self._screen.undo() + self._held)


_MOST_OUTPUT_QUEUED = 16
_MOST_INPUT_QUEUED = 1024
_NOTE_SECONDS = 4
_LAST_WORDS_SECONDS = 1
_CANNOT_DETACH = (
    "This run lives in this terminal, so it cannot detach. Only one from `moot run --detach` can. "
    "Press any key."
)


class Relay:
    def __init__(
        self, console: Console, agent: Agent, typist: Typist, bell: int, spec: RunSpec, prefix: str
    ) -> None:
        self.hung_up = False
        self._console = console
        self._agent = agent
        self._typist = typist
        self._bell = bell
        self._spec = spec
        self._prefix_name = prefix
        self._keys = KeyReader()
        self._read_at = 0.0
        self._prefix: Key | None = None
        self._overlay: Overlay | None = None
        self._timers = sched.scheduler()

    def turn(self, timeout: float | None = None) -> None:
        """Waits until something can move, or the bell rings, and moves it."""
        limits = [timeout, self._timers.run(blocking=False), self._flush_keys()]
        sources = self._sources()
        sinks = [device for device in self._devices() if device.backlog]
        readable, _, _ = select.select(
            [self._bell, *sources],
            [sink.output for sink in sinks],
            [],
            min((limit for limit in limits if limit is not None), default=None),
        )
        if self._bell in readable:
            os.read(self._bell, 1 << 16)
        for descriptor, take in sources.items():
            if descriptor in readable:
                take()
        self._tend_browser()
        for device in self._devices():
            device.flush()

    def resume(self) -> None:
        """The host was suspended, and meanwhile the person's shell had the terminal."""
        self._console.make_raw()
        self.resize()

    def resize(self) -> None:
        self._agent.program.resize(self._console.size)
        if self._overlay and self._overlay.browser:
            self._overlay.browser.resize(self._console.size)

    def finish(self) -> None:
        """Shows the last of the agent's output, and takes back whatever modes it left on."""
        self._uncover()
        for output in self._agent.program.last_output():
            self._show(output)
        self._console.write(self._agent.screen.undo())

    def _devices(self) -> list[Device]:
        browser = self._overlay and self._overlay.browser
        return [self._console, self._agent.program, *([browser] if browser else [])]

    def _sources(self) -> dict[int, Callable[[], None]]:
        """A source is left unread while the place where its bytes go is full."""
        program, overlay = self._agent.program, self._overlay
        has_room = self._console.backlog < _MOST_OUTPUT_QUEUED
        sources: dict[int, Callable[[], None]] = {}
        if not overlay.is_full if overlay else has_room:
            sources[program.input] = lambda: self._show(program.read())
        if overlay and (browser := overlay.browser) and has_room:
            sources[browser.input] = lambda: overlay.draw(browser.read())
        has_a_reader = not overlay.is_over if overlay else program.backlog < _MOST_INPUT_QUEUED
        if has_a_reader and not self.hung_up:
            sources[self._console.input] = self._read_keys
        return sources

    def _show(self, output: bytes) -> None:
        self._agent.record(output)
        if self._spec.tmux:
            output = tmux.with_notifications_wrapped(output)
        if self._overlay:
            self._overlay.hold(output)
        else:
            self._console.write(output)

    def _read_keys(self) -> None:
        data = self._console.read()
        self.hung_up, self._read_at = not data, time.monotonic()
        for key in self._keys.feed(data):
            self._route(key)

    def _flush_keys(self) -> float | None:
        """Gives up on an unfinished sequence, or says how long it still has."""
        if self._keys.patience is None:
            return None
        left = self._read_at + self._keys.patience - time.monotonic()
        if left <= 0 and not select.select([self._console.input], [], [], 0)[0]:
            for key in self._keys.flush():
                self._route(key)
        return max(left, 0)

    def _route(self, key: Key) -> None:
        if self._overlay and self._overlay.browser:
            self._overlay.browser.write(key.raw)
        elif key.name == "report":
            self._press(key)
        elif self._overlay:
            self._uncover()
        elif self._prefix:
            prefix, self._prefix = self._prefix, None
            self._obey(prefix, key)
        elif key.name == self._prefix_name:
            self._prefix = key
        else:
            self._press(key)

    def _obey(self, prefix: Key, key: Key) -> None:
        if key.text == "m":
            self._browse()
        elif key.text == "d":
            self._detach()
        else:
            self._press(prefix)
            if key.name != prefix.name:
                self._press(key)

    def _press(self, key: Key) -> None:
        self._typist.notice(key)
        self._agent.press(key)
        if key.name == "ctrl+z":  # the agent suspends itself, and has no shell to bring it back
            for delay in (0.5, 3):
                group = self._agent.program.process.pid
                self._timers.enter(delay, 0, signal_group, (group, signal.SIGCONT))

    def _detach(self) -> None:
        if not self._spec.tmux:
            return self._note(_CANNOT_DETACH)
        try:
            return tmux.detach(self._spec.tmux)
        except MootError as error:
            return self._note(f"{error} Close this window to detach.")

    def _browse(self) -> None:
        self._overlay = Overlay(self._console, self._agent.screen)
        try:
            self._overlay.browse(self._spec.home, self._spec.session_id)
        except OSError as error:
            self._note(f"The browser did not start: {error}.")

    def _tend_browser(self) -> None:
        overlay = self._overlay
        if not (overlay and overlay.browser):
            return
        if (code := overlay.browser.process.poll()) is not None:
            complaint = overlay.complaint()
            self._uncover()
            if code and complaint:
                self._note(complaint)
        elif overlay.is_over:
            self._uncover_later(overlay, _LAST_WORDS_SECONDS)

    def _note(self, text: str) -> None:
        self._uncover()
        note = self._overlay = Overlay(self._console, self._agent.screen)
        note.say(text)
        self._uncover_later(note, _NOTE_SECONDS)

    def _uncover_later(self, overlay: Overlay, seconds: float) -> None:
        self._timers.enter(seconds, 0, lambda: self._overlay is overlay and self._uncover())

    def _uncover(self) -> None:
        overlay, self._overlay = self._overlay, None
        if overlay:
            overlay.close()
            if not overlay.restores_all:  # a change of size makes the agent draw it all again
                rows, columns = self._console.size
                self._agent.program.resize((rows, columns - 1))
                self._timers.enter(0.3, 0, self.resize)
