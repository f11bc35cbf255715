"""A queue that the second release left in a back-off, or paused after its last one."""

import json
from contextlib import closing

import apsw
import cattrs
import pytest
import trio

from moot.storage.records import Session
from moot.storage.schema import APPLICATION_ID, MIGRATIONS
from tests.actors.workers import Workers
from tests.support.virtual import EPOCH, open_virtual

from .test_first_format import STAMP, insert

CAUSE = "The model provider of q-1 failed: rate-limit."


@pytest.mark.parametrize("is_paused", [False, True])
async def test_a_back_off_goes_on_as_a_suspension(tmp_path, autojump_clock, is_paused):
    template = Session("", "q", "", "headless", STAMP, EPOCH, agent="claude", works_for=("q",))
    with closing(apsw.Connection(str(tmp_path / "moot.db"))) as connection:
        connection.execute("".join(MIGRATIONS[:2]))
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 2")
        settings = {"workers": 1, "attempts": 3, "hosts": "[]", "is_paused": is_paused}
        settings |= {"template": json.dumps(cattrs.unstructure(template)), "created_at": STAMP}
        failing = {"provider_error": CAUSE, "provider_failures": 14 if is_paused else 9}
        failing["retry_at"] = 0 if is_paused else EPOCH + 600
        insert(connection, "queues", name="q", owner_id="operator", waiting=1, **settings | failing)
        if not is_paused:
            insert(connection, "timers", kind="queue-back-off", key="q", due=EPOCH + 600)

    async with open_virtual(tmp_path, agents := Workers()) as runtime:
        queue = (await runtime.queue("q")).queue
        assert (queue.paused, [CAUSE in each.cause for each in queue.suspensions]) == (
            is_paused,
            [True],
        )
        await runtime.add_tasks("q", "a")
        await trio.sleep(599)
        assert agents.tried == []
        await trio.sleep(2)
        assert agents.tried == ["a"] * (not is_paused)
