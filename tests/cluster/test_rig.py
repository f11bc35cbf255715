"""The servers and machines that the other tests stand on."""

import signal
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from tests.support.shell import is_alive
from tests.support.waiting import eventually

from .postgres import Postgres, program, url_of


def test_a_promoted_replica_has_what_the_killed_primary_confirmed():
    with Postgres() as primary, Postgres(replica_of=primary) as replica:
        url = url_of(primary.new_database(), primary, replica)
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 7")
        primary.kill()
        replica.promote()
        with psycopg.connect(url) as connection:
            assert connection.execute("DELETE FROM kept RETURNING *").fetchall() == [(7,)]


def test_a_cut_link_parts_only_its_two_machines(network):
    near, far, third = map(network.add, ("near", "far", "third"))

    def reaches(machine, seconds):
        ask = [program("pg_isready"), "-h", far.address, "-p", server.port, "-t", seconds]
        return subprocess.run(machine.command(*ask)).returncode == 0

    with Postgres(far) as server:
        assert reaches(near, 60)
        network.cut(near, far)
        assert not reaches(near, 2)
        assert reaches(third, 60)
        network.mend(near, far)
        assert reaches(near, 60)
    routes = subprocess.check_output(near.command("ip", "route"), text=True).splitlines()
    assert [route.split()[0] for route in routes] == ["10.77.0.0/24"]


@pytest.mark.usefixtures("network")
def test_an_interrupted_test_leaves_nothing_behind():
    script = """
import signal, subprocess, time
from tests.cluster.machines import Network
from tests.cluster.postgres import Postgres
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits none
with Network() as network, Postgres(machine := network.add("one")) as server:
    subprocess.run(machine.command("setsid", "--fork", "sleep", "600"))
    print(server.folder, machine.pid, *(p.pid for p in machine.processes()), flush=True)
    time.sleep(600)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], **pipes
    ) as test:
        folder, *pids = test.stdout.readline().split()
        test.send_signal(signal.SIGINT)
    assert len(pids) > 3
    assert not Path(folder).exists()
    eventually(lambda: not any(is_alive(int(pid)) for pid in pids))
