"""What each client saw, and the judge of it. It knows nothing of how moot works."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple


class Entry(NamedTuple):
    """A message. Every body in a soak is different."""

    stream: str
    seq: int
    id: str
    body: str


@dataclass
class History:
    """`sent` has the confirmed writes in the order they were made, and `read` all that came."""

    name: str
    sent: list[Entry] = field(default_factory=list)
    read: list[Entry] = field(default_factory=list)
    follows: list[str] = field(default_factory=list)


class Fault(NamedTuple):
    kind: str
    detail: str


def check(histories, log):
    """The faults in `histories`, given the `log` that the daemon holds at the end.

    Clients repeat a write until it is confirmed, and at the end read all that they follow.
    """
    streams = defaultdict(list)
    for entry in log:
        streams[entry.stream].append(entry)
    faults = [*_check_writes([entry for h in histories for entry in h.sent], log)]
    for stream, entries in streams.items():
        if [entry.seq for entry in entries] != list(range(1, len(entries) + 1)):
            faults.append(Fault("order", f"the seqs of {stream} do not count from 1"))
    for history in histories:
        faults += _check_sender(history)
        faults += _check_reader(history, [e for s in history.follows for e in streams[s]])
    return faults


def _check_writes(sent, log):
    for entry in set(sent) - set(log):
        yield Fault("loss", f"{entry} was confirmed, and is not in the log")
    for field_name in ("body", "id"):
        for value in repeated(getattr(entry, field_name) for entry in log):
            yield Fault("double", f"{value} is in the log more than once")
    bodies = {entry.body for entry in sent}
    for entry in log:
        if entry.body not in bodies:
            yield Fault("invention", f"nobody sent {entry}")


def _check_sender(history):
    for earlier, later in _inversions(history.sent):
        yield Fault("order", f"{history.name} sent {earlier} before {later}")


def _check_reader(history, due):
    name = history.name
    for entry in set(due) - set(history.read):
        yield Fault("loss", f"{name} never got {entry}")
    for entry in repeated(history.read):
        yield Fault("double", f"{name} got {entry} again")
    for entry in set(history.read) - set(due):
        yield Fault("invention", f"{name} got {entry}, which is in none of its streams")
    for earlier, later in _inversions(history.read):
        yield Fault("order", f"{name} got {earlier} before {later}")


def repeated(values):
    return [value for value, count in Counter(values).items() if count > 1]


def _inversions(entries):
    by_stream = sorted(entries, key=lambda entry: entry.stream)
    return [(a, b) for a, b in pairwise(by_stream) if a.stream == b.stream and a.seq > b.seq]
