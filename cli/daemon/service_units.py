"""The daemon as a service of the user's: a systemd user unit, or a launchd agent.

Each state folder has a service of its own. It is installed exactly when its file exists.
"""

import os
import subprocess
import zlib
from abc import ABC, abstractmethod
from contextlib import suppress

from ...actors.base.home import Home, default_home, write_atomically
from ...storage.errors import MootError
from ..spawning.subprocesses import python_command

_MANAGER_SECONDS = 120
_RESTART_SECONDS = 5

_UNIT = """\
# Written by `moot daemon install`, which replaces it. Put your own settings in a drop-in.
[Unit]
Description=moot, messaging for AI agents
StartLimitIntervalSec=0

[Service]
ExecStart=/usr/bin/env {command}
ExecReload=/bin/sh -c 'kill -HUP "$$MAINPID"'
Environment={variables}
StandardError=append:{stderr}
Restart=on-failure
RestartSec={restart_seconds}
# Agents outlive the daemon, and the daemon outlives an agent that runs out of memory.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


class Service(ABC):
    """A service's definition and controls. The daemon reports its start in the file `stderr`."""

    kind: str
    path: str  # of the file that defines the service
    advice = ""

    def __init__(self, home: Home) -> None:
        is_the_usual = home.path == Home(default_home({})).path
        self.name = "moot" if is_the_usual else f"moot-{zlib.crc32(os.fsencode(home.path)):08x}"
        self.stderr = home.file("service.log")
        self._command = python_command("moot.cli", "daemon", "run", "--json", "--detached")
        # Nothing else is copied, since it may be a secret. Runs get their creator's variables.
        self._variables = {"MOOT_HOME": home.path, "PATH": os.environ.get("PATH", os.defpath)}

    @abstractmethod
    def definition(self) -> str: ...

    @abstractmethod
    def enable(self) -> None:
        """Make the manager load the file, and start the service at each login."""

    @abstractmethod
    def start(self) -> None:
        """Start the service unless it runs. This may return before the daemon serves."""

    @abstractmethod
    def stop(self) -> None: ...

    def write(self) -> None:
        """Write the service's file. Refuse paths with control characters or invalid UTF-8."""
        for text in (*self._command, *self._variables.values()):
            if any(character < " " or "\ud800" <= character <= "\udfff" for character in text):
                raise MootError("invalid", f"A {self.kind} cannot hold the path {text!r}.")
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        write_atomically(self.path, self.definition())

    def remove(self) -> None:
        """Stop the service and delete its file, even if the manager does not work."""
        with suppress(MootError):
            self.stop()
        os.remove(self.path)


class SystemdUnit(Service):
    """The daemon as a systemd user unit."""

    kind = "systemd user unit"
    advice = "To keep it and its agents running after you log out: loginctl enable-linger"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._unit = f"{self.name}.service"
        config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        self.path = os.path.join(config, "systemd", "user", self._unit)

    def definition(self) -> str:
        return _UNIT.format(
            command=" ".join(_quoted(word).replace("$", "$$") for word in self._command),
            variables=" ".join(_quoted("=".join(pair)) for pair in self._variables.items()),
            stderr=self.stderr.replace("%", "%%"),
            restart_seconds=_RESTART_SECONDS,
        )

    def enable(self) -> None:
        self._systemctl("daemon-reload")
        self._systemctl("enable", self._unit)

    def start(self) -> None:
        self._systemctl("start", self._unit)

    def stop(self) -> None:
        self._systemctl("stop", self._unit)

    def remove(self) -> None:
        with suppress(MootError):
            self._systemctl("disable", self._unit)
        super().remove()
        with suppress(MootError):
            self._systemctl("daemon-reload")

    def _systemctl(self, *arguments: str) -> None:
        # cron does not say where the user's manager listens.
        _run_manager("systemctl", "--user", *arguments, XDG_RUNTIME_DIR=f"/run/user/{os.getuid()}")


class LaunchdAgent(Service):
    """A launchd agent, in the domain `gui/UID` if the user is logged in at the desktop.

    There the daemon's runs can use the keychain. Without that login only `user/UID` exists.
    """

    kind = "launchd agent"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self.path = os.path.expanduser(f"~/Library/LaunchAgents/{self.name}.plist")

    def definition(self) -> str:
        import plistlib  # only here, since it would cost every daemon a megabyte

        agent = {
            "Label": self.name,
            # A desktop login loads it again, though it may be running in the other domain.
            "ProgramArguments": [*self._command, "--unless-running"],
            "LimitLoadToSessionType": ["Aqua", "Background"],
            "EnvironmentVariables": self._variables,
            "StandardErrorPath": self.stderr,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": _RESTART_SECONDS,
            "AbandonProcessGroup": True,  # agents outlive the daemon
        }
        return plistlib.dumps(agent).decode()

    def enable(self) -> None:
        _run_manager("launchctl", "enable", f"{self._domain()}/{self.name}")

    def start(self) -> None:
        domain = self._domain()
        try:
            _run_manager("launchctl", "kickstart", f"{domain}/{self.name}")
        except MootError:  # it is not loaded, as after a stop
            _run_manager("launchctl", "bootstrap", domain, self.path)

    def stop(self) -> None:
        for domain in ("gui", "user"):
            with suppress(MootError):  # it is seldom loaded in both
                _run_manager("launchctl", "bootout", f"{domain}/{os.getuid()}/{self.name}")

    def _domain(self) -> str:
        """Return the launchd domain of the desktop login if there is one, or else the user's."""
        try:
            _run_manager("launchctl", "print", desktop := f"gui/{os.getuid()}")
        except MootError:
            return f"user/{os.getuid()}"
        return desktop


def installed_service(home: Home) -> Service | None:
    services = SystemdUnit(home), LaunchdAgent(home)
    return next((service for service in services if os.path.exists(service.path)), None)


def _quoted(word: str) -> str:
    """Quote one word for a unit file, where a % would start a specifier."""
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _run_manager(*command: str, **default_variables: str) -> None:
    """Run a command of the service manager, and raise `unreachable` if it fails."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=default_variables | dict(os.environ),
            timeout=_MANAGER_SECONDS,
        )
        why = done.returncode and (done.stderr.strip() or f"exit code {done.returncode}")
    except (OSError, subprocess.TimeoutExpired) as error:
        why = str(error)
    if why:
        raise MootError(
            "unreachable",
            f"`{' '.join(command)}` failed: {why.rstrip('.')}. Without a service (see "
            "`moot daemon uninstall`), commands start the daemon themselves.",
        )
