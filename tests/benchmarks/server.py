"""A server that the benchmark runs on loopback."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

from tests.support.waiting import eventually

from .bench import Missing


class Server:
    """It runs from its making until `stop`, or the end of the row."""

    def __init__(self, bench):
        self.folder = bench.folder()
        self.env = {"HOME": str(self.folder), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        self.process = None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        bench.push(self._close)

    def settle(self):
        """Returns once work that was put off is done, so that it slows nobody else's turn."""

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    def _close(self, failure, *_):
        self.stop()
        if failure and self.process:
            last_words = (self.folder / "output").read_text()[-2000:]
            print(f"The last output of {self.name}:\n{last_words}", file=sys.stderr)

    def _start(self, *command):
        with open(self.folder / "output", "w") as output:
            self.process = subprocess.Popen(
                command, env=self.env, cwd=self.folder, stdout=output, stderr=output
            )
        eventually(self._is_listening)

    def _is_listening(self):
        assert self.process.poll() is None, f"{self.name} died as it started"
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


def find_program(name, setting):
    if program := shutil.which(os.environ.get(setting) or name):
        return os.path.abspath(program)
    raise Missing(f"{name} is missing: put it on PATH, or its path in {setting}")
