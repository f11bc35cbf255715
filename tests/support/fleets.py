"""Writes a large fleet straight into a store, which is much quicker than making the calls."""

from contextlib import closing, contextmanager

from moot.actors.config.settings import Config
from moot.actors.mail.scheduling import schedule
from moot.actors.mail.sending import OutgoingMessage
from moot.actors.queues.adding import add_tasks, unpack_task_list
from moot.actors.queues.attempts import fail_tasks
from moot.actors.sessions.state_changes import find_session_or_operator
from moot.storage.addresses import OPERATOR, ROOM, inbox_of
from moot.storage.approvals import Approval
from moot.storage.queues import Queue
from moot.storage.read_positions import Ack
from moot.storage.records import Draft, Jailed, Request, Room, Sender, Session
from moot.storage.store import Store
from moot.storage.tasks import task_id


@contextmanager
def building(path, now):
    with closing(Store.for_writing(str(path))) as store:
        store.begin(now)
        yield Builder(store)
        while store.search.is_behind():
            store.search.index_some(1000)
        store.commit()


def sender(name):
    return Sender(OPERATOR) if name == OPERATOR else Sender(name, name)


class Builder:
    """Each session has its name as its id."""

    def __init__(self, store):
        self.store = store

    def session(self, name, mode="external", **fields):
        store = self.store
        store.sessions.add(Session(name, name, name, mode, store.stamp, store.now, **fields))
        return name

    def sessions(self, stem, count, **fields):
        return [self.session(f"{stem}-{number}", **fields) for number in range(1, count + 1)]

    def post(self, stream, author, count=1, body="hello", **fields):
        draft = Draft(stream, body, sender(author), wakes=True, **fields)
        return self.store.messages.append_all([draft] * count)

    def read_all(self, reader, stream, but=()):
        seqs = set(range(1, self.store.streams.get(stream).last_seq + 1)) - set(but)
        self.store.positions.ack(reader, [Ack(stream, seqs)])

    def request(self, asker, target):
        id = self.store.requests.new_id()
        [sent] = self.post(inbox_of(target), asker, kind="request", request_id=id)
        self.store.requests.add(Request(id, asker, asker, target, target, sent.id, sent.created_at))
        return id

    def approval(self, asker):
        id = self.request(asker, OPERATOR)
        self.store.approvals.add(Approval(id, "Bash", "{}", ""))
        return id

    def room(self, name, members):
        """It has one post, which every member has read."""
        self.store.rooms.add(room := Room(name, "", self.store.stamp))
        self.post(ROOM + name, OPERATOR)
        for member in members:
            self.store.rooms.join(room, member, "all")
            self.read_all(member, ROOM + name)

    def jail(self, target, author):
        id = self.store.jail.new_id()
        self.store.jail.add(Jailed(id, target, target, "ci", author, self.store.stamp), "hello")
        return id

    def queue(self, name, asker, count, failed=0):
        """It has no workers. Returns the ids of its tasks, of which the first few have failed."""
        store = self.store
        store.queues.add(Queue(name, asker, store.stamp, store.now, 0, 3, 0), None)
        serial = add_tasks(store, Config(), name, sender(asker), ["hello"] * count, (), 0, {})
        while store.tasks.has_lists(name):
            unpack_task_list(store, Config(), store.tasks.take_list(name))
        fail_tasks(store, Config(), store.tasks.oldest(name, failed), "It crashed.")
        return [task_id(serial + number) for number in range(count)]

    def schedule(self, author, target, delay):
        message = OutgoingMessage(sender(author), "hello")
        return schedule(
            self.store, Config(), find_session_or_operator(self.store, target), message, delay
        ).id
