"""The loads that any server can take. Each returns a rate, once its messages are accounted for."""

import time
from contextlib import ExitStack, contextmanager
from itertools import count

from .clients.client import receiving

_topic_numbers = count()


@contextmanager
def _fresh_topic(server, connections):
    topic = f"load{next(_topic_numbers)}"
    with ExitStack() as stack:
        clients = [stack.enter_context(server.connect()) for _ in range(connections)]
        clients[0].create(topic)
        yield topic, clients
    seqs = sorted(seq for client in clients for seq in client.confirmed)
    published = sum(client.published for client in clients)
    assert seqs == list(range(1, published + 1)), "the confirmations have a gap or a repeat"


def publishing(server, seconds, connections=1, at_once=1):
    """Confirmed publishes a second. A connection sends more when all it has sent is confirmed."""
    with _fresh_topic(server, connections) as (topic, clients):
        return _keep_busy(clients, topic, seconds, at_once)


def sending(correspondents, seconds):
    """Confirmed direct messages a second, one at a time from each client."""
    rate = _keep_busy(correspondents, "", seconds, 1)
    for client in correspondents:
        seqs = client.confirmed
        assert seqs == list(range(seqs[0], seqs[0] + client.published)), "a gap or a repeat"
    return rate


def _keep_busy(clients, topic, seconds, at_once):
    started = time.perf_counter()
    for client in clients:
        client.publish(topic, at_once)
    busy = set(clients)
    for client in receiving(clients):
        if not client.is_confirmed:
            continue
        if (elapsed := time.perf_counter() - started) < seconds:
            client.publish(topic, at_once)
            continue
        busy.discard(client)
        if not busy:
            break
    return sum(client.published for client in clients) / elapsed


def fanning_out(server, seconds, subscribers, at_once):
    """Deliveries a second. The next burst goes out when every subscriber has the last."""
    with _fresh_topic(server, 1 + subscribers) as (topic, clients):
        publisher, *readers = clients
        for reader in readers:
            reader.subscribe(topic)
        arrivals = receiving(clients)
        started = time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds:
            publisher.publish(topic, at_once)
            behind = set(readers)
            while behind or not publisher.is_confirmed:
                if (client := next(arrivals)).delivered == publisher.published:
                    behind.discard(client)
    return sum(reader.delivered for reader in readers) / elapsed
