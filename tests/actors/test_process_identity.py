"""Recognising and watching a process, on any build of Python and across changes of the clock."""

import os
import runpy
import subprocess
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from moot.actors.base import processes
from moot.actors.base.processes import is_alive, process_start_stamp
from moot.actors.supervisor.process_watcher import wait_for_exit

on_linux = pytest.mark.skipif(not psutil.LINUX, reason="it reads /proc")


def stored_by_released_formats(pid):
    """On Linux, formats 1 and 2 have the seconds from the boot to the process's start."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    return int(ticks) / os.sysconf("SC_CLK_TCK")


async def test_the_kernel_reports_an_exit_to_a_python_without_pidfd_open(monkeypatch, mock_clock):
    """The clock stands still, so polling would never see the exit."""
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as agent:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(wait_for_exit, agent.pid, process_start_stamp(agent.pid))
            await wait_all_tasks_blocked()
            assert nursery.child_tasks
            agent.stdin.close()


@on_linux
def test_a_stored_process_is_recognised_with_only_the_public_methods_of_psutil(monkeypatch):
    def public(pid=None, real=psutil.Process):
        process = real(pid)
        return SimpleNamespace(create_time=process.create_time, status=process.status)

    monkeypatch.setattr(psutil, "Process", public)
    assert process_start_stamp(os.getpid()) == stored_by_released_formats(os.getpid())
    assert is_alive(os.getpid(), stored_by_released_formats(os.getpid()))


@on_linux
@pytest.mark.parametrize("readings_before_the_step", range(4))
def test_the_clock_may_be_set_in_the_middle_of_a_look(monkeypatch, readings_before_the_step):
    boot = psutil.boot_time()
    readings = iter([boot] * readings_before_the_step)
    monkeypatch.setattr(psutil._pslinux, "boot_time", lambda: next(readings, boot + 3600))
    assert process_start_stamp(os.getpid()) == stored_by_released_formats(os.getpid())


@on_linux
def test_on_macos_the_stored_start_time_holds_after_the_clock_is_set(monkeypatch):
    """There, formats 1 and 2 have the time of day at which the process started."""
    monkeypatch.setattr(psutil, "LINUX", False)
    stored, boot = psutil.Process(os.getppid()).create_time(), psutil.boot_time()
    freshly_imported = runpy.run_path(processes.__file__)
    monkeypatch.setattr(psutil._pslinux, "boot_time", lambda: boot + 3600)
    assert freshly_imported["is_alive"](os.getppid(), stored)
