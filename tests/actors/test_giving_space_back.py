"""Retention goes on past an open request, and what it takes leaves the disk."""

import gzip
import random

import pytest
import trio

from moot.storage.sqlite.backups import copy_database
from tests.compatibility.stored import sample_of
from tests.support.helpers import bodies, configure, external, read_page
from tests.support.virtual import open_virtual


async def test_an_open_request_keeps_only_its_own_question(runtime):
    lead, worker = await external(runtime, "lead"), await external(runtime, "w")
    asked = await lead.request("w", "question")
    newest = [str(number) for number in range(300)][-10:]
    for number in range(300):
        await lead.send("w", str(number))
    await configure(runtime, "[messages]\nmax_per_stream = 10")
    batch = await worker.read("inbox:")
    assert ([m.body for m in batch.messages], batch.missed) == (["question", *newest], 290)
    page = await read_page(worker)
    assert ([m.body for m in page.requests], len(page.messages)) == (["question"], 10)
    assert (await worker.read("inbox:")).missed == 0

    await worker.respond(asked.request_id, "answer")
    await trio.sleep(61)
    assert await bodies(worker, all=True) == newest


@pytest.mark.parametrize("first_format", [False, True])
async def test_the_file_and_its_backup_shrink_after_pruning(tmp_path, autojump_clock, first_format):
    database, backup = tmp_path / "moot.db", tmp_path / "backup"
    if first_format:
        database.write_bytes(gzip.decompress(sample_of(1)[0].read_bytes()))

    def megabytes():
        return sum(path.stat().st_size for path in tmp_path.glob("moot.db*")) / 1e6

    chance = random.Random(0)
    async with open_virtual(tmp_path) as runtime:
        for _ in range(20):
            await runtime.pub("t", chance.randbytes(500_000).hex(" ", 100))
        await runtime.pub("t", "last")
        await trio.sleep(5)
        assert megabytes() > 20
        await configure(runtime, "[messages]\nmax_per_stream = 1")
        await trio.sleep(130)
        copy_database(str(database), str(backup))
        assert megabytes() < 2
        assert backup.stat().st_size < 2e6
        assert await bodies(runtime, "t") == ["last"]
