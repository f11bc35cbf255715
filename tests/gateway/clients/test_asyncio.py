"""What is particular to the asyncio client."""

import asyncio
import subprocess
import sys

import pytest

from moot.gateway import connect_asyncio
from tests.support.helpers import refused
from tests.support.waiting import TIMEOUT

IDLE_FLEET = """
import asyncio, psutil
from moot.gateway import connect_asyncio

async def main():
    async with connect_asyncio() as moot, asyncio.TaskGroup() as tasks:
        sessions = await asyncio.gather(*(moot.new_session(f"idle-{n}") for n in range(200)))
        pagers = [tasks.create_task((await moot.acting_as(s.id)).arm()) for s in sessions]
        for session in sessions:
            while not (await moot.session(session.id)).listening:
                await asyncio.sleep(0.01)
        await moot.send("idle-77", "Wake up.")
        print((await pagers[77]).messages[0].body, sum(not pager.done() for pager in pagers))
        print(psutil.Process().num_threads())
        for pager in pagers:
            pager.cancel()
    print(len(asyncio.all_tasks()))

asyncio.run(main())
"""


def test_200_idle_agents_use_no_thread_and_leave_no_task(daemon):
    command = [sys.executable, "-W", "error", "-c", IDLE_FLEET]
    done = subprocess.run(command, env=daemon.env, capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.stdout, done.stderr) == ("Wake up. 199\n1\n1\n", "")


def test_the_answer_of_the_last_ask_is_marked_before_the_block_ends(daemon):
    async def main():
        async with connect_asyncio(daemon.home, acting_as="last-asker") as asker:
            answering = asyncio.create_task(answer_elsewhere())
            outcome = await asker.ask("last-target", "Well?")
        await answering
        return outcome.answer

    async def answer_elsewhere():
        async with connect_asyncio(daemon.home, acting_as="last-target") as me:
            await me.respond((await me.arm()).requests[0].request_id, "Yes")

    for name in ("last-asker", "last-target"):
        daemon.client().new_session(name)
    assert asyncio.run(main()) == "Yes"
    assert daemon.client("last-asker").read("inbox:").messages == ()


@pytest.mark.parametrize(
    ("hidden", "code", "advice"),
    [
        ("websockets.asyncio.client", "missing-extra", r"moot\[asyncio\]"),
        ("", "unreachable", "start"),
    ],
)
def test_what_is_missing_is_named(tmp_path, monkeypatch, hidden, code, advice):
    async def main():
        async with connect_asyncio(tmp_path):
            pass

    if hidden:
        monkeypatch.delitem(sys.modules, "moot.gateway.client.asyncio_client", raising=False)
        monkeypatch.setitem(sys.modules, hidden, None)
    with refused(code, advice):
        asyncio.run(main())
