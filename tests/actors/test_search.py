import pytest
import trio

from moot.actors.runtime.opening import services_of
from tests.support.helpers import Background, configure, external, settle


async def found(handle, words, **filters):
    return [message.body for message in (await handle.search(words, **filters)).messages]


async def test_search_finds_what_was_just_confirmed_newest_first(runtime):
    for body in ("The Café is open", "closed cafe", "tea"):
        await runtime.pub("t", body)
    assert await found(runtime, "CAFE") == ["closed cafe", "The Café is open"]
    assert await found(runtime, "open cafe") == ["The Café is open"]


@pytest.mark.parametrize(
    "words", ['a"b', "AND", "NOT x", "x*", "(x", "body:x", "^x", "-x", "NEAR("]
)
async def test_any_words_are_a_query(runtime, words):
    await runtime.pub("t", words)
    await runtime.pub("t", "unrelated")
    assert await found(runtime, words) == [words]


@pytest.mark.parametrize(
    ("words", "matches"),
    [("迁移", True), ("数据库 完成", True), ("v2", True), ("テスト", True), ("移迁", False)],
)
async def test_search_finds_a_word_in_a_script_without_spaces(runtime, words, matches):
    await runtime.pub("t", "数据库v2迁移已经完成、テストです")
    assert bool(await found(runtime, words)) == matches


@pytest.mark.parametrize("words", ["", " ", '"', "* ("])
async def test_a_query_without_a_word_finds_nothing(runtime, words):
    await runtime.pub("t", "x")
    assert await found(runtime, words) == []


async def test_search_shows_only_what_the_caller_may_read(runtime):
    a, b = await external(runtime, "a"), await external(runtime, "b")
    await a.new_session("child")
    await runtime.send("a", "x to a")
    await runtime.send("child", "x to child")
    await runtime.send("b", "x to b")
    await a.send("b", "x from a")
    await b.pub("t", "x in a topic")
    assert await found(a, "x") == ["x in a topic", "x from a", "x to child", "x to a"]
    assert len(await found(runtime, "x")) == 5


async def test_search_filters_and_pages(runtime):
    a = await external(runtime, "a")
    await a.pub("old/t", "x 1")
    await trio.sleep(100)
    await runtime.pub("new/t", "x 2")
    await a.pub("new/t", "x 3")
    assert await found(runtime, "x", topic="old/") == ["x 1"]
    assert await found(runtime, "x", sender="a") == ["x 3", "x 1"]
    assert await found(runtime, "x", since=50) == ["x 3", "x 2"]
    first = await runtime.search("x", limit=2)
    assert first.more
    assert await found(runtime, "x", before=first.messages[-1].id) == ["x 1"]


async def test_the_index_fills_by_itself_and_pruned_messages_leave_it(runtime):
    async def indexed():
        read = services_of(runtime).storage.read
        return len(await read(lambda store: store._database.words.newest(["x"], 1, 2**62, 99)))

    for number in range(5):
        await runtime.pub("t", f"x {number}")
    await trio.sleep(2)
    assert await indexed() == 5
    await configure(runtime, "[messages]\nmax_per_stream = 1")
    assert await indexed() == 1
    assert await found(runtime, "x") == ["x 4"]


async def test_a_watcher_is_told_what_changed(runtime, nursery):
    a = await external(runtime, "a")
    start = await runtime.call("fleet.watch")
    assert start["everything"]
    watch = Background(nursery, runtime.call, "fleet.watch", {"version": start["version"]})
    await trio.sleep(100)
    assert watch.result is None
    await a.pub("t", "x")
    await settle()
    assert (watch.result["everything"], watch.result["streams"]) == (False, ["t"])
    assert (await a.watch(start["version"])).streams == ()


async def test_a_watcher_is_told_who_sent_mail_and_whose_mail_was_read(runtime):
    a, b = await external(runtime, "a"), await external(runtime, "b")
    start = await runtime.watch()
    sent = await a.send("b", "x")
    written = await runtime.watch(start.version)
    assert (written.senders, written.recounted) == (((await runtime.session("a")).id,), ())
    await b.ack("inbox:", all=True)
    read = await runtime.watch(written.version)
    assert (read.senders, read.recounted) == ((), (sent.stream,))


async def test_a_conversation_is_read_onwards_from_a_message_that_was_found(runtime):
    a = await external(runtime, "a")
    sent = [await (a.send("operator", n) if n in "135" else runtime.send("a", n)) for n in "12345"]
    page = await a.conversation(after=sent[0].id, limit=3)
    assert ([message.body for message in page.messages], page.more) == (["2", "3", "4"], True)
    page = await a.conversation(after=page.messages[-1].id, limit=3)
    assert ([message.body for message in page.messages], page.more) == (["5"], False)
