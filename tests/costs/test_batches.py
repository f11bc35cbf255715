"""Work that is cut into batches, so as not to hold up other writes, is still done whole."""

import pytest

from moot.actors.runtime.opening import services_of
from moot.storage.records import Room
from tests.support.helpers import bodies, external, refused, settle

_MORE_THAN_A_BATCH = 450


@pytest.mark.parametrize("verdict", ["release", "reject"])
async def test_all_of_an_authors_notices_are_judged_once(runtime, verdict):
    target = await external(runtime, "target")
    sent = [str(number) for number in range(_MORE_THAN_A_BATCH)]
    for body in sent:
        await runtime.notify("target", body, "pr", author="stranger")
    params = {"author": "stranger", "key": "once"}
    result = await runtime.call(f"jail.{verdict}", params)
    [judged] = result.values()
    assert len(judged) == len(sent)
    assert await runtime.call(f"jail.{verdict}", params) == result
    assert not (await runtime.call("jail.list"))["jailed"]
    assert await bodies(target) == (sent if verdict == "release" else [])


async def test_a_long_inbox_goes_with_its_session_and_a_successors_mail_stays(runtime):
    await runtime.call("session.register", {"id": "agent"})
    for _ in range(_MORE_THAN_A_BATCH):
        await runtime.send("agent", "old")
    await runtime.call("session.kill", {"session": "agent"})
    await runtime.call("session.delete", {"session": "agent"})
    await runtime.call("session.register", {"id": "agent"})
    await runtime.send("agent", "new")
    await settle()
    assert await bodies(await runtime.acting_as("agent"), all=True) == ["new"]


async def test_all_that_was_asked_of_a_deleted_session_is_cancelled(runtime):
    asker = await external(runtime, "asker")
    await external(runtime, "expert")
    ids = [(await asker.request("expert", "?")).request_id for _ in range(_MORE_THAN_A_BATCH)]
    await runtime.create_queue("q")
    for id in (ids[0], ids[-1]):
        await runtime.add_tasks("q", "follow up", after=[id])
    await runtime.kill("expert")
    await settle()
    await runtime.delete_session("expert")
    await settle()
    assert [task.state for task in (await runtime.queue("q")).tasks] == ["failed"] * 2

    def check(store):
        assert not any(store.requests.blockers(ids).values())
        for id in ids:
            request = store.requests.get(id)
            assert request.status == "cancelled"
            assert f"{id} (deleted" in store.messages.get(request.answer_id).body

    await services_of(runtime).storage.read(check)


async def test_a_wake_reaches_each_of_many_children(runtime, agents):
    lead = await external(runtime, "lead")
    names = [f"child-{number}" for number in range(50)]
    for name in names:
        await agents.add(name, parent="lead")
    await lead.call("msg.send_children", {"body": "hello"})
    await settle()
    assert sorted(launch.session.name for launch in agents.launches) == sorted(names)


async def test_a_refused_write_is_undone_when_it_is_alone_in_its_transaction(runtime):
    def add_a_room_twice(store):
        store.rooms.add(room := Room("hall", "", store.stamp))
        store.rooms.add(room)

    with refused("name-taken"):
        await services_of(runtime).storage.write(add_a_room_twice)
    assert not (await runtime.call("room.list"))["rooms"]


async def test_numbered_names_count_up(runtime):
    for number in range(20):
        await runtime.call("session.register", {"id": f"id-{number}", "name": "agent"})
    names = [session["name"] for session in (await runtime.call("session.list"))["sessions"]]
    assert names == ["agent", *(f"agent-{number}" for number in range(2, 21))]
