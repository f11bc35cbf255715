"""A terminal for tests to sit at, and the strings of the puppet that runs in it."""

import fcntl
import json
import os
import re
import select
import subprocess
import sys
import tempfile
import termios
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pyte

from tests.support.shell import MOOT
from tests.support.waiting import TIMEOUT, eventually

PREFIX = "\x02"
PASTES = "\x1b[?2004h"

# pyte would print the ends of these, or take them for others.
_BEYOND_PYTE = re.compile(rb"\x1b\[[<=>][\d;]*[a-z]|\x1b\[\?[\d;]*(?:[mnu]|\$p)|\x1b[P_].*?\x1b\\")


class Terminal:
    """A real PTY with `command` in it. `output` has every byte that reached the screen."""

    def __init__(self, shell, *command, program=MOOT):
        self.output = bytearray()
        self._master, self._slave = os.openpty()
        self.resize(30, 120)
        self.mode_at_start = self.mode
        self.process = subprocess.Popen(
            [program, *command],
            stdin=self._slave,
            stdout=self._slave,
            stderr=self._slave,
            cwd=shell.folder,
            env=shell.env | {"TERM": "xterm-256color", "MOOT_AGENT_MODE": "0"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self.reading = threading.Event()
        self.reading.set()
        self._open = True
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        while self.reading.wait() and self._open:
            if select.select([self._master], [], [], 0.02)[0]:
                self.output += os.read(self._master, 1 << 16)

    @property
    def mode(self):
        return termios.tcgetattr(self._master)

    @mode.setter
    def mode(self, mode):
        termios.tcsetattr(self._master, termios.TCSANOW, mode)

    def screen(self):
        """What a person would see on a terminal that has one screen only."""
        rows, columns = termios.tcgetwinsize(self._master)
        screen = pyte.Screen(columns, rows)
        pyte.ByteStream(screen).feed(_BEYOND_PYTE.sub(b"", bytes(self.output)))
        return "\n".join(line.rstrip() for line in screen.display).rstrip()

    def wait_for(self, text):
        eventually(lambda: text.encode() in self.output)

    def type(self, text):
        data = text.encode()
        while data:
            data = data[os.write(self._master, data) :]

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._master, (rows, columns))

    def exit_code(self):
        return self.process.wait(TIMEOUT)

    def hang_up(self):
        if self._open:
            self._open = False
            self.reading.set()
            self._reader.join()
            os.close(self._master)
            os.close(self._slave)

    def close(self):
        self.process.kill()
        self.hang_up()
        self.process.wait()


class Tmux:
    """A person's own tmux: a second, independent terminal emulator, which can show its state."""

    def __init__(self, program, shell, socket, *command):
        self._client = [program, "-u", "-S", socket, "-f", os.devnull]
        self._shell = shell.with_env(MOOT_AGENT_MODE="0")
        self("set", "-g", "remain-on-exit", "on", ";", "new", "-d", "-x120", "-y40", *command)

    def __call__(self, *arguments):
        options = {"env": self._shell.env, "cwd": self._shell.folder, "text": True}
        return subprocess.check_output([*self._client, *arguments], **options)

    def screen(self, *options):
        return self("capture-pane", "-p", *options).rstrip()

    def state(self, *names):
        return self("display", "-p", " ".join(f"#{{{name}}}" for name in names)).split()

    def wait_for(self, text):
        try:
            eventually(lambda: text in self.screen("-J"))
        except AssertionError:
            raise AssertionError(f"{text!r} is not on the screen:\n{self.screen()}") from None

    def type(self, text):
        self("send-keys", "-H", *(f"{byte:x}" for byte in text.encode()))


class Puppet:
    def __init__(self, folder):
        folder.mkdir()
        os.mkfifo(folder / "orders")
        (folder / "log").touch()
        self._folder = folder
        self.command = [sys.executable, "-IS", str(Path(__file__).with_name("puppet.py")), folder]

    def seen(self, name):
        lines = (self._folder / "log").read_text().split("\n")[:-1]
        return [event[name] for event in map(json.loads, lines) if name in event]

    def started(self, times=1):
        """Waits for that start, and returns its pid."""
        return eventually(lambda: self.seen("pid")[times - 1 :])[0]

    @property
    def input(self):
        return "".join(self.seen("read")).encode("latin-1").decode(errors="replace")

    def wait_for(self, text):
        eventually(lambda: text in self.input)

    def do(self, code, wait=True):
        before = len(self.seen("done"))
        (self._folder / "orders").write_text(json.dumps(code) + "\n")
        eventually(lambda: not wait or len(self.seen("done")) > before)

    def write(self, text):
        self.do(f"write({text!r})")


def wait_for_a_later_hint(moot):
    """Wait until a second terminal, which gets its last key and its mail later, has been hinted.

    Nothing announces that a hint was withheld. But the second hint takes the same path with the
    same pauses, so by the time it is entered, an earlier one that was not withheld has been typed.
    """
    with _second_terminal(moot) as (name, terminal, puppet):
        terminal.type("\r")
        puppet.wait_for("\r")
        moot.client().send(name, "hello")
        puppet.wait_for("TEXT\r")


def wait_for_a_later_hint_in_an_editor(moot):
    """Like `wait_for_a_later_hint`, with the longer pause before moot trusts an agent's screen."""
    known_agent = moot.script("gemini", 'shift; exec "$@"')  # With -p, moot adds no flags.
    with _second_terminal(moot, known_agent, "-p") as (name, terminal, puppet):
        puppet.do(f"echo = False; write({PASTES!r} + ' > ')")
        terminal.type("x")  # The key suggests a draft, but the editor stays empty.
        puppet.wait_for("x")
        moot.client().send(name, "hello")
        puppet.wait_for("moot: new")


@contextmanager
def _second_terminal(moot, *wrapper):
    folder = Path(tempfile.mkdtemp(prefix="later-", dir=moot.home.parent))
    puppet = Puppet(folder / "puppet")
    command = ("run", "--name", folder.name, "--", *wrapper, *puppet.command)
    with closing(Terminal(moot, *command)) as terminal:
        terminal.wait_for("puppet is ready")
        yield folder.name, terminal, puppet
