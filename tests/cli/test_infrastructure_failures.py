"""An infrastructure failure (moot's or the machine's) is never blamed on a run."""

import errno
import os
import resource
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import psutil
import pytest

from moot.actors.base.home import Home
from moot.cli.spawning.folder import RunFolder
from moot.cli.spawning.spec import RunSpec
from moot.cli.spawning.start_failures import failure_to_start
from tests.support.shell import is_alive
from tests.support.waiting import eventually

from .runs import lines_of, reaches

pytestmark = pytest.mark.slow_after_first

JOB = "echo $$ >> runs; read _ < gate; echo output"


def start_a_job(moot, mode="headless"):
    """Returns a function that lets the job finish."""
    os.mkfifo(moot.folder / "gate")
    script = moot.script("s", JOB)
    if mode == "headless":
        moot("session", "new", "w", "--prompt", "task", "--", script)
    else:
        moot("run", "--detach", "--name", "w", "--", script)
    eventually(lambda: lines_of(moot, "runs") and list(moot.home.glob("runs/*/group")))
    return lambda: (moot.folder / "gate").write_text("go\n")


def outlasts_four_tries(moot, cause):
    """A failure that is the agent's ends its session at the fourth try."""
    client = moot.client()
    eventually(lambda: (s := client.session("w")).runs >= 4 and s.state != "working")
    session = reaches(moot, "w", "awaiting")
    assert cause in session.cause


def daemon_in_a_venv(moot):
    """Starts the daemon from an installation that a test may break. Returns that and its link."""
    folder = moot.folder / "venv"
    venv.create(folder, symlinks=True)
    link = Path(sysconfig.get_path("purelib", vars={"base": folder})) / "moot.pth"
    link.write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    start = [folder / "bin/python", "-P", "-m", "moot.cli", "daemon", "start"]
    subprocess.run(start, env=moot.env, check=True, capture_output=True)
    return folder, link


@pytest.mark.parametrize("folder", ["runs", "logs", "run-spares"])
@pytest.mark.parametrize("daemon", ["stays", "restarts", "is down"])
@pytest.mark.slow
def test_a_job_runs_once_though_a_folder_is_deleted(moot, folder, daemon):
    finish = start_a_job(moot)
    if daemon == "is down":
        moot.kill_daemon()
        finish()
        eventually(lambda: not moot.processes())
    shutil.rmtree(moot.home / folder, ignore_errors=True)
    if daemon != "stays":
        moot("daemon", "restart")
    if daemon != "is down":
        finish()
    reaches(moot, "w", "awaiting", runs=1, unread=0)
    assert len(lines_of(moot, "runs")) == 1


@pytest.mark.parametrize("mode", ["headless", "detached"])
@pytest.mark.slow_after_first
def test_a_run_whose_folder_was_deleted_can_be_stopped(moot, mode):
    start_a_job(moot, mode)
    shutil.rmtree(moot.home / "runs")
    moot("daemon", "restart")
    moot("session", "stop", "w")
    reaches(moot, "w", "awaiting", runs=1)
    [pid] = lines_of(moot, "runs")
    assert not is_alive(int(pid))
    eventually(lambda: not RunFolder.all(Home(moot.home)))


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux can change another process's limits")
def test_a_job_that_ends_while_the_daemon_has_no_descriptor_is_settled_later(moot):
    finish = start_a_job(moot)
    client = moot.client()
    daemon = psutil.Process(client.status().pid)
    limits = daemon.rlimit(resource.RLIMIT_NOFILE)
    daemon.rlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    finish()
    eventually(lambda: "open files" in (moot.home / "daemon.log").read_text())
    daemon.rlimit(resource.RLIMIT_NOFILE, limits)
    reaches(moot, "w", "awaiting", runs=1, unread=0)


@pytest.mark.slow
def test_a_session_outlasts_a_reinstall(moot):
    _, link = daemon_in_a_venv(moot)
    away = link.rename(link.with_suffix(".away"))
    moot("session", "new", "w", "--prompt", "task", "--", moot.script("s", "echo ran >> runs"))
    outlasts_four_tries(moot, "No module named 'moot'")
    assert "No module named" in moot("doctor", code=1).json["findings"][0]["detail"]
    away.rename(link)
    reaches(moot, "w", "awaiting", unread=0)
    assert lines_of(moot, "runs") == ["ran"]


