import pytest
import trio

from tests.support.helpers import bodies, configure, external, refused, settle
from tests.support.virtual import open_virtual


async def publish(handle, topic, count):
    async with trio.open_nursery() as nursery:
        for number in range(count):
            nursery.start_soon(handle.pub, topic, f"m{number}")


async def test_seq_counts_from_one_in_each_stream(runtime):
    receipts = [await runtime.pub(topic, "x") for topic in ("a", "b", "a")]
    assert [(r.stream, r.seq) for r in receipts] == [("a", 1), ("b", 1), ("a", 2)]


async def test_each_subscriber_has_its_own_position_from_the_beginning(runtime):
    await runtime.pub("t", "one")
    await runtime.ack("t", all=True)
    late = await external(runtime, "late")
    assert await bodies(runtime, "t") == []
    assert await bodies(runtime, "t", all=True) == ["one"]
    assert await bodies(late, "t") == ["one"]


async def test_an_ack_marks_exactly_its_seqs(runtime):
    for body in "abcde":
        await runtime.pub("t", body)
    assert (await runtime.ack("t", seqs=[2, 4])).unread == 3
    assert await bodies(runtime, "t") == ["a", "c", "e"]
    assert (await runtime.ack("t", seqs=[])).unread == 3
    assert (await runtime.ack("t", through=3)).unread == 1
    assert await bodies(runtime, "t") == ["e"]


async def test_an_ack_cannot_reach_into_the_future(runtime):
    await runtime.pub("t", "a")
    with refused("invalid", "ends at 1"):
        await runtime.ack("t", through=2)
    assert await bodies(runtime, "t") == ["a"]


async def test_a_thread_comes_with_its_first_message(runtime):
    root = await runtime.pub("t", "root")
    await runtime.pub("t", "other")
    await runtime.pub("t", "reply", thread_id=root.id)
    await runtime.pub("elsewhere", "stray", thread_id=root.id)
    assert await bodies(runtime, "t", thread_id=root.id) == ["root", "reply"]


@pytest.mark.parametrize(
    "topic",
    ["", "a//b", "/a", "a/", "a b", "a\tb", "a\x1b", "a\xa0b", "r/<run>", "r/{x}", "r/$RUN"],
)
async def test_a_malformed_topic_is_refused(runtime, topic):
    with refused("invalid", "Topic"):
        await runtime.pub(topic, "x")
    assert (await runtime.topics()).streams == ()


@pytest.mark.parametrize("topic", ["inbox:operator", "room:x", "_system.status"])
async def test_reserved_streams_take_no_publish(runtime, topic):
    with refused("forbidden", "reserved"):
        await runtime.pub(topic, "x")


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"body": None}, "body: Expected text, not null"),
        ({"body": 5}, "body: Expected text"),
        ({"body": ""}, "The body is empty"),
        ({"body": "a\0"}, "NUL"),
        ({"body": "\ud800"}, "surrogate"),
        ({"body": "x", "no_reply": "false"}, "no_reply: Expected true or false"),
        ({"body": "x", "colour": 1}, "colour: Unknown key"),
        ({}, "body: It is required"),
    ],
)
async def test_a_wrong_parameter_is_named_and_nothing_is_coerced(runtime, params, cause):
    with refused("invalid", cause):
        await runtime.call("msg.pub", {"topic": "t", **params})
    assert await bodies(runtime, "t") == []


@pytest.mark.parametrize("seqs", [[1.5], [2**63], [-1], [True], "12"])
async def test_a_seq_is_a_whole_number_in_range(runtime, seqs):
    with refused("invalid", "seqs"):
        await runtime.ack("t", seqs=seqs)


async def test_a_retry_returns_the_first_result_across_a_restart(tmp_path, autojump_clock):
    async with open_virtual(tmp_path) as runtime:
        first = await runtime.pub("t", "x", key="k")
    await trio.sleep(23 * 3600)
    async with open_virtual(tmp_path) as runtime:
        await settle()
        assert await runtime.pub("t", "x", key="k") == first
        with refused("key-reused"):
            await runtime.pub("t", "y", key="k")
        other = await external(runtime, "other")
        assert (await other.pub("t", "x", key="k")).seq == 2
        await trio.sleep(2 * 3600)
        assert (await runtime.pub("t", "y", key="k")).seq == 3


