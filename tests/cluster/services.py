"""moot's long-lived programs, each on a machine of its own, for tests to harm."""

import signal
import subprocess
import sys
from contextlib import closing, suppress

import psutil

from moot.actors.base.home import Home
from moot.gateway.client.blocking import BlockingClient
from moot.gateway.client.endpoint import Endpoint
from moot.storage.errors import MootError
from tests.support.shell import Shell, is_alive
from tests.support.waiting import TIMEOUT, eventually

from .keys import give_the_key

WITHOUT_THE_EPOCH_CHECK = (
    sys.executable,
    "-c",
    """import runpy
from moot.storage.postgres import leadership
leadership.check_epoch = lambda own, stored: None
runpy.run_module("moot.cli", run_name="__main__")""",
)
_PORT = 7400
_PROBE_SECONDS = 1


def role_at(home):
    """What the daemon of a home says of itself, or None if it does not answer.

    A busy one may miss the probe, so wait for an answer and never assert on a single one.
    """
    link = BlockingClient(Endpoint(Home(home)).for_daemon_control(), 0, timeout=_PROBE_SECONDS)
    with closing(link), suppress(MootError):
        return link.call("daemon.status", {})["role"]


def leader_and_standby(daemons):
    """Two daemons in that order, or None unless they agree on it."""
    by_role = {daemon.role(): daemon for daemon in daemons}
    if by_role.keys() == {"leader", "standby"}:
        return by_role["leader"], by_role["standby"]
    return None


class Service:
    """It has a folder and a home of its own, and runs inside its `with`."""

    def __init__(self, machine, folder, *command):
        self.machine = machine
        self.shell = Shell(folder / machine.name)
        self.shell.folder.mkdir()
        self._command = command
        self._launcher = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.shell.close()

    def start(self):
        with open(self.shell.folder / "output", "a") as output:
            self._launcher = subprocess.Popen(
                self.machine.command(*self._command),
                env=self.shell.env,
                cwd=self.shell.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        [self._process] = eventually(psutil.Process(self._launcher.pid).children)

    @property
    def is_alive(self):
        return is_alive(self._process.pid)

    def pause(self):
        self._process.suspend()

    def resume(self):
        """`nsenter` stops when its child does, and has to be woken too."""
        with suppress(psutil.NoSuchProcess):
            self._process.resume()
        self._launcher.send_signal(signal.SIGCONT)

    def kill(self):
        """`kill -9` for the program alone. What it has started lives on."""
        with suppress(psutil.NoSuchProcess):
            self._process.kill()
        self.resume()
        self._launcher.wait(TIMEOUT)

    def crash_the_machine(self):
        self.kill()
        self.machine.kill_all()

    def output(self):
        """All that it has printed or logged."""
        files = [self.shell.folder / "output", *self.shell.home.glob("*.log")]
        return "".join(file.read_text() for file in files)


class Daemon(Service):
    def __init__(self, machine, folder, database_url, settings="", program=("moot",)):
        super().__init__(machine, folder, *program, "daemon", "run")
        self.url = f"ws://{machine.address}:{_PORT}/v1"
        self.shell.configure(
            f'[storage]\nurl = "{database_url}"\n'
            f'[gateway]\nhost = "{machine.address}"\nport = {_PORT}\nallow_insecure = true\n'
            f"{settings}"
        )
        give_the_key(self.shell.home)
        self.endpoint = Endpoint(Home(self.shell.home))

    def role(self):
        return role_at(self.shell.home)

    def await_role(self, role):
        eventually(lambda: self.role() == role)


class Host(Service):
    def __init__(self, machine, folder, daemons, token, settings=""):
        super().__init__(machine, folder, "moot", "host", machine.name)
        self.shell.env |= {"MOOT_URL": ",".join(d.url for d in daemons), "MOOT_TOKEN": token}
        self.shell.configure(settings)
