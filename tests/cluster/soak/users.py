"""The programs that use the fleet, each on a thread. Lines on standard input tell them to stop.

Each user is a generator that yields after a lap of its work. No wait has a timeout, so a user
whose wait does not end stops noting laps.
"""

import json
import sys
import time
import traceback
from functools import partial
from itertools import count
from threading import Event, Thread

from moot.actors.base.home import Home
from moot.actors.handles.handle import BlockingHandle
from moot.gateway.client.endpoint import Endpoint
from tests.soak.client import Client, entry_of, name_of

from .agent import BEATS
from .journal import Journal
from .persistent import Persistent

QUEUE = "night"
RESIDENTS = {"resident-a": "host-a", "resident-b": "host-b"}
TALKERS = [name_of(number) for number in range(4)]
LAST_BEAT = "the end"
_PAUSE_SECONDS = 0.1

_stopping, _all_have_stopped = Event(), Event()


def _laps():
    for number in count():
        if _stopping.wait(_PAUSE_SECONDS):
            return
        yield number


def _talk(number, moot, journal):
    """Sends direct messages, publishes and posts, and reads its inbox and a topic."""
    client = Client(moot, number, len(TALKERS))
    for lap in _laps():
        yield client.step(lap)
    journal.note("quiet")
    _all_have_stopped.wait()
    while client.read():
        pass
    for kind in ("sent", "read"):
        for entry in getattr(client.history, kind):
            journal.note(kind, *entry)
    for stream in client.history.follows:
        journal.note("follows", stream)


def _feed(moot, journal):
    """Adds a task or two, and waits for the answers."""
    for lap in _laps():
        bodies = [f"{journal.name} #{lap}.{line}" for line in range(1 + lap % 2)]
        ids = moot.add_tasks(QUEUE, "\n".join(bodies), lines=True).request_ids
        for id, body in zip(ids, bodies, strict=True):
            journal.note("asked", id, body)
        for id in ids:
            while _wait_for(id, moot, journal).notice:
                time.sleep(_PAUSE_SECONDS)
        yield
    journal.note("quiet")


def _ask(resident, moot, journal):
    """Wakes one session again and again, and revives it if its machine has crashed."""
    for lap in _laps():
        body = f"{journal.name} #{lap}"
        id = moot.request(resident, body, revive=True).request_id
        journal.note("asked", id, body)
        while (notice := _wait_for(id, moot, journal).notice) and notice.reason == "unreachable":
            time.sleep(_PAUSE_SECONDS)
        yield
    journal.note("quiet")


def _wait_for(id, moot, journal):
    waited = moot.wait_requests([id])
    [outcome] = waited.outcomes
    journal.note("outcome", id, outcome.answer, outcome.notice and outcome.notice.reason)
    moot.ack_page(waited.receipt)
    return outcome


def _watch(moot, journal):
    """Follows the queue's progress, as `moot queue wait` does."""
    settled = 0
    for _ in _laps():
        queue = moot.wait_queue(QUEUE, seen=settled).queue
        settled = queue.done + queue.failed + queue.cancelled
        yield
    journal.note("quiet")


def _follow(moot, journal):
    """Reads the beats as they come."""
    journal.note("follows", BEATS)
    journal.note("quiet")  # it writes nothing
    for message in moot.subscribe(BEATS, all=True):
        journal.note("read", *entry_of(message))
        if message.body == LAST_BEAT:
            return
        yield


USERS = {
    **{name: partial(_talk, number) for number, name in enumerate(TALKERS)},
    **{f"asker-of-{name}": partial(_ask, name) for name in RESIDENTS},
    **{f"feeder-{number}": _feed for number in range(2)},
    **{f"follower-{number}": _follow for number in range(2)},
    "watcher": _watch,
}


def _use(user, endpoint, journal):
    try:
        with BlockingHandle(Persistent(endpoint, journal)) as moot:
            for _ in user(moot, journal):
                journal.note("lap")
        journal.note("done")
    except Exception:
        journal.note("crash", traceback.format_exc())


def main(folder, *urls):
    tokens = json.loads(sys.stdin.readline())
    for number, (name, user) in enumerate(USERS.items()):
        # Every other user tries the second daemon first, so some calls always pass a standby.
        url = ",".join(urls[::-1] if number % 2 else urls)
        endpoint = Endpoint(Home(), url, tokens.get(name, tokens["operator"]))
        Thread(target=_use, args=(user, endpoint, Journal(folder, name))).start()
    for event in (_stopping, _all_have_stopped):
        sys.stdin.readline()
        event.set()


if __name__ == "__main__":
    main(*sys.argv[1:])
