"""docs/cluster.md runs as it is written. Each block's first line names the machines for it."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.docs.pages import blocks, page
from tests.support.needs import need
from tests.support.shell import Shell
from tests.support.waiting import TIMEOUT, eventually

from .postgres import AS_ITS_USER, program

NAMES = ("laptop", "db1", "db2", "moot1", "moot2", "gpu1", "gpu2")

# The machines share their files, and each one's home folder bears its name.
SCP = """scp() { local to=${*: -1}; cp "${@:1:$#-1}" "$HOME/../${to%:}"; }"""
AGENT = """
[agents.scripted]
command = ["sh", "-c", '''moot msg respond "$(grep -om1 'req_[0-9a-f]*')" "$(hostname)"''']
"""


class Computer:
    """Its shell keeps its variables from one block to the next."""

    def __init__(self, machine, folder):
        self.machine, self.home = machine, folder / machine.name
        self.home.mkdir()
        (self.home / ".variables").touch()
        self._env = Shell(self.home).env | {"MOOT_AGENT_MODE": "0"}
        del self._env["MOOT_HOME"]
        self._env["PATH"] += os.pathsep + os.path.dirname(program("initdb"))
        self._user = []
        self._mount("--bind", folder / "hosts", "/etc/hosts")
        if machine.name.startswith("db"):
            self._env["PGDATA"] = str(self.home / "data")
            self._user = AS_ITS_USER
            shutil.chown(self.home, "postgres")
            shutil.chown(self.home / ".variables", "postgres")
            for shared in ("/var/run/postgresql", "/dev/shm"):
                self._mount("--mkdir", "-t", "tmpfs", "tmpfs", shared)

    def run(self, script):
        whole = f"{SCP}\n. ~/.variables\n{script}\nexport -p > ~/.variables"
        command = self.machine.command(*self._user, "bash", "-eo", "pipefail", "-c", whole)
        done = subprocess.run(
            command,
            env=self._env,
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT * 1.5,
        )
        assert done.returncode == 0, (self.machine.name, script, done.stdout, done.stderr)
        return done.stdout

    def _mount(self, *words):
        """Only this machine sees it."""
        subprocess.run(self.machine.command("mount", *words), check=True)


@pytest.fixture
def computers(network):
    for name in ("jq", "openssl"):
        need(name)
    # PostgreSQL's user could not reach a folder under pytest's, which is private.
    with tempfile.TemporaryDirectory(prefix="moot-manual-") as scratch:
        (folder := Path(scratch)).chmod(0o755)
        machines = [network.add(name) for name in NAMES]
        lines = ["127.0.0.1 localhost", *(f"{m.address} {m.name}" for m in machines), ""]
        (folder / "hosts").write_text("\n".join(lines))
        try:
            yield {machine.name: Computer(machine, folder) for machine in machines}
        finally:
            for machine in machines:
                machine.kill_all()


def test_the_page_leads_from_a_laptop_to_a_cluster_that_outlives_its_primary(computers):
    def both_hosts_are_present():
        return laptop.run("moot hosts").count("present") == 2

    laptop, db2 = computers["laptop"], computers["db2"]
    laptop.run("moot msg pub -t notes 'from the laptop'")
    for name in ("gpu1", "gpu2"):
        (home := computers[name].home / ".local/state/moot").mkdir(parents=True)
        (home / "config.toml").write_text(AGENT)

    said = []
    for block in blocks(page("cluster.md"), "sh"):
        for name in re.match(r"# On (.*)\n", block)[1].split(" and "):
            said.append(computers[name].run(block.replace("--agent claude", "--agent scripted")))
        if "moot host " in block:
            eventually(both_hosts_are_present)

    assert re.findall(r"^role: +(\w+)", "".join(said), re.M) == ["leader", "standby"]
    assert "from the laptop" in laptop.run("moot msg sub -t notes")
    answers = laptop.run("moot queue show night --json | jq -r '.. | .answer? // empty'").split()
    assert len(answers) == 2
    assert set(answers) <= {"gpu1", "gpu2"}
    eventually(both_hosts_are_present)

    db2.run("createdb --owner moot restored && pg_restore --dbname restored moot.dump")
    restored = laptop.home / "restored"
    restored.mkdir()
    (restored / "config.toml").write_text(
        '[storage]\nurl = "postgresql://moot:PASSWORD@db2/restored"'
    )
    shutil.copy(laptop.home / ".local/state/moot/storage.key", restored)
    there = f"env -u MOOT_URL MOOT_HOME={restored} moot"  # with the operator's old token
    assert "2 done" in laptop.run(f"{there} queue show night")
