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
from ...spawning.process_groups import signal_group
from ...spawning.spec import RunSpec
from ...spawning.subprocesses import python_command
from ...spawning.variable_rules import without_identity
from . import tmux
from .agent import Agent
from .devices import Console, Device, Program
from .hint_typing import Typist
from .keys import Key, KeyReader
from .modes import ALTERNATE_SCREEN, TerminalModes

_MOST_DEFERRED_BYTES = 16 << 20
_MOST_OUTPUT_QUEUED = 16
_MOST_INPUT_QUEUED = 1024
_NOTE_SECONDS = 4
_BROWSER_EXIT_SECONDS = 1
_CANNOT_DETACH = (
    "This run lives in this terminal, so it cannot detach. Only one from `moot run --detach` can. "
    "Press any key."
)


class Overlay:
    """A screen that covers the agent's, whose output is deferred until `close`."""

    def __init__(self, console: Console, covered: TerminalModes) -> None:
        self.restores_all = covered.can_be_redone
        self.browser: Program | None = None
        self._console = console
        self.deferred = bytearray(covered.redo())
        self._screen = TerminalModes()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        console.write(covered.undo())
        self.draw(ALTERNATE_SCREEN)

    @property
    def is_over(self) -> bool:
        """Whether the browser has left the screen, so that keys are meant for the agent again."""
        return not self._screen.alternate

    def draw(self, output: bytes) -> None:
        self._screen.feed(output)
        self._console.write(output)

    def show_text(self, note: str) -> None:
        lines = textwrap.wrap(f"moot: {one_line(note)}", self._console.size[1])
        self.draw(b"\x1b[0m\x1b[2J\x1b[H" + "\r\n".join(lines).encode())

    def browse(self, home: str, session_id: str) -> None:
        """Start `moot browse` as the person. Its own PTY keeps its signals from the agent."""
        command = python_command("moot.cli", "browse", "--", session_id)
        environment = without_identity() | {"MOOT_HOME": home, "MOOT_AGENT_MODE": "0"}
        self.browser = Program(self._console, command, environment, "/", self._errors)

    def last_error(self) -> str:
        """Return the last line of the browser's stderr."""
        self._errors.seek(0)
        last_line = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        return last_line.removeprefix("moot: ")

    def close(self) -> None:
        """End any browser, restore the terminal's modes, and show the agent's deferred output."""
        if self.browser:
            self.browser.process.kill()
            for output in self.browser.last_output():
                self.draw(output)
            self.browser.close()
            self.browser.process.wait()
        self._errors.close()
        self._console.write(self._screen.undo() + self.deferred)


