import errno
import math
import socket
import subprocess
import sys
import tomllib

import pytest

from moot.actors import MootError, open_runtime
from moot.actors.base.home import Home
from moot.cli.daemon import starting
from moot.cli.dispatch import run
from moot.gateway.client import plain_socket
from moot.gateway.client.blocking import BlockingClient
from moot.gateway.client.endpoint import Endpoint
from tests.support.helpers import refused
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first


def test_status_starts_nothing(moot):
    assert moot("daemon", "status", code=5).error["code"] == "unreachable"
    assert moot.processes() == []


def test_ten_commands_at_once_start_one_daemon_over_a_stale_socket(moot):
    moot.home.mkdir()
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(Home(moot.home).socket)
    agent = moot.with_env(MOOT_SESSION_NAME="a", CODEX_THREAD_ID="1")
    commands = [agent.spawn("msg", "pub", "-t", "t", "x") for _ in range(10)]
    assert sorted(command.finish().json["seq"] for command in commands) == list(range(1, 11))
    [daemon] = moot.processes()
    assert not {"MOOT_SESSION_NAME", "CODEX_THREAD_ID"} & daemon.environ().keys()
    assert moot("daemon", "run", code=1).error["code"] == "home-in-use"


def test_after_a_stop_only_the_operator_starts_it_on_the_same_port(moot):
    a = moot.session("a")
    url = moot("daemon", "status").json["url"]
    assert a("daemon", "stop", code=1).error["code"] == "forbidden"
    moot("daemon", "stop")
    assert "operator stopped" in a("msg", "inbox", code=5).error["error"]
    moot("msg", "topics")
    assert a.with_env(MOOT_URL=url, MOOT_HOME="/nonexistent")("daemon", "status").json["url"] == url


def test_a_bad_config_stops_a_start_but_not_a_running_daemon(moot):
    moot.configure('[messages]\nmax_age = "soon"')
    assert "messages.max_age" in moot("daemon", "start", code=1).error["error"]
    moot.configure('[messages]\nmax_age = "7d"')
    shown = moot.text("config", "show").out
    assert tomllib.loads(shown) == moot("config", "show").json
    for settings, cause in (
        ("nonsense = 1", "nonsense"),
        ('[gateway]\nhost = "0.0.0.0"', "beyond loopback"),
        ('[gateway]\ntls_cert = "missing.pem"', "missing.pem"),
    ):
        moot.configure(settings)
        for verb in ("reload", "restart"):
            assert cause in moot("daemon", verb, code=1).error["error"]
    assert moot("config", "show").json["messages"]["max_age"] == "7d"
    moot.configure(shown.replace('busy_timeout = "5s"', 'busy_timeout = ""'))
    assert moot("daemon", "reload").json == {"needs_restart": []}


def test_a_home_too_long_for_a_socket_path_works(moot):
    deep = moot.with_env(MOOT_HOME=str(moot.folder / ("long" * 40)))
    try:
        assert deep("msg", "pub", "-t", "t", "x").json["seq"] == 1
    finally:
        deep("daemon", "stop")


@pytest.mark.parametrize("command", [("msg", "inbox", "--wait"), ("page", "arm", "--json")])
def test_a_blocked_command_rides_out_a_kill_and_starts_no_daemon(moot, command):
    blocked = moot.session("a").spawn(*command)
    eventually(lambda: moot.client().session("a").listening)
    moot.kill_daemon()
    assert [process.pid for process in moot.processes()] == [blocked.process.pid]
    moot("msg", "send", "a", "after the restart")
    assert "after the restart" in blocked.finish().out


def test_a_daemon_that_stays_away_is_an_error_that_says_what_is_known(moot):
    moot("daemon", "start")
    links = [BlockingClient(Endpoint(Home(moot.home)), reconnect_timeout=0.1) for _ in range(2)]
    for link in links:
        link.open()
    moot.kill_daemon()
    with refused("unreachable"):
        links[0].call("page.arm", {})
    with refused("outcome-unknown", "key k1"):
        links[1].call("msg.pub", {"topic": "t", "body": "x", "key": "k1"})


def test_a_wait_ends_at_its_timeout_though_the_daemon_is_gone(moot):
    moot("daemon", "start")
    link = BlockingClient(Endpoint(Home(moot.home)), reconnect_timeout=math.inf)
    link.open()
    moot.kill_daemon()
    with refused("unreachable", "went away"):
        link.call("page.arm", {"timeout": 0})


def test_a_sandbox_is_named_and_no_second_daemon_starts(moot, monkeypatch, capfd):
    class Sandboxed(socket.socket):
        def connect(self, _):
            raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setenv("MOOT_HOME", str(moot.home))
    monkeypatch.setattr(plain_socket, "raw_socket", socket)
    monkeypatch.setattr(socket, "socket", Sandboxed)
    monkeypatch.setattr(starting, "start_daemon", pytest.fail)
    assert run(["msg", "inbox"]) == 5
    error = capfd.readouterr().err
    assert ("sandbox" in error, "moot mcp" in error) == (True, True)


async def test_an_embedded_runtime_owns_its_folder(tmp_path):
    async with open_runtime(tmp_path) as runtime:
        with refused("home-in-use"):
            async with open_runtime(tmp_path):
                pass
        with refused("embedded"):
            await runtime.call("daemon.stop")
    with pytest.raises(MootError, match="shut down"):
        await runtime.pub("t", "x")


async def test_a_home_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "lock").mkdir()
    with refused("bad-home", str(tmp_path)):
        async with open_runtime(tmp_path):
            pass


def test_a_command_says_when_the_daemon_is_of_an_older_version(moot):
    older = """
from moot.actors.base import version
version.VERSION = "0.1.0"
from moot.actors.api.methods import TABLE
del TABLE["project.list"]
from moot.cli.main import main
main()
"""
    command = [sys.executable, "-c", older, "daemon", "run"]
    with subprocess.Popen(command, env=moot.env, stderr=subprocess.DEVNULL) as daemon:
        try:
            eventually((moot.home / "moot.sock").exists)
            assert "moot daemon restart" in moot("project", "list", code=1).error["error"]
        finally:
            daemon.terminate()


def test_a_daemon_that_warns_and_then_hangs_as_it_starts_is_given_up(tmp_path, monkeypatch):
    never_ready = ["sh", "-c", "while echo warning >&2; do sleep 0.05; done"]
    monkeypatch.setattr(starting, "python_command", lambda *_: never_ready)
    monkeypatch.setattr(starting, "_START_SECONDS", 0.5)
    with refused("unreachable", "slow to start"):
        starting.start_daemon(Endpoint(Home(tmp_path)), on_purpose=True)
