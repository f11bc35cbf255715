"""A run's end ends every process that it started, and no other."""

import os
import signal
import subprocess

import psutil
import pytest

from moot.cli.spawning import process_trees
from moot.cli.spawning.process_groups import group_record
from moot.cli.spawning.process_trees import ProcessTree
from tests.support.coding import Project, profile
from tests.support.escapes import WAYS, WITHOUT_A_TRACE, escaping, listed, survivors
from tests.support.hosts import Machine, free_port
from tests.support.shell import is_alive
from tests.support.waiting import eventually

from .acp.worker import Worker
from .runs import reaches

pytestmark = pytest.mark.slow

SHORT_GRACE = '[sessions]\nstop_grace = "200ms"\n'
HANG = "echo $$ $PPID > agent-and-runner; sleep 600"


@pytest.fixture
def pids(moot):
    return moot.folder / "pids"


def test_however_a_run_ends_its_processes_have_gone_when_it_is_over(moot, pids):
    moot.configure(SHORT_GRACE)
    operator, ids = moot.client(), moot.folder / "agent-and-runner"
    endings = {
        "exit": None,
        "stop": lambda agent, runner: operator.call("session.stop", {"session": "stop"}),
        "agent-killed": lambda agent, runner: os.kill(agent, signal.SIGKILL),
        "runner-killed": lambda agent, runner: os.kill(runner, signal.SIGKILL),
    }
    for name, end in endings.items():
        ways = WAYS if name == "runner-killed" else WAYS + WITHOUT_A_TRACE
        script = moot.script(name, f"{escaping(pids, ways)}\n{HANG if end else ''}")
        operator.new_session(name, command=[script], prompt="Go.", cwd=str(moot.folder))
        if end:
            end(*listed(ids, 2))
            ids.unlink()
        reaches(moot, name, "ended" if "killed" in name else "awaiting", runs=1)
        assert survivors(pids) == [], name
        pids.unlink()


def test_a_run_spares_the_daemon_that_it_started_with_its_runs_and_what_opted_out(moot, pids):
    other = moot.script("other", "echo $$ $PPID > others; exec sleep 600")
    moot.configure(profile("other", other))
    script = f"""
        while [ ! -e go ]; do sleep 0.02; done
        moot session new other --prompt Go. --agent other
        MOOT_RUN= sh -c 'sleep 600 >/dev/null 2>&1 & echo $! > server'
        sleep 600 & echo $! > {pids}
        while [ ! -s others ]; do sleep 0.02; done
    """
    moot("session", "new", "w", "--prompt", "Go.", "--", moot.script("w", script))
    eventually(lambda: list(moot.home.glob("runs/*/group")))
    moot.kill_daemon()
    (moot.folder / "go").touch()
    spared = listed(moot.folder / "others", 2) + listed(moot.folder / "server")
    spared.append(moot.client().status().pid)
    reaches(moot, "w", "awaiting", runs=1)
    assert survivors(pids) == []
    assert all(map(is_alive, spared))


def test_a_runner_leaves_no_zombies_while_its_run_goes_on(moot):
    script = moot.script("w", f"(true &); (true &); {HANG}")
    moot("session", "new", "w", "--prompt", "Go.", "--", script)
    agent, runner = listed(moot.folder / "agent-and-runner", 2)
    eventually(lambda: [child.pid for child in psutil.Process(runner).children()] == [agent])


def test_on_a_host_a_run_that_exits_and_one_that_was_abandoned_leave_nothing(moot, pids):
    moot.configure(f'[gateway]\nport = {free_port()}\n[liveness]\nhost_lease = "2s"\n')
    gpu = Machine(moot, "gpu", config=f"{SHORT_GRACE}[host]\nallow_commands = true\n").start_host()
    operator = moot.client()
    script = moot.script("w", f'{escaping(pids)}\n[ "$MOOT_SESSION_NAME" = w ] || {{ {HANG}; }}')
    operator.new_session("w", command=[script], prompt="Go.", host="gpu")
    reaches(moot, "w", "awaiting", runs=1)
    assert survivors(pids) == []

    operator.new_session("lost", command=[script], prompt="Go.", host="gpu")
    _, runner = listed(gpu.folder / "agent-and-runner", 2)
    gpu.kill_host()
    os.kill(runner, signal.SIGKILL)
    operator.call("session.kill", {"session": "lost"})
    reaches(moot, "lost", "ended")
    gpu.start_host()
    eventually(lambda: not gpu.runs())
    assert survivors(pids) == []


def test_a_warm_agent_keeps_its_servers_but_not_what_a_turn_started(moot, pids):
    worker, ways = Worker(moot), [way for way in WAYS + WITHOUT_A_TRACE if "trap" not in way]
    moot.script("agent", escaping(pids, ways))
    worker.start("do-escape", manner=["serving"])
    worker.until("awaiting")
    assert survivors(pids) == []
    worker.operator.send("w", "do-hang")
    eventually(lambda: len(worker.pids) == 2)
    [agent] = set(worker.pids)
    assert [is_alive(pid) for pid in listed(moot.folder / "servers")] == [True, True]

    psutil.Process(agent).parent().kill()
    worker.until("ended")
    assert (is_alive(agent), survivors(moot.folder / "servers")) == (False, [])


def test_only_a_set_up_that_passes_leaves_a_service_and_it_ends_with_the_worktree(moot, pids):
    project, services = Project(moot), moot.folder / "services"
    # A process without the marker is found through its parent, which here has exited.
    ways = [way for way in WAYS if not way.startswith("env -i")]
    setup = moot.script("setup", f'{escaping(services, WAYS[2:3])}\n[ -e "$TASKS/mended" ]')
    project.create("--setup", setup, check=moot.script("check", escaping(pids, ways)), code=4)
    assert survivors(services) == []

    project.signal("mended")
    project.moot("queue", "resume", "night")
    assert project.do("touch a").commit
    assert survivors(pids) == []
    assert is_alive(listed(services)[-1])
    project.moot("queue", "delete", "night")
    eventually(lambda: not project.worktrees())
    assert survivors(services) == []


def test_a_stranger_with_the_leaders_id_is_left_alone_and_not_examined(monkeypatch):
    examined = []
    monkeypatch.setattr(process_trees, "_variables_of", lambda p: examined.append(p.pid) or {})
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        group = group_record(stranger.pid)
        ProcessTree("ours", group | {"born": group["born"] + 60}).end(0)
        assert stranger.pid not in examined
        ProcessTree("ours", group | {"born": group["born"] - 60}).end(0)
        assert is_alive(stranger.pid)
        ProcessTree("ours", group).end(0)
        assert not is_alive(stranger.pid)
