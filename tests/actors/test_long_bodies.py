"""A long body is indexed in pieces, and is found as if it were whole."""

import pytest

from moot.storage.records import DAEMON, Draft
from moot.storage.retention import Limits
from moot.storage.search import _OVERLAP_BYTES, _PIECE_BYTES, SearchQuery
from moot.storage.store import Store
from tests.support.virtual import EPOCH


def filler(size):
    return ("lorem " * size)[: size - 1] + " "


async def hits(runtime, words, **options):
    return [message.seq for message in (await runtime.search(words, **options)).messages]


async def test_the_words_may_be_in_different_pieces_but_not_in_different_messages(runtime):
    gap = filler(2 * _PIECE_BYTES)
    for body in (f"alpha {gap} omega", f"alpha {gap}", f"{gap} omega", "alpha omega"):
        await runtime.pub("t", body)
    assert await hits(runtime, "omega alpha") == [4, 1]
    assert await hits(runtime, "alpha - alpha") == [4, 2, 1]
    assert await hits(runtime, "lorem") == [3, 2, 1]
    assert await hits(runtime, "lorem", topic="other") == []


@pytest.mark.parametrize("boundary", [_PIECE_BYTES, _PIECE_BYTES + _OVERLAP_BYTES])
@pytest.mark.parametrize(
    ("text", "halves"),
    [("watermelon", "water melon"), ("größenwahn", "grö ßenwahn"), ("数据库迁移", "数库 库移")],
)
async def test_a_word_across_a_boundary_is_found_whole_and_only_so(runtime, boundary, text, halves):
    cuts = range(len(text.encode()) + 1)
    for cut in cuts:
        await runtime.pub("t", f"{filler(boundary - cut)}{text} {filler(2 * _OVERLAP_BYTES)}")
    assert len(await hits(runtime, text)) == len(cuts)
    assert [await hits(runtime, half) for half in halves.split()] == [[], []]


async def test_long_and_short_hits_come_in_one_order_page_by_page(runtime):
    for seq in range(1, 301):
        await runtime.pub("t", "needle " + filler(_PIECE_BYTES) * (seq % 43 == 1))
    seqs, before, more = [], "", True
    while more:
        found = await runtime.search("needle", before=before, limit=140)
        seqs += [message.seq for message in found.messages]
        before, more = found.messages[-1].id, found.more
    assert seqs == list(range(300, 0, -1))


def test_pruning_a_body_that_is_half_indexed_leaves_the_next_one_whole(tmp_path, request):
    store = Store.for_writing(str(tmp_path / "moot.db"))
    request.addfinalizer(store.close)
    store.begin(EPOCH)
    for word in ("pruned", "kept"):
        store.messages.append(Draft("t", f"{word} {filler(4 * _PIECE_BYTES)} end", DAEMON))
    store.search.index_some(10)
    store.search.index_some(10)
    store.retention.prune(store.streams.get("t").id, 10, Limits(0, 1))
    while store.search.is_behind():
        store.search.index_some(10)
    found = [
        store.search.long_hits(SearchQuery(w, "", "", 0, None, None))
        for w in ("pruned", "kept end")
    ]
    assert found == [[], [store.last_serial()]]