class Relay:
    """The loop that joins the person's terminal to the agent, or to an overlay."""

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

    def step(self, timeout: float | None = None) -> None:
        """Wait for input, output, a timer or the bell, and move whatever bytes are ready."""
        limits = [timeout, self._timers.run(blocking=False), self._flush_keys()]
        sources = self._sources()
        sinks = [device.output for device in self._devices() if device.backlog]
        timeout = min((limit for limit in limits if limit is not None), default=None)
        readable, _, _ = select.select([self._bell, *sources], sinks, [], timeout)
        if self._bell in readable:
            os.read(self._bell, 1 << 16)
        for descriptor, take in sources.items():
            if descriptor in readable:
                take()
        self._check_browser()
        for device in self._devices():
            device.flush()

    def resize(self) -> None:
        self._agent.program.resize(self._console.size)
        if self._overlay and self._overlay.browser:
            self._overlay.browser.resize(self._console.size)

    def finish(self) -> None:
        """Show the last of the agent's output, and reset the terminal modes that it left on."""
        self._close_overlay()
        for output in self._agent.program.last_output():
            self._show(output)
        self._console.write(self._agent.screen.undo())

    def _devices(self) -> list[Device]:
        """Return the console, the agent's PTY, and the browser's if that is open."""
        browser = self._overlay and self._overlay.browser
        return [self._console, self._agent.program, *([browser] if browser else [])]

    def _sources(self) -> dict[int, Callable[[], None]]:
        """Return a handler for each descriptor to read. Skip those whose destination is full."""
        program, overlay = self._agent.program, self._overlay
        has_room = self._console.backlog < _MOST_OUTPUT_QUEUED
        sources: dict[int, Callable[[], None]] = {}
        if len(overlay.deferred) <= _MOST_DEFERRED_BYTES if overlay else has_room:
            sources[program.input] = lambda: self._show(program.read())
        if overlay and (browser := overlay.browser) and has_room:
            sources[browser.input] = lambda: overlay.draw(browser.read())
        has_a_reader = not overlay.is_over if overlay else program.backlog < _MOST_INPUT_QUEUED
        if has_a_reader and not self.hung_up:
            sources[self._console.input] = self._read_keys
        return sources

    def _show(self, output: bytes) -> None:
        """Record the agent's output and display it, or defer it while an overlay is open."""
        self._agent.record(output)
        if self._spec.tmux:
            output = tmux.with_notifications_wrapped(output)
        if self._overlay:
            self._overlay.deferred += output
        else:
            self._console.write(output)

    def _read_keys(self) -> None:
        data = self._console.read()
        self.hung_up, self._read_at = not data, time.monotonic()
        for key in self._keys.feed(data):
            self._route_key(key)

    def _flush_keys(self) -> float | None:
        """Flush an unfinished key sequence that has timed out. Return the seconds it has left."""
        if self._keys.flush_timeout is None:
            return None
        left = self._read_at + self._keys.flush_timeout - time.monotonic()
        if left <= 0 and not select.select([self._console.input], [], [], 0)[0]:
            for key in self._keys.flush():
                self._route_key(key)
        return max(left, 0)

    def _route_key(self, key: Key) -> None:
        """Give a key to any overlay, or else treat it as a prefix command or pass it on."""
        if self._overlay and self._overlay.browser:
            self._overlay.browser.write(key.raw)
        elif key.name == "report":
            self._press(key)
        elif self._overlay:
            self._close_overlay()
        elif self._prefix:
            prefix, self._prefix = self._prefix, None
            self._run_prefix_command(prefix, key)
        elif key.name == self._prefix_name:
            self._prefix = key
        else:
            self._press(key)

    def _run_prefix_command(self, prefix: Key, key: Key) -> None:
        """Browse on `m`, detach on `d`, or else pass the keys on, a doubled prefix only once."""
        if key.text == "m":
            self._browse()
        elif key.text == "d":
            self._detach()
        else:
            self._press(prefix)
            if key.name != prefix.name:
                self._press(key)

    def _press(self, key: Key) -> None:
        """Pass a key to the typist and the agent, and resume the agent after Ctrl+Z."""
        self._typist.on_key(key)
        self._agent.press(key)
        if key.name == "ctrl+z":  # the agent suspends itself, and has no shell to bring it back
            for delay in (0.5, 3):
                group = self._agent.program.process.pid
                self._timers.enter(delay, 0, signal_group, (group, signal.SIGCONT))

    def _detach(self) -> None:
        """Detach from tmux, or show a note that says why that is not possible."""
        if not self._spec.tmux:
            return self._show_note(_CANNOT_DETACH)
        try:
            return tmux.detach(self._spec.tmux)
        except MootError as error:
            return self._show_note(f"{error} Close this window to detach.")

    def _browse(self) -> None:
        self._overlay = Overlay(self._console, self._agent.screen)
        try:
            self._overlay.browse(self._spec.home, self._spec.session_id)
        except OSError as error:
            self._show_note(f"The browser did not start: {error}.")

    def _check_browser(self) -> None:
        """Close the overlay once the browser has exited or left the screen."""
        overlay = self._overlay
        if not (overlay and overlay.browser):
            return
        if (code := overlay.browser.process.poll()) is not None:
            last_error = overlay.last_error()
            self._close_overlay()
            if code and last_error:
                self._show_note(last_error)
        elif overlay.is_over:
            self._close_overlay_later(overlay, _BROWSER_EXIT_SECONDS)

    def _show_note(self, text: str) -> None:
        """Show a message over the agent's screen for a few seconds."""
        self._close_overlay()
        note = self._overlay = Overlay(self._console, self._agent.screen)
        note.show_text(text)
        self._close_overlay_later(note, _NOTE_SECONDS)

    def _close_overlay_later(self, overlay: Overlay, seconds: float) -> None:
        self._timers.enter(seconds, 0, lambda: self._overlay is overlay and self._close_overlay())

    def _close_overlay(self) -> None:
        overlay, self._overlay = self._overlay, None
        if overlay:
            overlay.close()
            if not overlay.restores_all:  # a change of size makes the agent draw it all again
                rows, columns = self._console.size
                self._agent.program.resize((rows, columns - 1))
                self._timers.enter(0.3, 0, self.resize)
