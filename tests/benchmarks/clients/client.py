"""What the clients have in common: one TCP socket, and a check of all that comes back."""

import selectors
import socket

from tests.benchmarks.bodies import bodies
from tests.support.waiting import TIMEOUT


class Client:
    """A subclass writes its protocol in `_publish` and `subscribe`, and reads it in `_parse`."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.published = 0
        self.confirmed = []  # the seq of each publish
        self.delivered = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    @property
    def is_confirmed(self):
        return len(self.confirmed) == self.published

    def create(self, topic):
        """Most servers make a topic at its first publish."""

    def publish(self, topic, count):
        """Sends the next `count` bodies in one write, and does not wait."""
        self._publish(topic, bodies(self.published, count))
        self.published += count

    def receive(self):
        """Blocks until some bytes arrive, and deals with them."""
        data = self.socket.recv(1 << 16)
        assert data, "the server closed the connection"
        self._parse(data)

    def _deliver(self, arrived):
        assert arrived == bodies(self.delivered, len(arrived)), "a message is lost or changed"
        self.delivered += len(arrived)


def receiving(clients):
    """Yields each client after it has received something."""
    with selectors.DefaultSelector() as selector:
        for client in clients:
            selector.register(client.socket, selectors.EVENT_READ, client)
        while ready := selector.select(TIMEOUT):
            for key, _ in ready:
                key.data.receive()
                yield key.data
    raise TimeoutError(f"the server has been silent for {TIMEOUT} s")


def split_records(pattern, text):
    """A column for each group of `pattern`, and the unfinished rest of `text`.

    It all happens in C, as JSON parsing does, so that Python does not hold a fast server back.
    """
    *parts, rest = pattern.split(text)
    gaps, *columns = (parts[group :: pattern.groups + 1] for group in range(pattern.groups + 1))
    is_error = any(gaps) or rest.startswith("-")
    assert not is_error, f"the server said {text[:200]!r}"
    return columns, rest
