"""The daemon's surroundings change under it: its files go, or it is frozen."""

import os
import resource
import shutil
import signal
import socket
from contextlib import ExitStack

import psutil
import pytest
import trio

from moot.gateway import connect
from tests.support.helpers import refused
from tests.support.shell import is_alive
from tests.support.waiting import eventually, until

pytestmark = pytest.mark.slow_after_first


def in_the_foreground(moot):
    daemon = moot.spawn("daemon", "run")
    eventually(lambda: moot("daemon", "status", code=None).code == 0)
    return daemon


def replace_with_a_copy(home):
    old = home.rename(home.with_name("old"))
    shutil.copytree(old, home, ignore=shutil.ignore_patterns("*.sock"))


@pytest.mark.parametrize(
    ("upset", "lost"),
    [
        (shutil.rmtree, "state folder"),
        (replace_with_a_copy, "state folder"),
        (lambda home: (home / "moot.db").unlink(), "database"),
        (lambda home: (home / "lock").unlink(), "lock file"),
    ],
    ids=["deleted", "replaced", "database", "lock"],
)
@pytest.mark.slow_after_first
def test_an_idle_daemon_that_loses_its_files_ends_its_waiters_and_says_why(moot, upset, lost):
    daemon = in_the_foreground(moot)
    waiting = moot.session("a").spawn("msg", "inbox", "--wait")
    eventually(lambda: moot.client().session("a").listening)
    upset(moot.home)
    for error in (waiting.finish(code=5).error, daemon.finish(code=5).error):
        assert error["code"] == "home-gone"
        assert lost in error["error"] or upset is shutil.rmtree  # which takes the files one by one


async def test_a_trio_client_is_told_that_the_home_is_gone(moot):
    moot.session("a")
    async with connect(moot.home, acting_as="a") as a, trio.open_nursery() as nursery:

        async def delete_once_it_waits():
            async def is_listening():
                return (await a.session("a")).listening

            await until(is_listening)
            shutil.rmtree(moot.home)

        nursery.start_soon(delete_once_it_waits)
        with refused("home-gone"):
            await a.arm()


def test_a_daemon_leaves_its_successors_socket_and_data_alone(moot):
    old = moot("daemon", "start").json["pid"]
    os.kill(old, signal.SIGSTOP)
    shutil.rmtree(moot.home)
    moot("msg", "pub", "-t", "t", "kept")
    os.kill(old, signal.SIGTERM)
    os.kill(old, signal.SIGCONT)
    eventually(lambda: not is_alive(old))
    assert (moot.home / "moot.sock").exists()
    moot.kill_daemon()
    assert moot("msg", "sub", "-t", "t").bodies == ["kept"]


def test_a_deleted_socket_is_made_again(moot):
    pid = moot("daemon", "start").json["pid"]
    (moot.home / "moot.sock").unlink()
    assert moot("daemon", "start").json["pid"] == pid
    (moot.home / "moot.sock").unlink()
    assert moot("daemon", "stop").json == {"stopped": True}


def test_every_command_tells_the_truth_about_a_frozen_daemon(moot):
    a = moot.session("a")
    pid = moot("daemon", "status").json["pid"]
    connected = moot.client("a")
    os.kill(pid, signal.SIGSTOP)
    waits = [a.spawn("msg", "inbox", "--wait", "--timeout", "1") for _ in range(6)]
    verbs = [moot.spawn("daemon", verb) for verb in ("status", "start", "stop")]
    doctor = moot.spawn("doctor")
    with refused("unreachable", "frozen"):
        connected.arm(timeout=1)
    for command in waits + verbs:
        assert f"kill -CONT {pid}" in command.finish(code=5).error["error"]
    assert "frozen" in doctor.finish(code=1).json["findings"][0]["detail"]
    os.kill(pid, signal.SIGCONT)
    assert moot("daemon", "status").json["pid"] == pid
    assert not (moot.home / "stopped").exists()


async def test_a_trio_clients_wait_ends_by_its_own_clock(moot):
    moot.session("a")
    async with connect(moot.home, acting_as="a") as a:
        os.kill((await a.status()).pid, signal.SIGSTOP)
        with refused("unreachable", "frozen"):
            await a.arm(timeout=0)


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux can change another process's limits")
def test_a_daemon_with_no_descriptor_left_serves_again_when_it_has_one(moot):
    status = moot("daemon", "start").json
    daemon, log = psutil.Process(status["pid"]), moot.home / "daemon.log"
    daemon.rlimit(resource.RLIMIT_NOFILE, (daemon.num_fds() + 2,) * 2)
    with ExitStack() as stack:
        for _ in range(10):
            stack.enter_context(socket.socket(socket.AF_UNIX)).connect(status["socket"])
        eventually(lambda: "open files" in log.read_text())
    assert moot("msg", "pub", "-t", "t", "x").json["seq"] == 1
    assert "Traceback" not in log.read_text()


def test_a_command_in_a_deleted_folder_says_so(moot, monkeypatch):
    moot("daemon", "start")
    (folder := moot.folder / "doomed").mkdir()
    monkeypatch.chdir(folder)
    folder.rmdir()
    moot.folder = None  # so that the command inherits the deleted folder
    assert "has been deleted" in moot("backup", "saved.db", code=1).error["error"]
    assert "has been deleted" in moot("doctor", code=1).out
