"""Drives the real `moot` command, and through it a real daemon, in a scratch home."""

import copy
import json
import os
import subprocess
import sysconfig
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import psutil

from moot.gateway import connect_blocking

from .waiting import TIMEOUT, eventually

SCRIPTS = sysconfig.get_path("scripts")
MOOT = os.path.join(SCRIPTS, "moot")


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.split("\n") if line]

    @property
    def json(self):
        [value] = self.lines
        return value

    @property
    def bodies(self):
        return [message["body"] for message in self.lines]

    @property
    def error(self):
        return json.loads(self.err.rstrip("\n").rpartition("\n")[2])


class Running:
    """A command in the background."""

    def __init__(self, process):
        self.process = process

    def line(self):
        """Its next line of JSON output."""
        return json.loads(self.process.stdout.readline())

    def note(self):
        """Its next line of JSON on stderr."""
        return json.loads(self.process.stderr.readline())

    def finish(self, code=0, input=None):
        out, err = self.process.communicate(input, timeout=TIMEOUT)
        result = Result(self.process.returncode, (out or b"").decode(), err.decode())
        assert code in (None, result.code), result
        return result


class Shell:
    """`moot("msg", "inbox")` runs a command with JSON output, and checks its exit code."""

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.env = {
            "HOME": str(folder),
            "PATH": os.pathsep.join([SCRIPTS, os.environ["PATH"]]),
            "LANG": "C.UTF-8",
            "MOOT_HOME": str(self.home),
            "MOOT_AGENT_MODE": "1",
        }
        self._cleanups = ExitStack()

    def __call__(self, *args, input=b"", code=0):
        data = input.encode() if isinstance(input, str) else input
        return self.spawn(*args).finish(code, data)

    def text(self, *args, **options):
        """Runs a command as a person would, with text output."""
        return self.with_env(MOOT_AGENT_MODE="0")(*args, **options)

    def spawn(self, *args, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [MOOT, *args], env=self.env, cwd=self.folder, bufsize=0, **pipes | options
        )
        self._cleanups.enter_context(process)
        self._cleanups.callback(process.kill)
        return Running(process)

    def with_env(self, **variables):
        shell = copy.copy(self)
        shell.env = self.env | variables
        return shell

    def session(self, name, *args):
        """Makes a session, and returns a shell that holds only its token."""
        return self.with_env(MOOT_TOKEN=self("session", "new", name, *args).json["token"])

    def client(self, acting_as=""):
        """A blocking handle with this shell's identity: far quicker than a command."""
        if not (self.home / "moot.sock").exists():
            self("daemon", "start")
        token = self.env.get("MOOT_TOKEN", "")
        handle = connect_blocking(self.home, token=token, acting_as=acting_as)
        return self._cleanups.enter_context(handle)

    def configure(self, toml):
        self.home.mkdir(exist_ok=True)
        (self.home / "config.toml").write_text(toml)

    def script(self, name, text):
        """Writes a shell script into the scratch folder, and returns its path."""
        path = self.folder / name
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return str(path)

    def kill_daemon(self):
        """Kills the daemon and its watcher, so that it stays down."""
        kill_with_watcher(self("daemon", "status").json["pid"])

    def processes(self):
        """Every live process that was started under this shell's home, but for watchers."""
        return [process for process in self._all_processes() if not _is_watcher(process)]

    def watchers(self):
        return [process for process in self._all_processes() if _is_watcher(process)]

    def _all_processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("MOOT_HOME") == self.env["MOOT_HOME"]:
                    found.append(process)
        return found

    def close(self):
        self._cleanups.close()

        def all_are_gone():
            left = self._all_processes()
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
            return not left

        eventually(all_are_gone)


def kill_with_watcher(pid):
    daemon = psutil.Process(pid)
    daemon.suspend()  # or it could start another watcher
    doomed = [*filter(_is_watcher, daemon.children()), daemon]
    for process in doomed:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    eventually(lambda: not any(is_alive(process.pid) for process in doomed))


def _is_watcher(process):
    with suppress(psutil.Error):
        return "moot.cli.daemon.watcher" in process.cmdline()
    return False


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
