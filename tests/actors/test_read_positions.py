"""Seeded histories of mail, acks and retention, checked against plain sets."""

import random

import pytest

from moot.storage.read_positions import Ack
from moot.storage.records import Draft, Mark, Request, Selection, Sender
from moot.storage.retention import Limits
from moot.storage.store import Store
from tests.support.virtual import EPOCH

READER = "ann"
INBOX = f"inbox:{READER}"


class History:
    """Does each thing both to the store and to its own sets of seqs."""

    def __init__(self, store, seed):
        self.store, self.chance = store, random.Random(seed)
        self.ids, self.open_requests = {}, {}  # by seq
        self.stored, self.read, self.waking, self.threaded = set(), set(), set(), set()

    @property
    def gone(self):
        return self.ids.keys() - self.stored

    def some(self, seqs):
        return {seq for seq in sorted(seqs) if self.chance.random() < 0.3}

    def send(self):
        is_request, wakes, in_thread = (self.chance.random() < odds for odds in (0.2, 0.5, 0.3))
        id = self.store.requests.new_id() if is_request else ""
        draft = Draft(INBOX, "x", Sender("bob"), "t" * in_thread, wakes=wakes, request_id=id)
        sent = self.store.messages.append(draft._replace(kind="request" * is_request))
        self.ids[sent.seq] = sent.id
        self.stored.add(sent.seq)
        self.waking.update([sent.seq] * wakes)
        self.threaded.update([sent.seq] * in_thread)
        if is_request:
            request = Request(id, "bob", "bob", READER, READER, sent.id, sent.created_at)
            self.store.requests.add(self.open_requests.setdefault(sent.seq, request))

    def close_requests(self):
        for seq in self.some(self.open_requests):
            self.store.requests.close(self.open_requests.pop(seq), "cancelled")

    def ack(self):
        seqs, told_of_gap = self.some(self.some(self.ids)), self.chance.random() < 0.5
        through = self.chance.choice([0, 0, 0, self.chance.randint(0, len(self.ids))])
        self.store.positions.ack(READER, [Ack(INBOX, seqs, through, told_of_gap)])
        self.read |= seqs | set(range(1, through + 1))
        if told_of_gap and max([through, *seqs]) >= max(self.gone, default=0):
            self.read |= self.gone

    def prune(self):
        keep, step = self.chance.randint(1, 12), self.chance.randint(1, 5)
        self.store.retention.prune(self.store.streams.get(INBOX).id, step, Limits(0, keep))
        surplus = [seq for seq in self.stored if seq <= len(self.ids) - keep]
        self.stored -= set(sorted(set(surplus) - self.open_requests.keys())[:step])

    def check_reading(self):
        messages, unread = self.store.messages, self.stored - self.read
        after, limit = self.chance.randint(0, len(self.ids)), self.chance.randint(1, 6)
        for reader, thread, wanted, lost in [
            (READER, "", unread, self.gone - self.read),
            (READER, "t", unread & self.threaded, self.gone - self.read),
            ("", "", self.stored, self.gone),
        ]:
            expected = sorted(seq for seq in wanted if seq > after)
            seqs, missed, cursor, more = [], 0, after, True
            while more:
                batch = messages.read(Selection(INBOX, reader, cursor, thread), limit)
                seqs += [message.seq for message in batch.messages]
                missed, cursor, more = missed + batch.missed, batch.cursor, batch.more
            assert (seqs, missed) == (expected, sum(seq > after for seq in lost))
            selection = Selection(INBOX, reader, after, thread)
            assert messages.count(selection, limit) == min(limit, len(expected))
            newest = messages.read_newest(selection, limit).messages
            assert [message.seq for message in newest] == expected[-limit:]
        assert messages.unread_by_recipients(self.ids.values()) == {self.ids[s] for s in unread}

    def check_counts(self):
        unread, missed = self.stored - self.read, self.gone - self.read
        summary = self.store.streams.summary(INBOX, READER)
        assert (summary.total, summary.unread) == (len(self.stored), len(unread))
        assert self.store.streams.unread_in_inboxes([READER]) == {READER: len(unread)}
        tallies = [(tally.unread, tally.missed) for tally in self.store.backlogs.tallies(READER)]
        assert tallies == [(len(unread), len(missed))] * bool(unread or missed)

    def check_backlog(self):
        backlogs, hidden = self.store.backlogs, self.some(self.ids)
        marks, unread = [Mark(INBOX, tuple(hidden))], self.stored - self.read
        assert backlogs.count_hidden(READER, marks) == len(unread & hidden)
        first = min((unread - hidden) & self.waking, default=0)
        serial = int(self.ids[first].removeprefix("msg_"), 16) if first else 0
        assert backlogs.oldest_waking_serial(READER, marks) == serial
        urgent = backlogs.most_urgent(READER, marks, 1000)
        assert sorted(urgent) == [self.ids[seq] for seq in sorted(unread - hidden)]


@pytest.mark.parametrize("seed", range(20))
def test_the_store_agrees_with_plain_sets(tmp_path, request, seed):
    store = Store.for_writing(str(tmp_path / "moot.db"))
    request.addfinalizer(store.close)
    store.begin(EPOCH)
    history = History(store, seed)
    steps = [*[history.send] * 5, history.ack, history.ack, history.prune, history.close_requests]
    for step in [history.send, *history.chance.choices(steps, k=100)]:
        step()
        history.check_reading()
        history.check_counts()
        history.check_backlog()
