"""The time limit of a check or a set-up."""

import itertools
import os
import time
from threading import Event
from types import SimpleNamespace

from moot.cli.spawning.variable_rules import RUN_VARIABLE
from moot.cli.worktrees import processes


def test_time_for_which_moot_was_frozen_does_not_count(tmp_path, monkeypatch):
    readings = itertools.count()

    def monotonic():
        """Jump by a day at the second reading, and only then let the command pass."""
        reading = next(readings)
        if reading == 2:
            (tmp_path / "thawed").touch()
        return time.monotonic() + 86400 * (reading > 0)

    monkeypatch.setattr(processes, "time", SimpleNamespace(monotonic=monotonic))
    command, env = (
        "until [ -e thawed ]; do sleep 0.01; done",
        os.environ | {RUN_VARIABLE: str(tmp_path)},
    )
    problem, _ = processes.run_command(
        command, tmp_path, env, 60, Event(), may_leave_services=False
    )
    assert problem == ""
