"""A real terminal: one pane of a private tmux server."""

import re
import shlex
import subprocess
import tempfile

from tests.support.needs import need
from tests.support.waiting import eventually


class Pane:
    """Runs a shell line. The pane stays afterwards, with the exit code on it."""

    def __init__(self, shell, line, size):
        self._folder = tempfile.TemporaryDirectory(dir="/tmp")  # a socket's path must be short
        self._command = [need("tmux"), "-u", "-f", "/dev/null", "-S", f"{self._folder.name}/s"]
        self._env = shell.env
        script = f'{line}; echo "exit $?"; exec cat'
        width, height = map(str, size)
        start = ("new-session", "-d", "-x", width, "-y", height, "-c", str(shell.folder))
        self.tmux("set", "-g", "status", "off", ";", *start, shlex.join(["sh", "-c", script]))

    def tmux(self, *args):
        done = subprocess.run([*self._command, *args], env=self._env, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def close(self):
        self.tmux("kill-server")
        self._folder.cleanup()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, width, height):
        self.tmux("resize-window", "-x", str(width), "-y", str(height))

    def state(self, format):
        return self.tmux("display", "-p", format).strip()

    @property
    def text(self):
        return self.tmux("capture-pane", "-p")

    def until(self, condition):
        """The first screen that meets the condition."""
        try:
            return eventually(lambda: condition(text := self.text) and text, timeout=30)
        except AssertionError:
            raise AssertionError(f"The screen stayed at:\n{self.text}") from None

    def shows(self, *wanted, without=()):
        return self.until(
            lambda text: all(w in text for w in wanted) and not any(w in text for w in without)
        )

    def matches(self, *patterns):
        return self.until(lambda text: all(re.search(pattern, text) for pattern in patterns))

    def selects(self, body):
        return self.until(lambda text: f"┃ {body}\n" in text)
