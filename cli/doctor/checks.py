"""The doctor's checks of the state folder, the daemon and the agents. They change nothing."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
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
from ..runs.subprocesses import is_locked
from .agent_checks import check_hooks, check_profiles
from .findings import Finding
from .fleet_checks import check_alerts, check_hosts, check_mail, check_needs, check_sessions

Check = Callable[[], Iterator[Finding]]

_LOW_DISK_BYTES = 100 << 20


class Doctor:
    """Later checks build on what earlier ones found sound."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._home = endpoint.home
        self._config: Config | None = None
        self._place = ""  # of a database that can be read
        self._listening: set[str] | None = None  # unknown without a daemon

    def findings(self) -> Iterator[tuple[str, Finding]]:
        local: dict[str, Check] = {
            "permissions": self._permissions,
            "config": self._settings,
            "database": self._database,
            "profiles": self._profiles,
            "hosts": lambda: self._with_store(check_hosts),
            "mail": self._mail,
            "needs-you": self._needs,
            "alerts": self._alerts,
        }
        checks = {"daemon": self._daemon, "hooks": check_hooks}
        checks |= {} if self._endpoint.url else local
        for name, check in checks.items():
            try:
                for finding in check():
                    yield name, finding
            except MootError as error:
                yield name, Finding("fault", error.message)  # which names the way out
            except PermissionError as error:
                yield name, Finding("fault", f"{error}.", "Check its owner and permissions.")
            except OSError as error:
                yield name, Finding("fault", system_error(error).message)

    def _daemon(self) -> Iterator[Finding]:
        try:
            with closing(
                BlockingClient(self._endpoint, reconnect_timeout=0, timeout=PROBE_SECONDS)
            ) as link:
                status = link.call("daemon.status", {})
                self._listening = None if self._endpoint.url else _listeners(link)
        except NoDaemon as error:
            if self._endpoint.url or isinstance(error, Unresponsive):
                raise
            yield self._absence()
            return
        runs = f"moot {status['version']} runs as pid {status['pid']}"
        is_local_daemon = not (self._endpoint.url or status["embedded"])
        if is_local_daemon and (why := why_runners_cannot_start(self._home)):
            yield Finding(
                "fault",
                f"{runs}, but its installation is gone or broken, so it starts no run: {why}.",
                "Run `moot daemon restart`.",
            )
        elif status["version"] == VERSION:
            yield Finding("ok", f"{runs}, at {self._endpoint.where}.")
        else:
            yield Finding(
                "warning", f"{runs}, but this is {VERSION}.", "Run `moot daemon restart`."
            )

    def _absence(self) -> Finding:
        if is_locked(self._home.lock):
            return Finding(
                "fault",
                f"Process {read_if_there(self._home.lock)} owns {self._home.path}, "
                "but does not answer.",
                "If it embeds moot, have it call `serve`. Otherwise end it, and run "
                "`moot daemon start`.",
            )
        if os.path.exists(self._home.stopped):
            return Finding(
                "warning",
                "It was stopped, so nobody is woken and agents cannot send.",
                "Run `moot daemon start`.",
            )
        return Finding("ok", "Not running. The next command that needs it starts it.")

    def _permissions(self) -> Iterator[Finding]:
        home = self._home
        wanted = {home.path: 0o700, home.operator_token: 0o600, home.secret: 0o600}
        present = [path for path in wanted if os.path.exists(path)]
        faults = [fault for path in present if (fault := _exposure(path, wanted[path]))]
        state = "is private" if present else "will be made by the first command"
        yield from faults or [Finding("ok", f"{home.path} {state}.")]

    def _settings(self) -> Iterator[Finding]:
        path = self._home.config
        try:
            self._config = load_servable_config(self._home)
        except MootError as error:
            yield Finding("fault", error.message, "Mend the file. The daemon refuses it as it is.")
            return
        yield Finding("ok", f"{path} is valid." if os.path.exists(path) else "All defaults.")

    def _database(self) -> Iterator[Finding]:
        if not (self._config or os.path.exists(self._home.database)):
            yield Finding("warning", "Not checked, since the config may name a server.")
        elif url := self._config and self._config.storage.url:
            yield from self._server(url)
        else:
            yield from self._file()

    def _server(self, url: str) -> Iterator[Finding]:
        name = name_of(url)  # which also says if the driver is missing
        from .postgres_checks import check_server

        yield from check_server(url, name)
        try:
            with inspecting(url) as database:
                yield Finding("ok", f"{name} holds the fleet ({database.size() / 1e6:,.1f} MB).")
            self._place = url
        except MootError as error:
            if error.code != "no-database":
                raise
            yield Finding("ok", f"{name} holds no fleet yet.")

    def _file(self) -> Iterator[Finding]:
        check_not_lost(self._home)
        path = self._home.database
        if not (os.path.exists(path) and os.path.getsize(path)):
            yield Finding("ok", "There is none yet.")
            return
        has_checksums = check_whole(path)
        self._place = path
        size = f"{os.path.getsize(path) / 1e6:,.1f} MB"
        if has_checksums:
            yield Finding("ok", f"{path} is whole ({size}).")
        elif is_of_an_older_format(path):
            yield Finding(
                "ok", f"{path} has a sound structure ({size}). The next daemon adds checksums."
            )
        else:
            yield Finding(
                "warning",
                f"{path} has a sound structure ({size}), but no checksums to show changed text.",
                "Run `moot daemon restart` while no other program has the file open, with twice "
                "its size in free space.",
            )
        if (free := shutil.disk_usage(path).free) < _LOW_DISK_BYTES:
            yield Finding(
                "warning",
                f"Its disk has only {free / 1e6:.0f} MB free.",
                "Free some space, or set [messages] max_age in config.toml.",
            )

    def _profiles(self) -> Iterator[Finding]:
        if not (config := self._config):
            return
        yield from check_profiles(config)
        yield from self._with_store(lambda store: check_sessions(store, config, self._home))

    def _mail(self) -> Iterator[Finding]:
        yield from self._with_store(lambda store: check_mail(store, self._listening))

    def _needs(self) -> Iterator[Finding]:
        yield from self._with_store(lambda store: check_needs(store, self._config or Config()))

    def _alerts(self) -> Iterator[Finding]:
        if config := self._config:
            yield from self._with_store(lambda store: check_alerts(store, config))

    def _with_store(self, check: Callable[[Store], Iterator[Finding]]) -> Iterator[Finding]:
        """Other sessions' affairs are for the operator alone."""
        if self._place and self._endpoint.is_operator:
            with Store.for_inspecting(self._place) as store:
                yield from check(store)


def _listeners(link: BlockingClient) -> set[str]:
    sessions = link.call_for_all("session.list", "sessions", {"all_projects": True})
    return {session["id"] for session in sessions if session.get("listening")}


def _exposure(path: str, wanted: int) -> Finding | None:
    status = os.stat(path)
    mode = stat.S_IMODE(status.st_mode)
    if status.st_uid != os.getuid():
        return Finding("fault", f"{path} belongs to another user.", "Use another MOOT_HOME.")
    if mode & 0o077:
        return Finding(
            "fault",
            f"{path} is open to other users (mode {mode:o}).",
            f"Run `chmod {wanted:o} {shell_word(path)}`.",
        )
    return None
