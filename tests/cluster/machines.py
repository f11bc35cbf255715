"""Machines for a test: each has its own network, processes and host name, and all share the files.

The namespaces have no names. One process holds each set, and ends when its pipe from the test
closes. The kernel then ends all that ran there, so even a test that is killed leaves nothing.
"""

import os
import subprocess
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.support.needs import need
from tests.support.shell import is_alive

_NAMESPACES = ("--net", "--pid", "--mount", "--uts", "--ipc")
# The first process adopts all orphans, and by ignoring SIGCHLD it leaves no zombies.
_FIRST_PROCESS = 'hostname "$0" && ip link set lo up && echo && exec env --ignore-signal=CHLD cat'
_NOBODYS_CARD = "02:00:00:00:00:00"


class ThisMachine:
    """Where the test itself runs."""

    address = "127.0.0.1"

    def command(self, *words):
        return [*map(str, words)]


class Machine:
    def __init__(self, name, address=None):
        self.name = name
        self.address = address
        self._holder = subprocess.Popen(
            ["unshare", *_NAMESPACES, "--mount-proc", "--fork", "sh", "-c", _FIRST_PROCESS, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._holder.stdout.readline(), f"the namespaces of {name} could not be made"
        [first] = psutil.Process(self._holder.pid).children()
        self.pid = first.pid

    def command(self, *words):
        """The command that runs `words` here, in the caller's folder, as a child of itself."""
        return ["nsenter", f"--target={self.pid}", *_NAMESPACES, "--wd=.", *map(str, words)]

    def ip(self, words):
        subprocess.run(self.command("ip", *words.split()), check=True)

    def processes(self):
        """All that runs here, other than the process that holds the namespaces."""
        here, found = os.readlink(f"/proc/{self.pid}/ns/pid"), []
        for process in psutil.process_iter():
            with suppress(OSError):
                if process.pid != self.pid and os.readlink(f"/proc/{process.pid}/ns/pid") == here:
                    found.append(process)
        return found

    def kill_all(self):
        while alive := [process for process in self.processes() if is_alive(process.pid)]:
            for process in alive:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def close(self):
        self._holder.communicate()


class Network(ExitStack):
    """Machines on one switch, with no route to anywhere else."""

    def __init__(self):
        super().__init__()
        if os.geteuid():
            (pytest.fail if os.environ.get("CI") else pytest.skip)("namespaces need root")
        for program in ("ip", "unshare", "nsenter"):
            need(program)
        self.machines = []
        self._switch = self._boot("switch")
        self._switch.ip("link add name bridge0 up type bridge")

    def add(self, name):
        number = len(self.machines) + 1
        machine = self._boot(name, f"10.77.0.{number}")
        self.machines.append(machine)
        # Only this side of the namespaces sees both processes, so `ip` enters the network alone.
        cable = f"ip link add port{number} type veth peer name eth0 netns {machine.pid}"
        subprocess.run(["nsenter", f"-t{self._switch.pid}", "--net", *cable.split()], check=True)
        self._switch.ip(f"link set port{number} master bridge0 up")
        machine.ip(f"address add {machine.address}/24 dev eth0")
        machine.ip("link set eth0 up")
        return machine

    def cut(self, one, other):
        """From now on, what the two send each other vanishes, and neither is told."""
        for near, far in ((one, other), (other, one)):
            near.ip(f"neighbour replace {far.address} dev eth0 lladdr {_NOBODYS_CARD}")

    def mend(self, one, other):
        for near, far in ((one, other), (other, one)):
            near.ip(f"neighbour delete {far.address} dev eth0")

    def _boot(self, name, address=None):
        machine = Machine(name, address)
        self.callback(machine.close)
        return machine
