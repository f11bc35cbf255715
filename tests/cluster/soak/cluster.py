"""Two daemons, a primary with its synchronous replica, two hosts, and a machine for the users."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path

from moot.actors.handles.handle import BlockingHandle
from tests.cluster.machines import Network
from tests.cluster.postgres import Postgres, url_of
from tests.cluster.services import Daemon, Host, leader_and_standby
from tests.support.waiting import eventually

from .journal import Journal
from .persistent import Persistent

ROOT = Path(__file__).parents[3]
HOSTS = ("host-a", "host-b")
PROFILE = "beater"
_PORT = 5432
_SETTINGS = '[liveness]\nhost_lease = "3s"\n'


class Cluster(ExitStack):
    """`program` stands in for `moot` in the daemons."""

    def __init__(self, folder, program=("moot",)):
        super().__init__()
        self._folder = folder
        self._program = program
        self.journals = folder / "journals"

    def start(self):
        self.journals.mkdir()
        self.network = self.enter_context(Network())
        self.primary = self.enter_context(Postgres(self.network.add("db-a"), port=_PORT))
        self._add_replica(self.network.add("db-b"))
        self.database = self.primary.new_database()
        self.daemons = [self._add_daemon(name) for name in ("daemon-a", "daemon-b")]
        eventually(lambda: leader_and_standby(self.daemons))
        link = Persistent(self.daemons[0].endpoint, Journal(self.journals, "operator"))
        self.operator = self.enter_context(BlockingHandle(link))
        # Each host tries another daemon first, so both are always in use.
        orders = self.daemons, self.daemons[::-1]
        self.hosts = [self._add_host(*pair) for pair in zip(HOSTS, orders, strict=True)]

    @property
    def services(self):
        return [*self.daemons, *self.hosts]

    def promote_the_replica(self):
        """The machine of the old primary, which must be dead, gets the new replica."""
        dead, self.primary = self.primary, self.replica
        self.primary.promote()
        dead.close()
        self._add_replica(dead.machine)

    def _add_replica(self, machine):
        self.replica = self.enter_context(Postgres(machine, replica_of=self.primary, port=_PORT))

    def _add_daemon(self, name):
        url = url_of(self.database, self.primary, self.replica)
        machine = self.network.add(name)
        return self.enter_context(Daemon(machine, self._folder, url, _SETTINGS, self._program))

    def _add_host(self, name, daemons):
        token = self.daemons[0].shell("token", "create", name, "--role", "host").json["token"]
        agent = [sys.executable, "-m", "tests.cluster.soak.agent", str(self.journals)]
        profile = f"[agents.{PROFILE}]\ncommand = {json.dumps(['env', '-C', str(ROOT), *agent])}\n"
        machine = self.network.add(name)
        return self.enter_context(Host(machine, self._folder, daemons, token, profile))
