"""Scratch PostgreSQL servers, each in a folder of its own that goes when it is closed."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil
import psycopg

from tests.support.needs import need
from tests.support.shell import is_alive
from tests.support.waiting import TIMEOUT, eventually

from .machines import ThisMachine

USER = "moot"
PASSWORD = "hunter2-in-no-output"
# PostgreSQL refuses to run as root.
AS_ITS_USER = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
_ACCESS = "local all all trust\nlocal replication all trust\n" + "".join(
    f"host {databases} all all scram-sha-256\n" for databases in ("all", "replication")
)
_numbers = count(1)


def is_installed():
    return bool(_debians("postgres") or shutil.which("postgres"))


def _debians(name):
    return sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))


def program(name):
    """The path of one of PostgreSQL's programs. Debian keeps them off the PATH."""
    installed = _debians(name)
    return str(installed[-1]) if installed else need(name)


def url_of(database, *servers):
    """The URL for an ordinary user. Of several servers, it finds the one that takes writes."""
    places = ",".join(f"{server.machine.address}:{server.port}" for server in servers)
    choice = "?target_session_attrs=read-write" if len(servers) > 1 else ""
    return f"postgresql://{USER}:{PASSWORD}@{places}/{database}{choice}"


class Postgres:
    """A server that runs inside its `with`. Given `replica_of`, it is a synchronous replica.

    `settings` go into postgresql.conf. All that bears on durability has its default.
    """

    def __init__(self, machine=None, *, replica_of=None, port=None, under=None, **settings):
        self.machine = machine or ThisMachine()
        self.port = port or _free_port()
        self._primary = replica_of
        self._under = under
        self._settings = settings
        self._process = None

    def __enter__(self):
        # Its own user could not reach a folder under pytest's, which is private.
        self.folder = Path(tempfile.mkdtemp(prefix="moot-postgres-", dir=self._under))
        self._data = self.folder / "data"
        try:
            if os.geteuid() == 0:
                shutil.chown(self.folder, "postgres")
            self._copy_primary() if self._primary else self._create()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.stop()
        if self.folder.exists():
            shutil.rmtree(self.folder)

    def new_database(self):
        """Makes an empty database, and returns its name."""
        name = f"fleet_{next(_numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER {USER}")
        return name

    def drop_database(self, name):
        self.sql(f"DROP DATABASE {name} WITH (FORCE)")

    def url(self, database):
        return url_of(database, self)

    def sql(self, statement, parameters=None, *, database="postgres"):
        """Runs a statement as the superuser, on a socket that no cut link affects. Gives rows."""
        place = {"host": str(self.folder), "port": self.port, "dbname": database}
        with psycopg.connect(**place, user="postgres", autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else []

    def configure(self, **settings):
        """Changes settings of the running server. Give each value as `SHOW` prints it."""
        for name, value in settings.items():
            self.sql(f"ALTER SYSTEM SET {name} = '{value}'")
        self.sql("SELECT pg_reload_conf()")
        eventually(lambda: all(self.sql(f"SHOW {n}") == [(v,)] for n, v in settings.items()))

    def start(self):
        with open(self.folder / "log", "a") as log:
            command = self._command("postgres", "-D", self._data)
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        eventually(self._answers)

    def stop(self):
        """Stops it at once, without a checkpoint. `start` brings it back."""
        if self._process and self._process.poll() is None:
            _signal(self._processes(), signal.SIGQUIT)
            self._process.wait(TIMEOUT)

    def kill(self):
        """`kill -9` for all its processes."""
        # The last line but one names shared memory that only a clean exit would free.
        memory = (self._data / "postmaster.pid").read_text().splitlines()[-2].split()[1]
        processes = self._processes()
        _signal(processes, signal.SIGKILL)
        self._process.wait()
        eventually(lambda: not any(is_alive(process.pid) for process in processes))
        subprocess.run(self.machine.command("ipcrm", "--shmem-id", memory), check=True)

    def promote(self):
        """Makes this replica a primary. It confirms writes alone until it has a replica."""
        self.configure(synchronous_standby_names="")
        assert self.sql("SELECT pg_promote()") == [(True,)]

    def _create(self):
        # Most servers sort text by a language's rules, and not by bytes as SQLite does.
        locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-US"]
        self._run("initdb", "--username=postgres", "--auth=trust", *locale)
        (self._data / "pg_hba.conf").write_text(_ACCESS)
        self._write_settings()
        self.start()
        self.sql(f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'")
        self.sql(f"CREATE ROLE copier LOGIN REPLICATION PASSWORD '{PASSWORD}'")

    def _copy_primary(self):
        primary = self._primary
        source = f"postgresql://copier:{PASSWORD}@{primary.machine.address}:{primary.port}"
        self._run("pg_basebackup", "-d", source, "--write-recovery-conf", "--checkpoint=fast")
        self._write_settings()
        self.start()
        primary.configure(synchronous_standby_names="*")
        eventually(lambda: ("sync",) in primary.sql("SELECT sync_state FROM pg_stat_replication"))

    def _write_settings(self):
        settings = {
            "listen_addresses": self.machine.address,
            "port": self.port,
            "unix_socket_directories": self.folder,
            "dynamic_shared_memory_type": "mmap",  # which keeps it in the folder
            "wal_keep_size": "256MB",  # for a replica that was cut off
        } | self._settings
        lines = [f"{name} = '{value}'\n" for name, value in settings.items()]
        (self._data / "postgresql.conf").write_text("".join(lines))

    def _run(self, name, *arguments):
        command = self._command(name, "-D", self._data, "--no-sync", *arguments)
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def _command(self, name, *arguments):
        user = AS_ITS_USER if os.geteuid() == 0 else []
        return self.machine.command(*user, program(name), *arguments)

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        with suppress(psycopg.OperationalError):
            return self.sql("SELECT 1")

    def _processes(self):
        """The server and its children. On another machine, `nsenter` is their parent."""
        first = psutil.Process(self._process.pid)
        family = [first, *first.children(recursive=True)]
        return family if isinstance(self.machine, ThisMachine) else family[1:]


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
            process.resume()  # in case a test has paused it


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
