"""What the store promises on every engine. A subclass has a fixture `place`, which is empty."""

import random
from contextlib import closing, contextmanager

import pytest

from moot.storage.addresses import OPERATOR, ROOM, inbox_of, serial_of
from moot.storage.database import MAX_RESULT_CHARACTERS
from moot.storage.errors import MootError
from moot.storage.exports import export_records
from moot.storage.idempotency_keys import KEPT_SECONDS, StoredResult
from moot.storage.read_positions import Ack
from moot.storage.records import Budget, Draft, Run, Selection, Sender
from moot.storage.retention import Limits
from moot.storage.search import SearchQuery
from moot.storage.store import Store
from moot.storage.streams import Growth, Listing
from moot.storage.usage import Usage
from tests.support.fleets import Builder
from tests.support.virtual import EPOCH

AWKWARD = [
    "",
    " ",
    "'; --",
    '"?" :name $1 %s',
    "\\u0000 \\",
    "é\u0301 迁 😀 \U0010ffff",
    "\x01\x1f\r\n",
]


@contextmanager
def writing(store, now=EPOCH):
    store.begin(now)
    try:
        yield Builder(store)
        store.commit()
    finally:
        store.roll_back()


def bodies_in(store, stream, limit=1000, **selection):
    return [m.body for m in store.messages.read(Selection(stream, **selection), limit).messages]


def index(store):
    while store.search.is_behind():
        store.search.index_some(200)


def found(store, words):
    wanted = SearchQuery(words, "", "", 0, None, None)
    serials, _ = store.search.filter_hits(wanted, 2**62, store.search.long_hits(wanted))
    return [message.body for message in store.search.fetch(serials, 100)[0]]


