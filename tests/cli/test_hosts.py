"""`moot host`, with real processes. tests/actors/test_hosts.py has the daemon's side in detail."""

import os
import signal
import subprocess

import pytest

from moot.gateway import connect_blocking
from moot.storage.errors import MootError
from moot.storage.store import Store
from tests.support.hosts import GATED, Machine, free_port, outcome, started
from tests.support.shell import is_alive
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first


@pytest.fixture
def operator(moot):
    moot.configure(f'[gateway]\nport = {free_port()}\n[liveness]\nhost_lease = "2s"\n')
    return moot.client()


def test_a_host_runs_its_own_profile_in_its_own_folder_with_its_own_variables(moot, operator):
    report = 'moot session return "$PWD $KEY ${OURS:-unset} $(moot hosts | grep -c present)"'
    profile = f"[agents.own]\ncommand = ['sh', '-c', '''echo hello; {report}''']\n"
    gpu = Machine(moot, "gpu", config=profile)
    gpu.env["KEY"] = "of-the-host"
    gpu.start_host()
    asker = moot.with_env(KEY="of-the-asker", OURS="secret")
    answer = asker("request", "Where are you?", "--agent", "own", "--host", "gpu").json["answer"]
    assert answer == f"{gpu.folder} of-the-host unset 1"
    eventually(lambda: operator.session("own").reason == "finished")
    assert operator.logs("own").text.startswith("hello\n")
    eventually(lambda: not gpu.runs() and not list(gpu.home.glob("logs/*")))
    assert moot.text("hosts").out.splitlines()[1].split()[:2] == ["gpu", "present"]


def test_a_host_refuses_a_command_that_was_ordered_before_it_said_what_it_runs(moot, operator):
    mark = moot.folder / "ran"
    made = moot.text(
        "session", "new", "w", "--host", "gpu", "--prompt", "go", "--", "touch", str(mark)
    )
    assert "the host gpu has never connected" in made.err
    Machine(moot, "gpu", config="").start_host()
    eventually(lambda: "[host] allow_commands" in operator.session("w").cause)
    assert not mark.exists()


@pytest.mark.slow
def test_a_run_goes_on_through_restarts_of_its_host_and_the_daemon(moot, operator):
    gpu = Machine(moot, "gpu").start_host()
    asked = operator.delegate("Work", command=["sh", "-c", GATED], name="w", host="gpu")
    pid, _ = started(gpu)
    assert operator.logs("w", wait=True, timeout=60).text == f"started {pid}\n"
    gpu.kill_host()
    notice = outcome(operator, asked.request_id).notice
    assert (notice.reason, notice.trust) == ("unreachable", "advisory")
    moot.kill_daemon()
    moot("daemon", "start")
    (gpu.folder / "go").touch()
    assert outcome(operator, asked.request_id).answer == f"done in {gpu.folder}"
    gpu.start_host()
    eventually(lambda: operator.session("w").reason == "finished")
    assert operator.session("w").runs == 1
    assert operator.logs("w").text.startswith(f"started {pid}\nleaving\n")


@pytest.mark.parametrize("fault", ["frozen", "killed"])
@pytest.mark.slow
def test_a_task_moves_on_and_its_old_run_is_revoked_and_then_stopped(moot, operator, fault):
    first, second = Machine(moot, "a").start_host(), Machine(moot, "b")
    moot("queue", "create", "q", "--host", "a,b", "--workers", "1", "--", "sh", "-c", GATED)
    [task] = operator.add_tasks("q", "Work").request_ids
    pid, token = started(first)
    with connect_blocking(url=first.env["MOOT_URL"], token=token) as old_run:
        first.host.send_signal(signal.SIGSTOP) if fault == "frozen" else first.kill_host()
        started(second.start_host())
        with pytest.raises(MootError) as refusal:
            old_run.pub("news", "I am still here")
    assert refusal.value.code == "unauthorized"
    assert is_alive(pid)
    first.host.send_signal(signal.SIGCONT) if fault == "frozen" else first.start_host()
    eventually(lambda: not is_alive(pid) and not first.runs())
    (second.folder / "go").touch()
    assert outcome(operator, task).answer == f"done in {second.folder}"


