"""Something else on the person's screen for a while: the browser, or a note."""

import tempfile
import textwrap

from ....actors.base.text import one_line
from ...runs.environment import without_identity
from ...runs.python import python_command
from .devices import Console, Program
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
