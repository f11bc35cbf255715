"""Databases with a past, built once through the store's own operations, and then cached.

Of every ten messages, five are in one long topic, two in the topics of teams of ten sessions,
two in the inboxes of all sessions, and one in the lead's. Only the lead has unread mail.
"""

import os
import random
import sys
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

from moot.storage import schema
from moot.storage.addresses import inbox_of
from moot.storage.read_positions import Ack
from moot.storage.records import Draft, Sender, Session
from moot.storage.store import Store

from . import bodies
from .bench import CACHE
from .bodies import body
from .installs import digest_of

LONG_TOPIC = "build/log"
LEAD = "agent-0"
UNREAD = 10
LAST_WORD = "Finally"  # how the newest message begins

_TEAM = 10
_MESSAGES_A_COMMIT = 25_000
_AGE_SECONDS = 2 * 24 * 3600


def history(sessions, messages):
    """The path of a database. Do not change it: `Daemon` makes a copy."""
    migrations = sorted(Path(schema.__file__).parent.glob("sqlite/migrations/*.sql"))
    recipe = digest_of([Path(__file__), Path(bodies.__file__), *migrations])
    path = CACHE / f"history-{sessions}-{messages}-{recipe}.db"
    if not path.exists():
        print(f"Building a history of {messages:,} messages", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        for outdated in CACHE.glob(f"history-{sessions}-{messages}-*"):
            outdated.unlink()
        with closing(Store.for_writing(f"{path}.new")) as store:
            _fill(store, sessions, messages)
        os.replace(f"{path}.new", path)
    return path


def _fill(store, sessions, messages):
    with _transaction(store):
        fleet = _add_fleet(store, sessions)
    old = range(messages - UNREAD)
    for start in old[::_MESSAGES_A_COMMIT]:
        with _transaction(store):
            drafts = [_draft(fleet, number) for number in old[start : start + _MESSAGES_A_COMMIT]]
            store.messages.append_all(sorted(drafts, key=lambda draft: draft.stream))
    with _transaction(store):
        for agent in fleet:
            inbox = inbox_of(agent.id)
            store.positions.ack(agent.id, [Ack(inbox, through=store.streams.get(inbox).last_seq)])
        for text in [*map(body, range(UNREAD - 1)), f"{LAST_WORD} {body()}"[: bodies.BODY_BYTES]]:
            store.messages.append(Draft(inbox_of(fleet[0].id), text, fleet[-1], wakes=True))


@contextmanager
def _transaction(store):
    store.begin(time.time() - _AGE_SECONDS)
    yield
    while store.search.is_behind():
        store.search.index_some(1000)
    store.commit()


def _add_fleet(store, count):
    """The lead is the parent of each team's head, who is the parent of its team."""
    seeded = random.Random(0)
    ids = [str(uuid.UUID(bytes=seeded.randbytes(16), version=4)) for _ in range(count)]
    fleet = [Sender(id, f"agent-{number}") for number, id in enumerate(ids)]
    for number, agent in enumerate(fleet):
        parent = ids[number - number % _TEAM if number % _TEAM else 0] if number else ""
        names = (agent.id, agent.name, agent.name)
        store.sessions.add(Session(*names, "external", store.stamp, store.now, parent_id=parent))
    return fleet


def _draft(fleet, number):
    tens, digit = divmod(number, 10)
    author = tens % len(fleet)
    if digit < 5:
        return Draft(LONG_TOPIC, body(tens * 5 + digit), fleet[author])
    if digit < 7:
        return Draft(f"team/{author // _TEAM}/chat", body(number), fleet[author])
    reader = fleet[author - 1 if digit < 9 else 0]
    return Draft(inbox_of(reader.id), body(number), fleet[author], wakes=True)
