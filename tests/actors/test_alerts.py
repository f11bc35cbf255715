"""When alerts are sent, on the virtual clock. `tests/cli/test_alerts.py` has the real senders."""

import json
import os

import pytest
import trio

from moot.actors import Exit
from moot.actors.attention import alerts
from moot.actors.attention.alerts import TEST_ALERT
from tests.support.helpers import configure, external
from tests.support.shell import is_alive
from tests.support.virtual import open_virtual
from tests.support.waiting import eventually

ALERTS = '[alerts]\ncommand = ["page-me"]'


class Pager:
    """Stands in for the process of a command. It exits with `code`, or with None it hangs."""

    def __init__(self):
        self.code, self.tries, self.taken = 0, 0, []

    async def run(self, command, stdin):
        self.tries += 1
        if self.code is None:
            await trio.sleep_forever()
        if self.code == 0:
            self.taken.append(json.loads(stdin))
        return self.code

    @property
    def sessions(self):
        return [[need["session"] for need in alert["needs_you"]] for alert in self.taken]


@pytest.fixture
def pager(monkeypatch):
    pager = Pager()
    monkeypatch.setattr(alerts, "_run", pager.run)
    return pager


async def block(runtime, name):
    await (await external(runtime, name)).set_state("needs-input")


async def test_an_entry_is_sent_once_after_the_delay_if_it_still_stands(runtime, pager):
    await configure(runtime, ALERTS)
    for name in ("stays", "passes"):
        await block(runtime, name)
    await trio.sleep(20)
    await runtime.set_state("working", "passes")
    await block(runtime, "later")
    await trio.sleep(9)
    assert pager.sessions == []
    await trio.sleep(4)
    assert pager.sessions == [["stays"]]
    await runtime.kill("passes")
    await trio.sleep(86400)
    await block(runtime, "last")
    await trio.sleep(3600)
    assert pager.sessions == [["stays"], ["later"], ["last"]]


@pytest.mark.parametrize("delay", ["30s", "0"])
async def test_fifty_crashes_are_one_alert(runtime, agents, pager, delay):
    async def crash(handle, launch):
        return Exit(3)

    await configure(runtime, f'{ALERTS}\ndelay = "{delay}"')
    for number in range(50):
        await agents.add(f"worker-{number}", crash, prompt="Go")
        await trio.sleep(0.3)
    await trio.sleep(3600)
    [alert] = pager.taken
    assert (alert["title"], len(alert["needs_you"])) == ("moot needs you: 50 crashed", 50)
    assert alert["body"].endswith("moot session resume worker-2\n\nAnd 47 more: moot status")


@pytest.mark.parametrize("code", [1, None], ids=["down", "hanging"])
async def test_no_alert_is_lost_or_repeated_by_failures_and_restarts(
    tmp_path, autojump_clock, pager, code
):
    pager.code = code
    async with open_virtual(tmp_path) as runtime:
        await configure(runtime, ALERTS)
        await block(runtime, "ann")
        await trio.sleep(3600)
        await block(runtime, "bob")
    assert 10 < pager.tries < 20
    pager.code = 0
    for _ in range(2):
        async with open_virtual(tmp_path):
            await trio.sleep(3600)
    assert pager.sessions == [["ann"], ["bob"]]


async def test_a_command_that_is_cancelled_leaves_no_process(tmp_path):
    os.mkfifo(fifo := tmp_path / "pid")
    target = alerts.Target("", "", command=("sh", "-c", f"sleep 600 & echo $! > {fifo}; wait"))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(target.send, TEST_ALERT)
        pid = int(await trio.Path(fifo).read_text())
        nursery.cancel_scope.cancel()
    await trio.to_thread.run_sync(eventually, lambda: not is_alive(pid))