class Contract:
    @pytest.fixture
    def store(self, place):
        with closing(Store.for_writing(place)) as store:
            yield store

    @pytest.fixture
    def fleet(self, store):
        """It is inside a transaction."""
        with writing(store) as fleet:
            yield fleet

    @pytest.fixture
    def reader(self, store):
        with closing(store.open_reader()) as reader:
            yield reader

    def test_only_what_was_committed_outlasts_the_connection(self, place):
        with closing(Store.for_writing(place)) as store:
            with writing(store) as fleet:
                [kept] = fleet.post("t", OPERATOR, body="kept")
            store.begin(EPOCH)
            fleet.post("t", OPERATOR, body="lost")
            assert bodies_in(store, "t") == ["kept", "lost"]
        with closing(Store.for_writing(place)) as store, writing(store, EPOCH - 100) as fleet:
            assert bodies_in(store, "t") == ["kept"]
            [later] = fleet.post("t", OPERATOR)
            assert (later.seq, serial_of(later.id)) == (2, serial_of(kept.id) + 1)

    def test_a_snapshot_sees_one_commit_throughout(self, store, reader):
        with writing(store) as fleet:
            fleet.post("t", OPERATOR, body="first")
            with reader.snapshot(EPOCH):
                assert bodies_in(store, "t") != bodies_in(reader, "t") == []
        with reader.snapshot(EPOCH):
            assert bodies_in(reader, "t") == ["first"]
            with writing(store) as fleet:
                fleet.post("t", OPERATOR, body="second")
            assert bodies_in(reader, "t") == ["first"]
        with reader.snapshot(EPOCH):
            assert bodies_in(reader, "t") == ["first", "second"]

    def test_a_reader_cannot_write(self, reader):
        with pytest.raises(MootError), reader.snapshot(EPOCH):
            reader.streams.extend({"t": Growth(1, 1, "")}, "")

    @pytest.mark.parametrize("refused", [0, 1, 2])
    def test_a_refused_step_leaves_nothing_and_its_neighbours_whole(self, store, refused):
        def step(number):
            with store.atomically():
                fleet.post("t", OPERATOR, body=str(number))
                fleet.session("taken" if number == refused else f"s{number}")

        with writing(store) as fleet:
            fleet.session("taken")
        with writing(store):
            for number in range(3):
                if number != refused:
                    step(number)
                    continue
                with pytest.raises(MootError, match="already a session"):
                    step(number)
        with writing(store):
            messages = store.messages.read(Selection("t"), 10).messages
            assert [m.body for m in messages] == [str(n) for n in range(3) if n != refused]
            assert [m.seq for m in messages] == [1, 2]
            assert store.last_serial() == serial_of(messages[1].id) == serial_of(messages[0].id) + 1

    def test_any_text_comes_back_as_it_was(self, store, fleet):
        for text in AWKWARD:
            fleet.post("t" + text, OPERATOR, body=text, meta={text: text})
        summaries = store.streams.summaries_of(["t" + text for text in AWKWARD], "me")
        for text in AWKWARD:
            [message] = store.messages.read(Selection("t" + text), 10).messages
            assert (message.body, message.meta) == (text, {text: text})
            assert summaries["t" + text].total == 1
            assert store.messages.get(message.id, clip=2).body == text[:2]
            assert store.messages.sizes([message.id]) == {message.id: len(text.encode())}

    def test_a_nul_in_what_a_run_said_fails_no_transaction(self, store, fleet):
        fleet.session("a", cause="be\0fore", command=("a\0b",))
        session = store.sessions.get("a")
        assert session.cause in ("be\0fore", "be\ufffdfore")
        assert session.command == ("a\0b",)

    def test_a_lone_surrogate_fails_only_its_step(self, store, fleet):
        with pytest.raises(UnicodeEncodeError), store.atomically():
            fleet.post("t", OPERATOR, body="\ud800")
        assert [receipt.seq for receipt in fleet.post("t", OPERATOR)] == [1]

    def test_names_sort_by_their_bytes_and_a_prefix_is_no_pattern(self, store, fleet):
        names = [
            "a",
            "B",
            "_x",
            "a-b",
            "a_b",
            "a%",
            "ab",
            "A",
            "é",
            "z",
            "Zz",
            "a.b",
            "😀",
            "\uffee",
        ]
        for name in names:
            fleet.post(name, OPERATOR)

        def listed(prefix="", after=""):
            page, _ = store.streams.summaries("me", Listing(prefix, False, "", after, ""), 100)
            return [summary.name for summary in page]

        assert listed() == sorted(names)
        assert listed(after="Zz") == [name for name in sorted(names) if name > "Zz"]
        assert (listed("a_"), listed("a%"), listed("A")) == (["a_b"], ["a%"], ["A"])

    def test_an_author_in_the_jail_is_matched_without_case_in_ascii_alone(self, store, fleet):
        ids = [fleet.jail("a", author) for author in ("Bot", "bOT", "É", "é")]
        assert [jailed.id for jailed in store.jail.unreleased_from("BOT", 9)] == ids[:2]
        assert [jailed.id for jailed in store.jail.unreleased_from("É", 9)] == ids[2:3]

    def test_numbers_and_flags_keep_their_values_and_types(self, store, fleet):
        values = {
            "origin": 2**63 - 1,
            "pid_born": 1800000000.1234567,
            "is_awaiting_more": True,
            "runs": 2**40,
        }
        fleet.session("a", **values)
        session = store.sessions.get("a")
        assert repr({name: getattr(session, name) for name in values}) == repr(values)

    def test_sessions_stay_in_the_order_in_which_they_were_made(self, store, fleet):
        for name in "cab":
            fleet.session(name)
        store.sessions.renew_token("c")  # PostgreSQL moves a row that changes
        assert [s.id for s in store.sessions.list_oldest_first(10).values()] == list("cab")
        assert store.sessions.free_name("a", "a") == "a-2"

    def test_unknown_amounts_stay_unknown_and_sort_last(self, store, fleet):
        uses = {"mute": Usage(), "tokens": Usage(2**40, 1), "dear": Usage(cost_usd=0.1 + 0.2)}
        for name, used in uses.items():
            session, run = store.sessions.get(fleet.session(name)), Run(name, name, 1, EPOCH)
            store.usage.add(session, run, used, name, used)
            store.meters.charge(session, run, used)
            assert store.usage.tally_of(name) == used
        biggest = store.usage.biggest_since(0, None, 9)
        usage = [(name, spent.tokens, spent.cost_usd) for name, spent in biggest.items()]
        assert repr(usage) == repr([("alone dear", None, 0.3), ("alone tokens", 2**40 + 1, None)])
        store.meters.set_budget("alone dear", Budget(0.3))
        assert [store.meters.get(f"alone {name}").is_spent for name in uses] == [False, False, True]

    def test_a_key_keeps_any_bytes_for_a_day(self, store):
        slot, first = ("é" * 128, "k" * 1024), StoredResult(bytes(range(256)), b"")
        with writing(store):
            store.keys.remember({slot: first})
            assert (store.keys.claim(slot), store.keys.claim(("a", "b"))) == (False, True)
        for now, known in ((KEPT_SECONDS, {slot: first}), (KEPT_SECONDS + 1, {})):
            with writing(store, EPOCH + now):
                store.keys.expire(10)
                assert store.keys.recall([slot, ("a", "c")]) == known

    @pytest.mark.parametrize(
        ("sizes", "limit", "shown", "more"),
        [
            ([1, 1, 1], 2, 2, True),
            ([1, 1], 2, 2, False),
            ([0.6, 0.4, 0.1], 9, 2, True),
            ([4.1, 0.1, 0.1], 9, 1, True),
            ([4.1], 9, 1, False),
        ],
    )
    def test_a_page_ends_at_its_limit_or_its_size(self, store, fleet, sizes, limit, shown, more):
        for size in sizes:
            length = size if size == 1 else int(size * MAX_RESULT_CHARACTERS)
            fleet.post("t", OPERATOR, body="é" * length)
        batch = store.messages.read(Selection("t"), limit)
        assert (len(batch.messages), batch.more) == (shown, more)

    def test_what_is_unread_is_what_was_not_acked_and_comes_oldest_first(self, store, fleet):
        chance, inbox = random.Random(0), inbox_of("a")
        ids = {receipt.seq: receipt.id for receipt in fleet.post(inbox, OPERATOR, 60)}
        while ids:
            seqs = chance.sample(sorted(ids), min(7, len(ids)))
            store.positions.ack("a", [Ack(inbox, seqs)])
            ids = {seq: id for seq, id in ids.items() if seq not in seqs}
            unread = store.messages.read(Selection(inbox, "a"), 5).messages
            assert [message.id for message in unread] == list(ids.values())[:5]
            assert store.backlogs.most_urgent("a", (), 5) == list(ids.values())[:5]
            assert store.backlogs.oldest_waking_serial("a", ()) == serial_of(
                min(ids.values(), default="")
            )
            assert store.streams.summary(inbox, "a").unread == len(ids)

    def test_mail_in_rooms_comes_room_by_room(self, store, fleet):
        posts = {}
        for room in "cab":
            fleet.room(room, ["me"])
            posts[room] = [receipt.id for receipt in fleet.post(ROOM + room, OPERATOR, 2)]
        assert store.backlogs.most_urgent("me", (), 3) == [*posts["a"], posts["b"][0]]

    def test_timers_are_replaced_and_taken_once_they_are_due(self, store, fleet):
        for key, seconds in (("b", 9), ("b", 0), ("a", 0), ("c", 0.001)):
            store.timers.set("grace", key, seconds, detail=str(seconds))
        assert [(t.key, t.detail) for t in store.timers.earliest(2)] == [("a", "0"), ("b", "0")]
        assert [bool(store.timers.take_if_due("grace", key)) for key in "aac"] == [1, 0, 0]

    @pytest.mark.parametrize(
        ("words", "numbers"),
        [
            ("CAFE", [1, 0]),
            ("open café", [0]),
            ("caf", []),
            ("is-open", [0]),
            ("open-is", []),
            ("the ( open", [0]),
            ("running", [2]),
            ("run", []),
            ("ПРИВЕТ", [2]),
            ("main.py", [2]),
            ("py", [2]),
            ("迁移", [3]),
            ("移迁", []),
            ("y" * 500, [4]),
            ("y" * 499, []),
            ("* (", []),
        ],
    )
    def test_search_finds_whole_words_and_phrases(self, store, fleet, words, numbers):
        bodies = [
            "The Café is open",
            "closed cafe\u0301",
            "running привет src/main.py",
            "数据库v2迁移已经完成",
            "y" * 500 + " " + random.Random(0).randbytes(5000).hex(),
        ]
        for body in bodies:
            fleet.post("t", OPERATOR, body=body)
        index(store)
        assert found(store, words) == [bodies[number] for number in numbers]

    def test_search_covers_a_long_body_until_retention_takes_it(self, store, fleet):
        body = "first " + "fillér " * 20_000 + "very last"
        fleet.post("t", OPERATOR, body=body)
        fleet.post("t", OPERATOR, body="first")
        index(store)
        assert found(store, "first very-last") == [body]
        assert found(store, "first last-very") == found(store, "fill") == []
        store.retention.prune(store.streams.get("t").id, 10, Limits(0, 1))
        assert found(store, "first") == ["first"]
        assert store.search.long_hits(SearchQuery("last", "", "", 0, None, None)) == []

    def test_retention_spares_an_open_question_and_counts_what_was_missed(self, store, fleet):
        inbox = inbox_of("b")
        fleet.post(inbox, "a", body="old")
        fleet.request("a", "b")
        fleet.post(inbox, "a", 3, body="new")
        store.retention.prune(store.streams.get(inbox).id, 10, Limits(0, 1))
        batch = store.messages.read(Selection(inbox, "b"), 10)
        assert ([message.seq for message in batch.messages], batch.missed) == ([2, 5], 3)

    def test_an_export_has_more_rows_than_are_fetched_at_once(self, store, place):
        with writing(store):
            store.messages.append_all([Draft("t", str(n), Sender(OPERATOR)) for n in range(250)])
        assert [record["body"] for record in export_records(place)] == list(map(str, range(250)))