async def test_twins_in_one_commit_are_stored_once(runtime):
    receipts = []

    async def try_once():
        receipts.append(await runtime.pub("t", "x", key="k"))

    async with trio.open_nursery() as nursery:
        for _ in range(10):
            nursery.start_soon(try_once)
    assert len(receipts) == 10
    assert {receipt.seq for receipt in receipts} == {1}
    assert await bodies(runtime, "t") == ["x"]


async def test_a_refused_write_does_not_fail_its_neighbours(runtime):
    async def stray():
        with refused("unknown-target"):
            await runtime.send("nobody", "x")

    async with trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(runtime.send, "operator", "x")
            nursery.start_soon(stray)
    assert len(await bodies(runtime)) == 5


async def test_topics_are_listed_newest_first_within_the_callers_rights(runtime):
    a, b = await external(runtime, "a"), await external(runtime, "b")
    await runtime.create_room("r")
    await runtime.post("r", "x")
    inbox = (await b.send("a", "x")).stream
    await a.send("b", "x")
    for topic in ("x/1", "y", "x/2", "x/1"):
        await a.pub(topic, "x")
    await a.ack("x/1", seqs=[2])
    listed = [(s.name, s.total, s.unread) for s in (await a.topics()).streams]
    assert listed == [("x/1", 2, 1), ("x/2", 1, 1), ("y", 1, 1), (inbox, 1, 1)]
    assert [s.name for s in (await a.topics("x/")).streams] == ["x/1", "x/2"]
    assert "_system.status" in [s.name for s in (await a.topics(system=True)).streams]


@pytest.mark.parametrize("ticks", range(25))
async def test_a_publish_at_any_step_from_backlog_to_live_leaves_no_gap(runtime, ticks):
    await runtime.pub("t", "backlog")

    async def publish_late():
        for _ in range(ticks):
            await trio.lowlevel.checkpoint()
        await publish(runtime, "t", 2)
        await runtime.pub("t", "last")

    seqs = []
    async with trio.open_nursery() as nursery:
        nursery.start_soon(publish_late)
        async for message in runtime.subscribe("t"):
            seqs.append(message.seq)
            if message.body == "last":
                break
    assert seqs == [1, 2, 3, 4]


async def test_a_page_is_bounded_in_bytes_and_never_empty(runtime):
    for _ in range(2):
        await runtime.pub("t", "x" * (4 << 20))
    batch = await runtime.read("t")
    assert (len(batch.messages), batch.more, batch.cursor) == (1, True, 1)


async def test_a_reader_is_told_how_many_unread_messages_retention_took(runtime):
    await publish(runtime, "t", 450)
    await runtime.ack("t", seqs=[1, 5, 449])
    await configure(runtime, "[messages]\nmax_per_stream = 3")
    batch = await runtime.read("t")
    assert ([m.seq for m in batch.messages], batch.missed) == ([448, 450], 445)
    assert (await runtime.ack("t", seqs=[448])).unread == 1
    assert (await runtime.read("t")).missed == 0


async def test_seq_goes_on_after_a_stream_is_pruned_to_nothing(tmp_path, autojump_clock):
    (tmp_path / "config.toml").write_text('[messages]\nmax_age = "1h"')
    async with open_virtual(tmp_path) as runtime:
        await publish(runtime, "t", 3)
        await runtime.ack("t", all=True)
        await trio.sleep(3700)
        assert await bodies(runtime, "t", all=True) == []
    async with open_virtual(tmp_path) as runtime:
        assert (await runtime.pub("t", "new")).seq == 4
        assert await bodies(runtime, "t") == ["new"]


