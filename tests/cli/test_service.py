"""The daemon as a service, under a stand-in for the service manager, and what SIGHUP does."""

import os
import pty
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from moot.actors.base.home import Home
from moot.cli.daemon.service_units import SystemdUnit
from tests.support import service_manager
from tests.support.needs import need
from tests.support.shell import MOOT, is_alive
from tests.support.waiting import TIMEOUT, eventually

pytestmark = pytest.mark.slow_after_first

AWKWARD = """o'b "100%h" $HOME \\ é&<"""


class Manager:
    def __init__(self, moot, program):
        self.state = moot.folder / "manager"
        self.state.mkdir()
        self._moot, self._program = moot, program
        script = shlex.join([sys.executable, service_manager.__file__, program])
        moot.script(f"manager/{program}", f'exec {script} "$@"')
        moot.env["PATH"] = f"{self.state}{os.pathsep}{moot.env['PATH']}"

    def stop(self, name):
        words = ["--user", "stop", f"{name}.service"]
        words = words if self._program == "systemctl" else ["bootout", f"gui/0/{name}"]
        subprocess.run([self.state / self._program, *words], env=self._moot.env, check=True)

    def pid_of(self, name):
        return int((self.state / f"{name}.pid").read_text())


@pytest.fixture
def systemd(moot):
    if sys.platform == "darwin":
        pytest.skip("moot would choose the machine's own launchctl")
    return Manager(moot, "systemctl")


@pytest.fixture(params=["systemctl", "launchctl"])
def manager(request, moot):
    is_systemd = request.param == "systemctl"
    return request.getfixturevalue("systemd") if is_systemd else Manager(moot, "launchctl")


def pid_of_daemon(moot):
    return moot("daemon", "status").json["pid"]


def test_the_service_takes_over_and_runs_outlive_it(moot, manager):
    moot.home = moot.folder / AWKWARD
    moot.env |= {"MOOT_HOME": str(moot.home), "A_SECRET": "hunter2"}
    before = moot("daemon", "start").json["pid"]
    installed = moot("daemon", "install").json
    name, file = installed["service"], Path(installed["path"])
    assert before != pid_of_daemon(moot) == manager.pid_of(name)
    assert file.is_relative_to(moot.folder)
    assert "hunter2" not in file.read_text()

    os.mkfifo(gate := moot.folder / "gate")
    agent = moot.script("agent", "touch begun; cat gate; moot session return survived")
    moot("session", "new", "worker", "--prompt", "Begin.", "--", agent)
    eventually((moot.folder / "begun").exists)
    manager.stop(name)
    moot("daemon", "status", code=5)
    assert moot("session", "show", "worker").json["state"] == "working"
    assert pid_of_daemon(moot) == manager.pid_of(name)
    assert moot("daemon", "restart").json["pid"] == manager.pid_of(name)

    assert moot("daemon", "uninstall").json == {"uninstalled": True}
    assert not file.exists()
    assert not is_alive(manager.pid_of(name))
    gate.write_text("")
    operator = moot.client()
    eventually(lambda: operator.session("worker").reason == "finished")
    assert operator.session("worker").runs == 1
    assert moot("daemon", "uninstall").json == {"uninstalled": False}


def test_a_service_that_cannot_start_says_why_and_gets_no_rival(moot, systemd):
    moot("daemon", "install")
    moot("daemon", "stop")
    (systemd.state / "broken").touch()
    error = moot("session", "list", code=5).error["error"]
    assert "Failed to connect to bus" in error
    assert "moot daemon uninstall" in error
    moot("daemon", "status", code=5)

    # This comes last, since the service manager keeps trying, and may succeed once it is mended.
    (systemd.state / "broken").unlink()
    moot.configure("[sessions]\nmax_depht = 1\n")
    assert moot("session", "list", code=1).error["code"] == "bad-config"

    moot.configure("")
    (systemd.state / "broken").touch()
    moot("daemon", "uninstall")
    moot("session", "list")


def test_a_failed_install_changes_nothing(moot, systemd):
    session = moot.session("agent")
    before = pid_of_daemon(moot)
    assert session("daemon", "install", code=1).error["code"] == "forbidden"
    (systemd.state / "broken").touch()
    assert "No systemd user unit was installed" in moot("daemon", "install", code=5).error["error"]
    assert (pid_of_daemon(moot), list(moot.folder.rglob("*.service"))) == (before, [])


def test_systemd_accepts_the_unit_and_reads_its_paths_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    assert SystemdUnit(Home("~/.local/state/moot")).name == "moot"
    home = Home(tmp_path / AWKWARD)
    unit = SystemdUnit(home)
    unit.write()

    def verify(**variables):
        return subprocess.run(
            [need("systemd-analyze"), "--user", "verify", unit.path],
            env={"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path), **variables},
            capture_output=True,
            text=True,
        )

    verdict = verify()
    assert (verdict.returncode, verdict.stdout) == (0, "")
    assert unit.name not in verdict.stderr  # it only warns of a line that it cannot use
    as_understood = verify(SYSTEMD_LOG_LEVEL="debug").stdout
    assert f"Environment: MOOT_HOME={home.path}\n" in as_understood
    assert f"StandardErrorFileToAppend: {unit.stderr}\n" in as_understood
    assert "KillMode: process\n" in as_understood


def test_sighup_reloads_a_daemon_that_has_no_terminal(moot):
    operator = moot.client()
    pid = operator.status().pid
    moot.configure("[sessions]\nmax_depht = 7\n")
    os.kill(pid, signal.SIGHUP)
    eventually(lambda: "max_depht" in (moot.home / "daemon.log").read_text())
    moot.configure("[sessions]\nmax_depth = 7\n")
    os.kill(pid, signal.SIGHUP)
    eventually(lambda: operator.config().config["sessions"]["max_depth"] == 7)
    assert operator.status().pid == pid


def test_a_daemon_in_a_terminal_stops_when_that_closes(moot):
    outside, inside = pty.openpty()
    # Under nohup the tests inherit an ignored SIGHUP, which a real login does not have.
    log_in = (
        "import os, signal, sys; signal.signal(signal.SIGHUP, signal.SIG_DFL);"
        "os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    )
    command = [sys.executable, "-c", log_in, MOOT, "daemon", "run"]
    daemon = subprocess.Popen(command, stdin=inside, env=moot.env)
    os.close(inside)
    log = moot.home / "daemon.log"
    eventually(lambda: log.exists() and "serves" in log.read_text())
    os.close(outside)
    daemon.wait(TIMEOUT)
    assert "moot has stopped" in log.read_text()
