"""A daemon with open work comes back after a crash, keeps the machine awake, and says so."""

import os
import shutil
import signal
import sys

import psutil
import pytest

from moot.actors.base.home import Home, read_if_there
from moot.cli.daemon.service_units import SystemdUnit
from tests.support.hosts import GATED, Machine, started
from tests.support.shell import is_alive
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def open_work(moot):
    """Gives the daemon a task, and returns its pid once it is watched."""
    operator = moot.client()
    operator.create_queue("q")
    operator.add_tasks("q", "a task")
    return watched_daemon(moot)


def watched_daemon(moot, other_than=0):
    """Waits for a daemon that has a watcher on duty, and runs no command that could start one."""

    def find():
        watchers, daemon = moot.watchers(), read_if_there(moot.home / "lock")
        on_duty = [read_if_there(moot.home / "watcher")] == [str(each.pid) for each in watchers]
        return on_duty and daemon not in ("", str(other_than)) and has_child(int(daemon), watchers)

    def has_child(pid, watchers):
        return is_alive(pid) and watchers[0] in psutil.Process(pid).children() and pid

    return eventually(find)


def nothing_is_left(moot):
    eventually(lambda: not moot.watchers() and not moot.processes() and not moot.watchers())


def stand_in_for_the_inhibitor(moot):
    """Returns a function that gives the arguments of each request that is in force."""
    for name in ("caffeinate", "systemd-inhibit"):
        moot.script(name, f'echo "$$ $1" >> {moot.folder}/requests; exec cat')
    moot.env["PATH"] = f"{moot.folder}{os.pathsep}{moot.env['PATH']}"

    def in_force():
        requests = map(str.split, read_if_there(moot.folder / "requests").splitlines())
        return [flag for pid, flag in requests if is_alive(int(pid))]

    return in_force


def test_a_killed_daemon_comes_back_as_it_was_and_reports_the_outage(moot):
    requests = stand_in_for_the_inhibitor(moot)
    moot.with_env(**{"odd.name": "a=b\n"})("msg", "topics")
    assert (moot.watchers(), requests()) == ([], [])
    first = psutil.Process(open_work(moot))
    before = first.cmdline(), first.environ()
    assert eventually(requests) == ["-i" if sys.platform == "darwin" else "--what=idle"]
    session = moot.client().new_session("a")
    first.kill()
    eventually(lambda: not is_alive(first.pid))
    moot.with_env(MOOT_TOKEN=session.token, MOOT_SESSION_ID=session.id)("msg", "inbox")  # a run
    second = psutil.Process(watched_daemon(moot, other_than=first.pid))
    assert (second.cmdline(), second.environ()) == before
    [outage] = moot("status").json["outages"]
    assert (outage["kind"], outage["had_work"]) == ("crash", True)
    text = moot.text("status").out
    assert ("the daemon crashed" in text, "Nothing needs you" in text) == (True, False)
    eventually(lambda: len(requests()) == 1)
    moot.client().pause_queue("q")
    eventually(lambda: not moot.watchers() and not requests())
    second.kill()
    nothing_is_left(moot)
    assert [outage["had_work"] for outage in moot("status").json["outages"]] == [False, True]


def test_a_start_that_fails_is_tried_again_and_sigterm_is_no_crash(moot):
    operator = moot.client()
    pid = operator.status().pid
    moot.configure("nonsense = 1")
    operator.create_queue("q")
    operator.add_tasks("q", "a task")
    os.kill(pid, signal.SIGKILL)  # the work is protected as soon as it is confirmed
    eventually(lambda: "nonsense" in (moot.home / "daemon.log").read_text())
    moot.configure("")
    os.kill(watched_daemon(moot, other_than=pid), signal.SIGTERM)
    nothing_is_left(moot)
    assert len(moot("status").json["outages"]) == 1


@pytest.mark.parametrize("reason", ["stop", "restore", "deleted", "service"])
def test_a_daemon_that_is_down_between_restarts_stays_down(moot, monkeypatch, reason):
    pid = open_work(moot)
    if reason == "restore":
        moot("backup", "copy.db")
    [watcher] = moot.watchers()
    watcher.suspend()
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_alive(pid))
    if reason == "stop":
        moot("daemon", "stop")
    elif reason == "restore":
        moot("restore", "copy.db")
    elif reason == "deleted":
        shutil.rmtree(moot.home)
    else:
        monkeypatch.setenv("XDG_CONFIG_HOME", str(moot.folder / ".config"))
        SystemdUnit(Home(moot.home)).write()
    watcher.resume()
    nothing_is_left(moot)
    assert moot.home.exists() == (reason != "deleted")


def test_a_host_stays_awake_while_it_has_a_run(moot):
    host = Machine(moot, "far")
    requests = stand_in_for_the_inhibitor(host)
    host.start_host()
    assert requests() == []
    moot("session", "new", "w", "--host", "far", "--prompt", "go", "--", "sh", "-c", GATED)
    started(host)
    eventually(requests)
    (host.folder / "go").touch()
    eventually(lambda: not requests())
