"""Machines for `moot host`. Each is a state folder of its own, and reaches the daemon by TCP."""

import socket
import subprocess

from .shell import Shell
from .waiting import eventually

# It leaves its pid and its token in its folder, and then waits for the file `go`.
GATED = """
echo "started $$"; echo "$$ $MOOT_TOKEN" >> started
while [ ! -e go ]; do sleep 0.05; done
echo leaving; moot session return "done in $PWD"
"""


def started(machine, count=1):
    """The pid and the token of the latest run there."""
    path = machine.folder / "started"
    eventually(lambda: path.exists() and len(path.read_text().splitlines()) >= count)
    pid, token = path.read_text().splitlines()[count - 1].split()
    return int(pid), token


def outcome(operator, request_id):
    outcomes = operator.wait_requests([request_id], timeout=60)
    operator.ack_page(outcomes.receipt)
    [outcome] = outcomes.outcomes
    return outcome


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Machine(Shell):
    """A shell on another machine, which holds a token with this role."""

    def __init__(self, operator, name, role="host", config="[host]\nallow_commands = true\n"):
        (operator.folder / name).mkdir()
        super().__init__(operator.folder / name)
        self.env = operator.env | {"MOOT_HOME": str(self.home)}
        operator._cleanups.callback(self.close)
        self.name, self._operator = name, operator.client()
        token = self._operator.call("token.create", {"name": name, "role": role})["token"]
        self.env |= {"MOOT_URL": self._operator.status().url, "MOOT_TOKEN": token}
        self.configure(config)
        self.host = None

    def start_host(self):
        """Returns once the daemon has heard from it."""
        log = self.folder / "host.log"
        with log.open("w") as file:
            self.host = self.spawn(
                "host", self.name, stdout=subprocess.DEVNULL, stderr=file
            ).process
        eventually(lambda: "takes runs" in log.read_text() or self.host.poll() is not None)
        assert self.host.poll() is None, log.read_text()
        return self

    def kill_host(self):
        self.host.kill()
        self.host.wait()

    def runs(self):
        return list(self.home.glob("runs/*"))
