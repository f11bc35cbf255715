"""What a large membership costs the one who posts."""

import time
from statistics import median

from ..bodies import body
from ..daemon import Daemon
from ..findings import Finding, as_time

_POSTS = 9


def room(bench):
    """A post to a room of 1,000 members, 100 of them with armed pagers."""
    daemon = Daemon(bench)
    members = [f"member-{number}" for number in range(bench.scaled(1000))]
    poster = _fill_room(daemon, members)
    listeners = [daemon.client(name) for name in members[::10]]

    def post():
        pagers = [(listener, listener.begin_wait("page.arm")) for listener in listeners]
        started = time.perf_counter()
        posted = poster.write("room.post", room="hall", body=body())
        confirmed = time.perf_counter() - started
        pages = [listener.result(pager) for listener, pager in pagers]
        all_woken = time.perf_counter() - started
        assert len(posted["woken"]) == len(members)
        for listener, page in zip(listeners, pages, strict=True):
            assert [message["id"] for message in page["rooms"]] == [posted["id"]], page
            listener.write("page.ack", receipt=page["receipt"])
        return confirmed, all_woken

    def post_several():
        times = [post() for _ in range(bench.scaled(_POSTS))]
        return [median(column) for column in zip(*times, strict=True)]

    posts, publishes = bench.interleave(post_several, daemon.publish_time)

    assert poster.call("room.show", room="hall")["total"] == bench.scaled(_POSTS) * bench.rounds
    assert not daemon.client().call("msg.topics", prefix="inbox:")["streams"], "a post was copied"
    confirmed, all_woken = zip(*posts, strict=True)
    workload = f"A post to {len(members):,} members, {len(listeners)} with armed pagers"
    yield Finding(workload, as_time, confirmed, "one publish", publishes, at_most=2)
    yield Finding("That post → the last pager returns", as_time, all_woken)


def _fill_room(daemon, members):
    daemon.new_session("poster")
    poster, operator = daemon.client("poster"), daemon.client()
    poster.write("room.create", name="hall")
    for name in members:
        operator.write("session.new", name=name)
        with daemon.connect(name) as member:
            member.write("room.join", room="hall")
    return poster
