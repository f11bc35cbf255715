"""One client process. It writes and reads until it is told to stop, then prints its history.

It has no retry of its own: riding out a crash is the job of moot's client, which is under test.
"""

import json
import random
import select
import sys
from dataclasses import asdict
from itertools import count

from moot.gateway import connect_blocking

from .history import Entry, History

TOPICS = ("soak/a", "soak/b", "soak/c")
ROOM = "hall"
_PAUSE_SECONDS = 0.002  # for each client in the fleet, so that the load is the same at any size


def name_of(number):
    return f"client-{number}"


def entry_of(message, body=None):
    return Entry(message.stream, message.seq, message.id, body or message.body)


class Client:
    def __init__(self, moot, number, fleet_size):
        self._moot = moot
        self._fleet_size = fleet_size
        self._random = random.Random(number)
        self._inbox = f"inbox:{moot.whoami().sender_id}"
        self._topic = TOPICS[number % len(TOPICS)]
        self._cursor = 0
        self.history = History(name_of(number), follows=[self._inbox, self._topic])

    def work_until_told(self):
        for number in count():
            self.step(number)
            pause = self._random.uniform(0, 2 * _PAUSE_SECONDS * self._fleet_size)
            if select.select([sys.stdin], [], [], pause)[0]:
                return

    def step(self, number):
        self._write(f"{self.history.name} #{number} " + "x" * self._random.choice([0, 0, 900]))
        if self._random.random() < 0.3:
            self.read()

    def read(self):
        """The inbox by stored acks, and a topic by a cursor. Says whether more is waiting."""
        mail = self._moot.read(self._inbox)
        if mail.messages:
            self._moot.ack(self._inbox, [message.seq for message in mail.messages])
        posts = self._moot.read(self._topic, all=True, after=self._cursor)
        self._cursor = posts.cursor
        self.history.read += map(entry_of, mail.messages + posts.messages)
        return mail.more or posts.more

    def _write(self, body):
        choice = self._random.random()
        if choice < 0.5:
            receipt = self._moot.send(name_of(self._random.randrange(self._fleet_size)), body)
        elif choice < 0.9:
            receipt = self._moot.pub(self._random.choice(TOPICS), body)
        else:
            receipt = self._moot.post(ROOM, body)
        self.history.sent.append(entry_of(receipt, body))


def main(number, fleet_size):
    with connect_blocking() as moot:
        client = Client(moot, number, fleet_size)
        print("ready", flush=True)
        sys.stdin.buffer.raw.read(1)
        client.work_until_told()
        print("quiet", flush=True)
        sys.stdin.buffer.raw.read()  # which ends once every client has stopped writing
        while client.read():
            pass
    json.dump(asdict(client.history), sys.stdout)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