@pytest.mark.slow
def test_a_session_outlasts_a_disk_that_takes_no_run_folder(moot):
    moot("daemon", "start")
    (moot.home / "runs").touch()
    moot("session", "new", "w", "--prompt", "task", "--", moot.script("s", "echo ran >> runs"))
    outlasts_four_tries(moot, str(moot.home / "runs"))
    (moot.home / "runs").unlink()
    reaches(moot, "w", "awaiting", unread=0)
    assert lines_of(moot, "runs") == ["ran"]


def test_a_detached_run_says_why_its_runner_cannot_start(moot):
    _, link = daemon_in_a_venv(moot)
    link.unlink()
    refusal = moot("run", "--detach", "--name", "w", "--", "cat", code=1).error
    assert "No module named 'moot'" in refusal["error"]


def test_the_doctor_names_a_replaced_installation_and_a_restart_mends_it(moot):
    folder, _ = daemon_in_a_venv(moot)
    assert moot("doctor").json["ok"]
    shutil.rmtree(folder)
    moot("session", "new", "w", "--prompt", "task", "--", "cat")
    assert str(folder) in eventually(lambda: moot.client().session("w").cause)
    finding = moot("doctor", code=1).json["findings"][0]
    assert (str(folder) in finding["detail"], "daemon restart" in finding["remedy"]) == (True, True)
    moot("daemon", "restart")
    reaches(moot, "w", "awaiting", unread=0)


def test_a_daemon_needs_neither_its_first_folder_nor_a_utf8_locale(moot):
    plain = moot.with_env(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    plain.folder = moot.folder / "first"
    plain.folder.mkdir()
    plain.spawn("daemon", "run")
    eventually(lambda: moot("daemon", "status", code=None).code == 0)
    plain.folder.rmdir()
    plain.folder = moot.folder / "café"
    plain.folder.mkdir()
    plain("session", "new", "zoë", "--prompt", "naïve", "--", "sh", "-c", "cat; pwd; echo 日本")
    reaches(moot, "zoë", "awaiting", runs=1, unread=0)
    log = plain("session", "logs", "zoë").out
    assert [word for word in ("naïve", "café", "日本") if word not in log] == []


def test_only_a_few_runners_start_at_a_time(moot):
    folder, link = daemon_in_a_venv(moot)
    # Each new interpreter notes how many are starting, and stays long enough to be seen.
    (starting := moot.folder / "starting").mkdir()
    link.with_name("sitecustomize.py").write_text(
        "import os, time\n"
        f"os.mkdir(mine := f'{starting}/{{os.getpid()}}'); time.sleep(0.1)\n"
        f"print(len(os.listdir('{starting}')), file=open('{folder}/counts', 'a')); os.rmdir(mine)"
    )
    client, allowed = moot.client(), max(2, os.cpu_count() // 2)
    names = [f"w{n}" for n in range(allowed * 3)]
    for name in names:
        client.new_session(name, command=["cat"], prompt="task")
    for name in names:
        reaches(moot, name, "awaiting", unread=0)
    counts = list(map(int, lines_of(moot, "venv/counts")))
    assert (len(counts), max(counts) <= allowed) == (len(names), True)


@pytest.mark.parametrize(
    ("number", "path", "is_transient"),
    [
        (errno.ENOENT, "agent", False),
        (errno.EACCES, "agent", False),
        (errno.ENOENT, "/work", False),
        (errno.ENOENT, "/home/runs/1/prompt", True),
        (errno.ENOSPC, "/home/runs/1/begun", True),
        (errno.ETXTBSY, "agent", True),
        (errno.ENOMEM, "agent", True),
        (errno.EAGAIN, None, True),
        (errno.EMFILE, None, True),
    ],
)
def test_only_a_refusal_of_its_own_command_or_folder_is_the_agents(number, path, is_transient):
    error = OSError(number, os.strerror(number), path)
    spec = RunSpec("/home", "id", ["agent"], "/work", {}, {}, stop_grace=1)
    assert failure_to_start(spec, error)["passing"] is is_transient