async def test_pruning_spares_the_question_of_a_pending_request(runtime):
    a, b = await external(runtime, "a"), await external(runtime, "b")
    await a.send("b", "before")
    asked = await a.request("b", "question")
    await a.send("b", "after")
    await a.send("b", "newest")
    await configure(runtime, "[messages]\nmax_per_stream = 1")
    assert await bodies(b) == ["question", "newest"]
    await b.respond(asked.request_id, "answer")
    await runtime.reload()
    assert await bodies(b) == ["newest"]
    assert (await a.wait_requests([asked.request_id])).outcomes[0].answer == "answer"


async def test_a_barrier_counts_senders_not_messages(runtime):
    a, b = await external(runtime, "a"), await external(runtime, "b")
    await a.pub("t", "1")
    await a.pub("t", "2")

    async def barrier():
        return await runtime.wait(["t", "u"], senders=["a", "b"], barrier=True, timeout=5)

    arrival = await barrier()
    assert (arrival.status, arrival.missing) == ("timeout", ("b",))
    await b.pub("u", "3")
    await runtime.kill("a")
    assert (await barrier()).status == "arrived"


async def test_a_barrier_fails_as_soon_as_a_missing_sender_ends(runtime, nursery):
    await external(runtime, "a")

    async def kill_later():
        await trio.sleep(5)
        await runtime.kill("a")

    nursery.start_soon(kill_later)
    with trio.fail_after(5.1):
        arrival = await runtime.wait(["t"], senders=["a"], barrier=True)
    assert (arrival.status, arrival.notice.reason, arrival.notice.session) == (
        "notice",
        "killed",
        "a",
    )


@pytest.mark.parametrize("selector", [{}, {"seqs": None}, {"through": None}])
async def test_an_ack_that_names_no_message_marks_none(runtime, selector):
    await runtime.pub("t", "x")
    with refused("invalid", "seqs, through or all"):
        await runtime.call("msg.ack", {"topic": "t", **selector})
    assert await bodies(runtime, "t") == ["x"]


async def test_a_barrier_counts_a_sender_who_posted_and_was_deleted(runtime):
    await (await external(runtime, "a")).pub("t", "my part")
    await runtime.kill("a")
    await runtime.delete_session("a")
    assert (await runtime.wait(["t"], senders=["a"], barrier=True)).status == "arrived"
    assert await bodies(runtime, "t", senders=["a"]) == ["my part"]
    assert (await runtime.wait(["u"], senders=["a"], barrier=True)).notice.reason == "exited"


async def test_many_bodies_are_published_in_order_and_once_for_a_key(runtime):
    bodies = ["one", 'a "quote" \\ \x1b\n', "1", "null", "語🙂", "[]"]
    await runtime.pub("t", "before")
    options = {"thread_id": "run", "no_reply": True, "meta": {"a": "b"}, "key": "k"}
    done = await runtime.pub_many("t", bodies, **options)
    assert await runtime.pub_many("t", bodies, **options) == done
    after = await runtime.pub("t", "after")
    _, *stored, _ = (await runtime.read("t")).messages
    assert [(m.seq, m.body) for m in stored] == list(enumerate(bodies, start=2))
    assert {(m.thread_id, m.no_reply, m.meta["a"]) for m in stored} == {("run", True, "b")}
    assert (done.count, done.first.id, done.last.id) == (6, stored[0].id, stored[-1].id)
    assert (done.first.seq, done.last.seq, after.seq) == (2, 7, 8)
    assert after.id > done.last.id
    assert [m.body for m in (await runtime.search("quote")).messages] == [bodies[1]]


@pytest.mark.parametrize(
    ("bodies", "code", "why"),
    [
        ([], "invalid", "empty"),
        (["fine", ""], "invalid", "Body 2 is empty"),
        (["fine", 3], "invalid", "Expected text"),
        ("text", "invalid", "Expected a list"),
        (["x"] * 10_001, "too-large", "10000 items"),
        (["x" * (3 << 20)] * 2, "too-large", "4"),
    ],
)
async def test_one_bad_body_refuses_them_all(runtime, bodies, code, why):
    with refused(code, why):
        await runtime.pub_many("t", bodies)
    assert (await runtime.read("t")).messages == ()
