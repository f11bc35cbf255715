"""The systems that moot is compared with."""

import json
import os
import re
import shutil
import subprocess
import sys

from . import stopwatch
from .bench import Missing
from .clients.nats import NatsClient
from .clients.redis import RedisClient
from .installs import HCOM_VERSION, hcom_program
from .server import Server, find_program
from .stopwatch import run


def _version_of(program, name, least):
    version = re.search(r"\d+\.\d+\.\d+", run([program, "--version"]))[0]
    if tuple(map(int, version.split("."))) < least:
        raise Missing(f"{name} {version} is older than {'.'.join(map(str, least))}")
    return f"{name} {version}"


class Redis(Server):
    def __init__(self, bench):
        program = find_program("redis-server", "REDIS_SERVER")
        self.name = _version_of(program, "Redis", least=(7, 0))
        super().__init__(bench)
        config = self.folder / "redis.conf"
        # A snapshot or a rewrite would run on in the background, during another's turn.
        config.write_text(
            f"bind 127.0.0.1\nport {self.port}\nappendonly yes\nappendfsync always\n"
            'save ""\nauto-aof-rewrite-percentage 0\n'
        )
        self._start(program, config)

    def connect(self):
        return RedisClient(self.port)


class Nats(Server):
    def __init__(self, bench):
        program = find_program("nats-server", "NATS_SERVER")
        self.name = _version_of(program, "NATS", least=(2, 10))
        super().__init__(bench)
        config = self.folder / "nats.conf"
        config.write_text(
            f'listen: "127.0.0.1:{self.port}"\n'
            'jetstream { store_dir: ".", sync_interval: always }\n'
        )
        self._start(program, "--config", config)

    def connect(self):
        return NatsClient(self.port)


class Hcom:
    """It looks for updates, so it runs in a namespace that has no network."""

    name = f"hcom {HCOM_VERSION}"
    _OFFLINE = ("unshare", "--map-root-user", "--net")

    def __init__(self, bench):
        if not shutil.which("unshare") or subprocess.call([*self._OFFLINE, "true"]):
            raise Missing("hcom is run only without a network, which needs a working `unshare`")
        self._program = hcom_program()
        self._env = {"HOME": str(bench.folder()), "PATH": os.defpath}
        self._sent = 0
        self._offline(self._program, "start", "--as", "reader")

    def time_send(self, runs, body):
        # The stopwatch is inside the namespace, so that entering it is not charged to hcom.
        send = (self._program, "send", "--from", "writer", "@reader", "--", body)
        seconds = float(self._offline(sys.executable, "-P", stopwatch.__file__, str(runs), *send))
        self._sent += runs
        [reader] = json.loads(self._offline(self._program, "list", "--json"))
        assert reader["unread_count"] == self._sent, reader
        return seconds

    def _offline(self, *command):
        return run([*self._OFFLINE, *command], self._env)
