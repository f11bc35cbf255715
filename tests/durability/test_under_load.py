"""Faults that meet many writers at once, and a disk that really refuses the daemon."""

import resource
from contextlib import suppress
from itertools import count

import apsw
import pytest
import trio

from moot.actors import MootError
from tests.support.disk import Disk
from tests.support.virtual import open_virtual

WRITERS = 20


@pytest.mark.parametrize("fault", ["power-cut", "torn"])
@pytest.mark.parametrize("spared", [40, 85, 130, 175])
async def test_what_any_writer_or_reader_saw_of_a_shared_commit_survives(fault, spared, tmp_path):
    """On the real clock, with commits on their thread, so that readers run during a sync."""
    seen = set()

    async def write(runtime, writer):
        with suppress(MootError):
            for number in count():
                body = f"{writer} {number}"
                seen.add(((await runtime.pub("plans", body)).seq, body))

    async def read(runtime):
        with suppress(MootError):
            while not disk.struck:
                seen.update((m.seq, m.body) for m in (await runtime.read("plans")).messages)

    with Disk(seed=spared) as disk:
        with suppress(apsw.Error):
            async with open_virtual(tmp_path, vfs=disk.name, threads=True) as runtime:
                disk.fail(fault, after=spared)
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(read, runtime)
                    for writer in range(WRITERS):
                        nursery.start_soon(write, runtime, writer)
        disk.mend()
        async with open_virtual(tmp_path, vfs=disk.name) as runtime:
            stored = (await runtime.read("plans")).messages
    assert seen
    assert seen <= {(message.seq, message.body) for message in stored}
    assert [message.seq for message in stored] == list(range(1, len(stored) + 1))


def test_a_write_that_the_kernel_refuses_names_the_key_that_makes_its_retry_safe(moot):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    moot.spawn("daemon", "start", preexec_fn=limit_file_size).finish()
    body = "x" * (1 << 20)
    error = moot("msg", "pub", "-t", "plans", input=body, code=5).error
    assert error["code"] == "outcome-unknown"
    key = error["error"].rstrip(".").split()[-1]
    assert moot("msg", "pub", "-t", "plans", "a small one still fits").json["seq"] == 1

    moot("daemon", "restart")
    for _ in range(2):
        assert moot("msg", "pub", "-t", "plans", "--key", key, input=body).json["seq"] == 2