def test_an_interrupt_and_a_stop_reach_a_run_on_a_host(moot, operator):
    gpu = Machine(moot, "gpu").start_host()
    operator.new_session("w", command=["sh", "-c", GATED], prompt="Work", host="gpu")
    pid, token = started(gpu)
    operator.interrupt("w", "Do this instead")
    next_pid, next_token = started(gpu, 2)
    assert not is_alive(pid)
    assert next_token != token
    assert operator.stop("w").state == "awaiting"
    assert not is_alive(next_pid)
    assert operator.logs("w").text == f"started {pid}\nmoot: run 2\nstarted {next_pid}\n"


def test_a_pid_is_watched_by_the_host_on_its_machine(moot, operator):
    gpu = Machine(moot, "gpu").start_host()
    there = gpu.with_env(MOOT_TOKEN=(moot.home / "operator.token").read_text())
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as worker:
        there("session", "new", "w", "--pid", str(worker.pid))
        gpu.host.send_signal(signal.SIGSTOP)
    asked = operator.request("w", "Are you there?")
    assert outcome(operator, asked.request_id).notice.reason == "unreachable"
    os.kill(gpu.host.pid, signal.SIGCONT)
    assert outcome(operator, asked.request_id).notice.reason == "exited"


@pytest.mark.parametrize("is_tunnelled", [False, True])
def test_a_pid_that_comes_through_a_tunnel_is_not_the_daemons(
    moot, operator, tmp_path, monkeypatch, is_tunnelled
):
    if is_tunnelled:
        monkeypatch.setattr(os, "uname", lambda: os.uname_result(["", "laptop", "", "", ""]))
    url, token = operator.status().url, (moot.home / "operator.token").read_text()
    with connect_blocking(tmp_path / "no-home", url=url, token=token) as far:
        far.new_session("w", pid=os.getpid())
    with Store.for_inspecting(str(moot.home / "moot.db")) as store:
        machine = store.sessions.named("w").machine
    assert (machine == (moot.home / "machine").read_text().strip()) != is_tunnelled


@pytest.mark.slow
def test_a_host_says_why_it_cannot_start_and_ends_when_its_token_is_revoked(moot, operator):
    assert "MOOT_URL" in moot("host", "gpu", code=1).error["error"]
    assert "role viewer" in Machine(moot, "v", "viewer")("host", "v", code=1).error["error"]
    gpu = Machine(moot, "gpu").start_host()
    assert gpu("host", "again", code=1).error["code"] == "home-in-use"
    operator.call("token.revoke", {"name": "gpu"})
    assert gpu.host.wait(60) == 1


def test_an_open_connection_holds_a_lease(moot, operator):
    token = moot("session", "new", "w", "--lease", "1s").json["token"]
    with connect_blocking(moot.home, token=token):
        eventually(lambda: not operator.session("w").unreachable)
        asked = operator.request("w", "Are you there?")
        assert not operator.wait_requests([asked.request_id], timeout=2).outcomes
    waited = moot("msg", "request", "--wait", asked.request_id, code=4)
    assert waited.json["notice"]["reason"] == "unreachable"


def test_a_restored_backup_starts_no_run_on_a_host_again(moot, operator):
    gpu = Machine(moot, "gpu").start_host()
    asked = operator.delegate("Work", command=["sh", "-c", GATED], name="w", host="gpu")
    started(gpu)
    moot("backup", "copy.db")
    (gpu.folder / "go").touch()
    eventually(lambda: not gpu.runs())
    moot("daemon", "stop")
    moot("restore", "copy.db")
    moot("daemon", "start")
    assert "a backup was restored" in outcome(operator, asked.request_id).notice.detail
    assert len((gpu.folder / "started").read_text().splitlines()) == 1
