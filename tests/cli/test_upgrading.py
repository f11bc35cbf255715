"""Between installing another moot and restarting the daemon, no session ends."""

import shutil
from pathlib import Path

import pytest

import moot as package
from moot import actors, cli, gateway, storage
from moot.actors.base.version import VERSION
from tests.support.waiting import eventually

from .runs import lines_of, reaches


@pytest.fixture
def installed(moot):
    """The folder of a copy of moot, from which this test's commands and daemon run."""
    folder = moot.folder / "site" / package.__name__
    for part in (actors, cli, gateway, storage):
        shutil.copytree(part.__path__[0], folder / Path(part.__path__[0]).name)
    moot.env["PYTHONPATH"] = str(folder.parent)
    return folder


def test_a_session_that_is_woken_during_an_upgrade_runs_after_the_restart(moot, installed):
    def must_wait_in_line(name, cause):
        script = moot.script(name, f"moot session list | grep -q half && echo {name} >> runs")
        operator.new_session(name, command=[script], prompt="task", cwd=moot.folder)
        eventually(lambda: cause in operator.session(name).cause)
        reaches(moot, name, "awaiting", unread=1)

    operator = moot.client()
    # This edit keeps each file's size, so it is the new runner that notices.
    version, other = installed / "actors/base/version.py", f"9{VERSION[1:]}"
    version.write_text(version.read_text().replace(VERSION, other))
    must_wait_in_line("new", f"moot {other} has been installed")
    # The runners' own files are whole here, but not those of the commands that a run needs.
    version.write_text(version.read_text().replace(other, VERSION))
    source = (half := installed / "cli/dispatch.py").read_text()
    half.write_text("")
    must_wait_in_line("half", "dispatch.py has been replaced")
    half.write_text(f"{source}# the new release\n")
    moot("daemon", "restart")
    for name in ("new", "half"):
        reaches(moot, name, "awaiting", unread=0)
    assert sorted(lines_of(moot, "runs")) == ["half", "new"]


def test_a_run_that_returns_while_the_daemon_is_stopped_waits_for_it(moot):
    work = "touch begun; while [ ! -e go ]; do sleep 0.05; done; moot session return done"
    operator = moot.client()
    asked = operator.delegate("Work", command=["sh", "-c", work], name="w", cwd=moot.folder)
    eventually((moot.folder / "begun").exists)
    moot("daemon", "stop")
    (moot.home / "start.lock").unlink()
    (moot.folder / "go").touch()
    eventually((moot.home / "start.lock").exists)  # it has found the daemon stopped
    moot("daemon", "start")
    assert operator.wait_requests([asked.request_id]).outcomes[0].answer == "done"
