import orjson

from moot.actors.streams.stream_actor import SharedBatch
from tests.support.helpers import external


def ungrouped(groups):
    for group in groups:
        pairs = zip(group.pop("ids"), group.pop("bodies"), strict=True)
        for seq, (id, body) in enumerate(pairs, start=group["seq"]):
            yield group | {"id": id, "seq": seq, "body": body}


async def test_groups_say_all_that_their_messages_do(runtime):
    other = await external(runtime, "other")
    await runtime.pub_many("t", ["a", "b", "c"])
    await other.pub_many("t", ["d", "e"])
    await other.pub_many("t", ["f"], meta={"trace": "1"})
    await other.pub_many("t", ["g", "h"], thread_id="x", no_reply=True)
    await other.pub("t", "between")
    await other.pub("t", "i", thread_id="x", no_reply=True)
    for thread, sizes in (("", [3, 2, 1, 2, 1, 1]), ("x", [2, 1])):
        batch = SharedBatch(await runtime.read("t", thread_id=thread))
        messages, groups = (orjson.loads(batch.encoded("", form)) for form in (False, True))
        assert [len(group["ids"]) for group in groups] == sizes
        assert list(ungrouped(groups)) == messages
