import pytest
import trio

from moot.actors.base.limits import META_BYTES, META_KEYS
from tests.support.helpers import external, outcome_of, refused

META = {"traceparent": "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01", "é": ""}


@pytest.fixture
async def reader(runtime):
    return await external(runtime, "reader")


async def test_every_kind_of_message_carries_it(runtime, reader):
    await runtime.create_room("hall")
    await runtime.pub("builds", "published", meta=META)
    await runtime.post("hall", "posted", meta=META)
    await runtime.send("reader", "sent", meta=META)
    await runtime.request("reader", "asked", meta=META)
    await runtime.schedule("reader", "scheduled", delay=5, meta=META)
    await runtime.send("reader", "plain")
    await trio.sleep(10)
    batches = [await reader.read(stream, all=True) for stream in ("builds", "room:hall", "inbox:")]
    found = {message.body: message.meta for batch in batches for message in batch.messages}
    with_meta = ("published", "posted", "sent", "asked", "scheduled")
    assert found == dict.fromkeys(with_meta, META) | {"plain": {}}


async def test_the_page_has_it_as_data_but_not_in_its_text(runtime, reader):
    await runtime.send("reader", "hello", meta=META)
    page = await reader.page()
    assert [message.meta for message in page.messages] == [META]
    assert "traceparent" not in page.text


async def test_an_outcome_has_that_of_the_answer(runtime, reader):
    id = (await runtime.request("reader", "?", meta=META)).request_id
    await reader.respond(id, "{}", meta={"content-type": "application/json"})
    assert (await outcome_of(runtime, id)).meta == {"content-type": "application/json"}


async def test_each_task_of_a_long_list_has_it(runtime, reader):
    await runtime.create_queue("night")
    added = await runtime.add_tasks("night", "task\n" * 201, lines=True, meta=META)
    for id in added.request_ids[1:-1]:
        await runtime.cancel_request(id)
    for id in (added.request_ids[0], added.request_ids[-1]):
        task = (await reader.take_task("night")).task
        assert (task.request_id, task.meta) == (id, META)
        await reader.respond(id, "done")


async def test_a_key_is_not_reused_with_another(runtime):
    await runtime.pub("builds", "green", key="k", meta=META)
    with refused("key-reused"):
        await runtime.pub("builds", "green", key="k", meta={"other": "trace"})


@pytest.mark.parametrize(
    ("meta", "code"),
    [
        ({str(number): "" for number in range(META_KEYS + 1)}, "too-large"),
        ({"key": "é" * (META_BYTES // 2)}, "too-large"),
        ({"": "value"}, "invalid"),
        ({"retries": 3}, "invalid"),
        ({"key": "\ud800"}, "invalid"),
        (["key"], "invalid"),
    ],
)
async def test_a_bad_one_is_refused_by_name(runtime, meta, code):
    with refused(code, "meta"):
        await runtime.pub("builds", "green", meta=meta)
    assert (await runtime.read("builds", all=True)).messages == ()
