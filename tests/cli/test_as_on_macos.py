"""Ways in which macOS differs, as its manuals describe them, simulated on any system."""

import errno
import fcntl
import os
import subprocess
import time

import psutil
import pytest

from moot.actors.base.home import write_atomically
from moot.actors.base.processes import is_alive, process_start_stamp
from moot.cli.hooks.shell_identity import endpoint_in_a_shell
from moot.cli.runners.terminal.devices import Device
from moot.cli.spawning.process_groups import group_record, is_the_runs_group
from moot.storage.errors import MootError


@pytest.fixture
def correct_the_clock(monkeypatch):
    """psutil's start times move with the boot time, which it does not subtract on macOS."""
    monkeypatch.setattr(psutil, "LINUX", False)

    def correct(seconds):
        boot = psutil.boot_time() + seconds
        monkeypatch.setattr(psutil._psplatform, "boot_time", lambda: boot)

    return correct


@pytest.fixture
def leader():
    """It leads a group of its own, and leaves a child there once its input is closed."""
    command = ["sh", "-c", "sleep 999 & echo started; read line"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    env = {"PATH": os.environ["PATH"], "MOOT_SESSION_ID": "ours"}
    with subprocess.Popen(command, env=env, start_new_session=True, **pipes) as process:
        process.stdout.readline()
        yield process
        os.killpg(process.pid, 9)


@pytest.mark.parametrize("seconds", [-3600, 3, 3600])
def test_a_correction_of_the_clock_leaves_a_process_alive(correct_the_clock, seconds):
    born = process_start_stamp(os.getpid())
    correct_the_clock(seconds)
    assert is_alive(os.getpid(), born)
    assert not is_alive(os.getpid(), born - 60)


def test_a_runs_group_is_recognised_after_a_correction_of_the_clock(correct_the_clock, leader):
    record = group_record(leader.pid)
    correct_the_clock(3600)
    assert is_the_runs_group(record, "ours")
    leader.stdin.close()
    leader.wait()
    assert is_the_runs_group(record, "ours")


def test_a_stranger_is_not_taken_for_a_run_after_the_clock_went_back(leader):
    earlier = {
        "group": leader.pid,
        "born": process_start_stamp(leader.pid) - 60,
        "since": time.time() + 3600,
    }
    assert not is_the_runs_group(earlier, "another")


def test_writing_to_a_closed_terminal_is_no_error(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOTTY, "Inappropriate ioctl for device")

    monkeypatch.setattr(os, "set_blocking", refuse)
    terminal = Device(0, 1)
    terminal.write(b"Saving...")
    terminal.flush()
    assert terminal.backlog == 0


def test_an_agent_cannot_read_the_home_by_spelling_it_in_capitals(tmp_path, monkeypatch):
    home, shouted = tmp_path / "home", tmp_path / "HOME"
    home.mkdir()
    stat = os.stat
    monkeypatch.setattr(
        os, "stat", lambda path, **how: stat(home if str(path) == str(shouted) else path, **how)
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MOOT_HOME", str(home))
    monkeypatch.setenv("MOOT_TOKEN", "an-agents")

    assert endpoint_in_a_shell("", "", "notes").token == "an-agents"
    with pytest.raises(MootError, match="never from MOOT_HOME"):
        endpoint_in_a_shell("", "", "HOME/operator.token")


def test_a_record_and_its_folder_are_flushed_through_the_drives_cache(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda fd, verb: calls.append((os.fstat(fd).st_ino, verb)))

    write_atomically(str(tmp_path / "exit"), "{}")

    assert calls == [((tmp_path / "exit").stat().st_ino, 51), (tmp_path.stat().st_ino, 51)]
