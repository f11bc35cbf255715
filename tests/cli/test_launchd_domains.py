"""The launchd agent on a Mac where nobody is logged in at the desktop, as over SSH."""

import subprocess
from pathlib import Path

from tests.support.service_manager import read_plist
from tests.support.shell import is_alive
from tests.support.waiting import TIMEOUT

from .test_service import Manager, pid_of_daemon


def test_the_service_runs_without_a_desktop_login_and_moves_there_at_a_restart(moot):
    launchd = Manager(moot, "launchctl")
    (launchd.state / "no-desktop").touch()
    installed = moot("daemon", "install").json
    name = installed["service"]
    first = launchd.pid_of(f"{name}-in-background")
    assert pid_of_daemon(moot) == first

    # A desktop login runs a second copy, and launchd repeats it until it exits with 0.
    (launchd.state / "no-desktop").unlink()
    command, variables, *_ = read_plist(Path(installed["path"]))
    subprocess.run(command, env=variables, check=True, timeout=TIMEOUT)
    assert pid_of_daemon(moot) == first

    assert moot("daemon", "restart").json["pid"] == launchd.pid_of(name)
    assert not is_alive(first)
    assert [path.stem for path in launchd.state.glob("*.loaded")] == [name]
