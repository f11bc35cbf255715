"""The loop goes on while a read or a commit is under way, as it does on a remote database."""

import os

import pytest
import trio

from moot.actors.api.caller import Caller
from moot.actors.base.no_mail_file import NoMailFile
from moot.actors.handles.dispatch import InProcess
from moot.actors.runtime.opening import services_of
from moot.actors.writer.storage_actor import StorageActor
from moot.storage.records import Sender
from tests.support.helpers import Background, configure, external, outcome_of, refused, settle


@pytest.fixture
def delay_reads(monkeypatch):
    """`delay_reads(runtime, name)` has each read of that session's actor take a second."""

    def delay(runtime, name):
        storage = services_of(runtime).storage
        read = storage.read

        async def late(query):
            result = await read(query)
            if (snapshot := getattr(result, "snapshot", None)) and snapshot.session.name == name:
                await trio.sleep(1)
            return result

        monkeypatch.setattr(storage, "read", late)

    return delay


async def test_room_that_is_made_during_a_read_is_not_missed(runtime, agents, delay_reads):
    async def answer(handle, _launch):
        await handle.respond((await handle.requests()).requests[0].id, "fine")

    async def ask(handle, _launch):
        await trio.sleep(5)
        asked = await handle.request("reviewer", "?")
        await settle()
        await handle.return_((await outcome_of(handle, asked.request_id)).answer)

    await configure(runtime, "[sessions]\nmax_running = 1")
    agents.scripts |= {"reviewer": answer, "worker": ask}
    lead = await external(runtime, "lead")
    await lead.new_session("reviewer")
    delay_reads(runtime, "reviewer")
    asked = await lead.delegate("task", command=["x"])
    outcome = await outcome_of(lead, asked.request_id, timeout=30)  # sooner than any sweep
    assert outcome
    assert outcome.answer == "fine"


async def test_an_answer_that_retention_takes_during_a_read_is_not_called_cancelled(
    runtime, delay_reads
):
    await configure(runtime, "[messages]\nmax_per_stream = 1\n")
    lead, worker = await external(runtime, "lead"), await external(runtime, "worker")
    id = (await lead.request("worker", "Well?")).request_id
    await settle()
    delay_reads(runtime, "lead")

    async def wait():
        with refused("unknown-request", "Retention"):
            await lead.wait_requests([id])

    async with trio.open_nursery() as nursery:
        nursery.start_soon(wait)
        await settle()
        await worker.respond(id, "Fine.")
        for name in ("lead", "worker"):
            await runtime.send(name, "Newer.")
        await runtime.reload()  # which prunes at once


async def test_mail_that_a_pager_takes_and_gives_up_during_a_report_sets_no_flag(
    runtime, delay_reads
):
    model, services = await external(runtime, "model"), services_of(runtime)
    id = (await runtime.session("model")).id
    await model.set_state("working")
    pager = Caller(services, Sender(id, "model"))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(InProcess(pager).call, "page.arm", {})
        await settle()
        delay_reads(runtime, "model")
        await runtime.send("model", "Stop!")
        await trio.sleep(0.5)
        Background(nursery, model.call, "session.report", {"state": "working", "page": True})
        await trio.sleep(1)
        pager.disconnect()
    assert not os.access(NoMailFile(services.home, id).path, os.X_OK)
    assert "Stop!" in (await model.page()).text


async def test_a_lease_that_is_let_go_while_its_timer_fires_still_lapses(runtime, monkeypatch):
    commit = StorageActor._commit

    async def slowly(actor):
        await trio.sleep(1)
        await commit(actor)

    worker = await external(runtime, "w", lease=30)
    await trio.sleep(1)
    monkeypatch.setattr(StorageActor, "_commit", slowly)
    await worker.wait(["silence"], timeout=29.5)
    await trio.sleep(40)
    assert (await runtime.session("w")).unreachable
