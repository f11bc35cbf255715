"""Runs and pids stay with their machines, through cut links and changes of leader."""

import subprocess
from contextlib import ExitStack, suppress

import psutil
import pytest

from moot.gateway import connect_blocking
from tests.support.hosts import GATED, outcome, started
from tests.support.shell import is_alive
from tests.support.waiting import eventually

from .postgres import Postgres
from .services import Daemon, Host

COMMAND = ["sh", "-c", GATED]


class Fleet(ExitStack):
    """Two daemons. The client calls the second, which takes over."""

    def __init__(self, network, folder, lease):
        super().__init__()
        self.network, self._folder = network, folder
        server = self.enter_context(Postgres(network.add("database")))
        url, settings = server.url(server.new_database()), f'[liveness]\nhost_lease = "{lease}"\n'
        self.one, self.two = (Daemon(network.add(n), folder, url, settings) for n in ("one", "two"))
        self.enter_context(self.one).await_role("leader")
        self.enter_context(self.two).await_role("standby")
        self.client = self.enter_context(connect_blocking(self.two.shell.home))

    def add_a_host(self):
        token = self.client.create_token("gpu", "host").token
        daemons, settings = (self.one, self.two), "[host]\nallow_commands = true\n"
        host = Host(self.network.add("gpu"), self._folder, daemons, token, settings)
        self.enter_context(host)
        eventually(lambda: self.client.hosts().hosts)
        return host

    def take_over(self):
        self.one.kill()
        self.two.await_role("leader")


@pytest.fixture
def fleet(network, tmp_path):
    with ExitStack() as stack:
        yield lambda lease: stack.enter_context(Fleet(network, tmp_path, lease))


def agents_on(service):
    found = []
    for process in service.machine.processes():
        with suppress(psutil.Error):
            found += [process] * (process.cmdline() == COMMAND)
    return found


def test_a_run_on_a_host_goes_on_through_a_cut_link_and_a_takeover(fleet):
    fleet = fleet("3s")
    gpu, client = fleet.add_a_host(), fleet.client
    asked = client.delegate("Work", command=COMMAND, name="w", host="gpu")
    pid, _ = started(gpu.shell)
    for daemon in (fleet.one, fleet.two):
        fleet.network.cut(gpu.machine, daemon.machine)
    assert outcome(client, asked.request_id).notice.reason == "unreachable"
    fleet.take_over()
    fleet.network.mend(gpu.machine, fleet.two.machine)
    eventually(lambda: not client.session("w").unreachable)
    (gpu.shell.folder / "go").touch()
    assert outcome(client, asked.request_id).answer == f"done in {gpu.shell.folder}"
    eventually(lambda: client.session("w").reason == "finished")
    assert client.session("w").runs == 1
    assert client.logs("w").text.startswith(f"started {pid}\nleaving\n")


def test_a_former_leader_keeps_its_run_and_watches_its_pid_as_a_standby(fleet):
    fleet = fleet("5m")
    one, client = fleet.one, fleet.client
    asked = client.delegate("Work", command=COMMAND, name="w", cwd=str(one.shell.folder))
    pid, _ = started(one.shell)
    script = "moot session new by-hand --pid $$; read line"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        one.machine.command("sh", "-c", script), env=one.shell.env, **pipes
    ) as sh:
        assert b"by-hand" in sh.stdout.readline()
        fleet.take_over()
        one.start()
        one.await_role("standby")
        (one.shell.folder / "go").touch()
        assert outcome(client, asked.request_id).answer == f"done in {one.shell.folder}"
        eventually(lambda: client.session("w").reason == "finished")
        assert client.session("by-hand").state == "awaiting"
    eventually(lambda: client.session("by-hand").reason == "exited")
    assert client.session("w").runs == 1
    assert client.logs("w").text.startswith(f"started {pid}\nleaving\n")


@pytest.mark.parametrize("role", ["standby", "leader"])
def test_the_run_of_a_leader_that_stays_away_starts_again_and_the_old_one_is_stopped(fleet, role):
    fleet = fleet("3s")
    one, two = fleet.one, fleet.two
    fleet.client.delegate("Work", command=COMMAND, name="w", cwd=str(one.shell.folder))
    _, old_token = started(one.shell)
    old = [process.pid for process in agents_on(one)]
    fleet.take_over()
    started(one.shell, 2)  # the machines share their files
    assert any(map(is_alive, old))
    assert agents_on(two)
    refused = two.shell.with_env(MOOT_TOKEN=old_token)("session", "return", "late", code=1)
    assert "given up" in refused.error["error"]
    if role == "leader":
        two.kill()
    one.start()
    one.await_role(role)
    eventually(lambda: not any(map(is_alive, old)))
