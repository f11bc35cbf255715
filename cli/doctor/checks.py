"""The doctor's checks of the state folder, the daemon and the agents. They change nothing."""

import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from ...actors.base.home import read_if_there
from ...actors.base.text import shell_word
from ...actors.base.version import VERSION
from ...actors.config.settings import Config
from ...actors.writer.lost_database import check_not_lost
from ...gateway.access.tls import load_servable_config
from ...gateway.client.blocking import BlockingClient
from ...gateway.client.endpoint import Endpoint, NoDaemon, Unresponsive
from ...storage.errors import MootError
from ...storage.opening import inspecting, name_of
from ...storage.sqlite.backups import check_whole
from ...storage.sqlite.opening import is_of_an_older_format
from ...storage.store import Store
from ..daemon.starting import PROBE_SECONDS, why_runners_cannot_start
from ..output.exits import system_error
from ..spawning.subprocesses import is_locked
from .agent_checks import check_hooks, check_profiles
from .findings import Finding, fault, ok, warning
from .fleet_checks import check_alerts, check_hosts, check_mail, check_needs, check_sessions

Check = Callable[[], Iterable[Finding]]

_LOW_DISK_BYTES = 100 << 20


class Doctor:
    """The sequence of checks. Later ones use what earlier ones found to be sound."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._home = endpoint.home
        self._config: Config | None = None
        self._location = ""  # of a database that can be read
        self._listening: set[str] | None = None  # unknown without a daemon

    def findings(self) -> Iterator[tuple[str, Finding]]:
        """Run the checks, and yield each finding with its check's name. Errors become faults."""
        local: dict[str, Check] = {
            "permissions": self._check_permissions,
            "config": self._check_config,
            "database": self._check_database,
            "profiles": self._check_profiles,
            "hosts": lambda: self._with_store(check_hosts),
            "mail": lambda: self._with_store(check_mail, self._listening),
            "needs-you": lambda: self._with_store(check_needs, self._config or Config()),
            "alerts": lambda: self._with_store(check_alerts, self._config) if self._config else (),
        }
        checks = {"daemon": self._check_daemon, "hooks": check_hooks}
        checks |= {} if self._endpoint.url else local
        for name, check in checks.items():
            try:
                for finding in check():
                    yield name, finding
            except MootError as error:
                yield name, fault(error.message)  # the message includes the remedy
            except PermissionError as error:
                yield name, fault(f"{error}.", "Check its owner and permissions.")
            except OSError as error:
                yield name, fault(system_error(error).message)

    def _check_daemon(self) -> Iterator[Finding]:
        """Check that the daemon answers and is this version, and note which sessions listen."""
        client = BlockingClient(self._endpoint, reconnect_timeout=0, timeout=PROBE_SECONDS)
        try:
            with closing(client):
                status = client.call("daemon.status", {})
                if not self._endpoint.url:
                    found = client.call_for_all("session.list", "sessions", {"all_projects": True})
                    self._listening = {each["id"] for each in found if each.get("listening")}
        except NoDaemon as error:
            if self._endpoint.url or isinstance(error, Unresponsive):
                raise
            yield self._explain_no_daemon()
            return
        runs = f"moot {status['version']} runs as pid {status['pid']}"
        is_local_daemon = not (self._endpoint.url or status["embedded"])
        if is_local_daemon and (why := why_runners_cannot_start(self._home)):
            problem = "its installation is gone or broken, so it starts no run"
            yield fault(f"{runs}, but {problem}: {why}.", "Run `moot daemon restart`.")
        elif status["version"] == VERSION:
            yield ok(f"{runs}, at {self._endpoint.where}.")
        else:
            yield warning(f"{runs}, but this is {VERSION}.", "Run `moot daemon restart`.")

    def _explain_no_daemon(self) -> Finding:
        """Return the finding for a daemon that does not answer."""
        if is_locked(self._home.lock):
            owner = f"Process {read_if_there(self._home.lock)} owns {self._home.path}"
            remedy = "If it embeds moot, have it call `serve`. Otherwise end it, and run"
            return fault(f"{owner}, but does not answer.", f"{remedy} `moot daemon start`.")
        if os.path.exists(self._home.stopped):
            detail = "It was stopped, so nobody is woken and agents cannot send."
            return warning(detail, "Run `moot daemon start`.")
        return ok("Not running. The next command that needs it starts it.")

    def _check_permissions(self) -> Iterator[Finding]:
        """Check that the home and its secrets belong to this user and are closed to others."""
        home = self._home
        wanted = {home.path: 0o700, home.operator_token: 0o600, home.secret: 0o600}
        present = [path for path in wanted if os.path.exists(path)]
        faults: list[Finding] = []
        for path in present:
            status = os.stat(path)
            if status.st_uid != os.getuid():
                faults.append(fault(f"{path} belongs to another user.", "Use another MOOT_HOME."))
            elif (mode := stat.S_IMODE(status.st_mode)) & 0o077:
                detail = f"{path} is open to other users (mode {mode:o})."
                faults.append(fault(detail, f"Run `chmod {wanted[path]:o} {shell_word(path)}`."))
        state = "is private" if present else "will be made by the first command"
        yield from faults or [ok(f"{home.path} {state}.")]

    def _check_config(self) -> Iterator[Finding]:
        """Check that config.toml is valid, and keep it for the later checks."""
        path = self._home.config
        try:
            self._config = load_servable_config(self._home)
        except MootError as error:
            yield fault(error.message, "Mend the file. The daemon refuses it as it is.")
            return
        yield ok(f"{path} is valid." if os.path.exists(path) else "All defaults.")

    def _check_database(self) -> Iterator[Finding]:
        if not (self._config or os.path.exists(self._home.database)):
            yield warning("Not checked, since the config may name a server.")
        elif url := self._config and self._config.storage.url:
            yield from self._check_postgres(url)
        else:
            yield from self._check_sqlite()

    def _check_postgres(self, url: str) -> Iterator[Finding]:
        """Check the server, and keep its URL for the later checks if it holds a fleet."""
        name = name_of(url)  # which also says if the driver is missing
        from .postgres_checks import check_server

        yield from check_server(url, name)
        try:
            with inspecting(url) as database:
                yield ok(f"{name} holds the fleet ({database.size() / 1e6:,.1f} MB).")
            self._location = url
        except MootError as error:
            if error.code != "no-database":
                raise
            yield ok(f"{name} holds no fleet yet.")

    def _check_sqlite(self) -> Iterator[Finding]:
        """Check the file's integrity and free space, and keep its path for the later checks."""
        check_not_lost(self._home)
        path = self._home.database
        if not (os.path.exists(path) and os.path.getsize(path)):
            yield ok("There is none yet.")
            return
        has_checksums = check_whole(path)
        self._location = path
        size = f"{os.path.getsize(path) / 1e6:,.1f} MB"
        if has_checksums:
            yield ok(f"{path} is whole ({size}).")
        elif is_of_an_older_format(path):
            yield ok(f"{path} has a sound structure ({size}). The next daemon adds checksums.")
        else:
            yield warning(
                f"{path} has a sound structure ({size}), but no checksums to show changed text.",
                "Run `moot daemon restart` while no other program has the file open, with twice "
                "its size in free space.",
            )
        if (free := shutil.disk_usage(path).free) < _LOW_DISK_BYTES:
            detail = f"Its disk has only {free / 1e6:.0f} MB free."
            yield warning(detail, "Free some space, or set [messages] max_age in config.toml.")

    def _check_profiles(self) -> Iterator[Finding]:
        if self._config:
            yield from check_profiles(self._config)
            yield from self._with_store(check_sessions, self._config, self._home)

    def _with_store(
        self, check: Callable[..., Iterator[Finding]], *args: object
    ) -> Iterator[Finding]:
        """Run a check on the database, if it is readable and the caller is the operator."""
        if self._location and self._endpoint.is_operator:
            with Store.for_inspecting(self._location) as store:
                yield from check(store, *args)
