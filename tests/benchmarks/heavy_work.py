"""Heavy work for one client, during which the others must still be served.

Each scenario is a generator. It sets its daemon up and yields it, and then does the work.
"""

import random
import subprocess
import time
from contextlib import contextmanager

from moot.actors.base.limits import BODY_BYTES
from moot.storage.addresses import OPERATOR, ROOM, inbox_of
from tests.support.fleets import building
from tests.support.waiting import TIMEOUT, eventually

from .bodies import WORDS, bodies, body
from .daemon import Daemon

_SLEEPER = ["sleep", str(10 * TIMEOUT)]
_AFTERMATH_SECONDS = 2.0


@contextmanager
def _fleet(bench):
    """Gives a builder, whose `database` a daemon can start on once the block has ended."""
    database = bench.folder() / "moot.db"
    with building(database, time.time()) as fleet:
        fleet.database = database
        yield fleet


def largest_body(text):
    return (text * (BODY_BYTES // len(text))).encode()[:BODY_BYTES].decode(errors="ignore")


def sessions_of(client):
    page = client.call("session.list")
    sessions = page["sessions"]
    while page["more"]:
        page = client.call("session.list", cursor=page["cursor"])
        sessions += page["sessions"]
    return sessions


def queue_children(bench, daemon, count):
    """All but the first few have to wait for a sibling to make room."""
    daemon.new_session("lead")
    lead, names = daemon.client("lead"), [f"child-{number}" for number in range(count)]
    for name in names:
        lead.write("session.new", name=name, command=_SLEEPER, cwd=str(daemon.folder))
    bench.callback(_kill, lead, names)  # a run outlasts its daemon
    assert lead.write("msg.send_children", body=body())["count"] == count
    running = min(count, lead.call("config.show")["config"]["sessions"]["max_running"])
    eventually(lambda: sum(s["state"] == "working" for s in sessions_of(lead)) == running)


def _kill(client, names):
    for name in reversed(names):
        client.write("session.kill", session=name)


def watch_processes(bench, daemon, count):
    processes = [bench.enter_context(subprocess.Popen(_SLEEPER)) for _ in range(count)]
    for number, process in enumerate(processes):
        bench.callback(process.kill)
        daemon.new_session(f"watched-{number}", pid=process.pid)
    return processes


def queued_children(bench):
    """A session makes 200 children, and sends to them all"""
    yield (daemon := Daemon(bench))
    queue_children(bench, daemon, bench.scaled(200))
    time.sleep(bench.scaled(_AFTERMATH_SECONDS))


def delegations(bench):
    """A session delegates 300 times"""
    daemon = Daemon(bench)
    daemon.new_session("lead")
    lead = daemon.client("lead")
    yield daemon
    for _ in range(bench.scaled(300)):
        asked = lead.write(
            "request.delegate", task=body(), command=_SLEEPER, cwd=str(daemon.folder)
        )
        lead.write("session.kill", session=asked["session"])


def watched_processes(bench):
    """200 sessions with a pid idle, and then all die"""
    yield (daemon := Daemon(bench))
    processes = watch_processes(bench, daemon, bench.scaled(200))
    time.sleep(bench.scaled(_AFTERMATH_SECONDS))
    for process in processes:
        process.kill()
    operator = daemon.client()
    eventually(lambda: all(session["state"] == "ended" for session in sessions_of(operator)))


def mass_wake(bench):
    """One post wakes 200 headless sessions"""
    with _fleet(bench) as fleet:
        how = {"mode": "headless", "command": ("true",), "cwd": str(fleet.database.parent)}
        fleet.room("hall", members := fleet.sessions("member", bench.scaled(200), **how))
    operator = (daemon := Daemon(bench, fleet.database)).client()
    yield daemon
    assert len(operator.write("room.post", room="hall", body=body())["woken"]) == len(members)
    for member in members:
        eventually(lambda member=member: _has_run(operator.call("session.show", session=member)))


def _has_run(session):
    return session["runs"] and session["state"] == "awaiting"


def hole(bench):
    """Pages of one unread message below 100,000 acked ones, and its ack"""
    with _fleet(bench) as fleet:
        inbox = inbox_of(fleet.session("reader"))
        fleet.post(inbox, OPERATOR, bench.scaled(100_000) + 1)
        fleet.read_all("reader", inbox, but=[1])
    reader = (daemon := Daemon(bench, fleet.database)).client("reader")
    yield daemon
    for _ in range(20):
        assert len(reader.call("page.read", peek=True)["messages"]) == 1
    assert reader.write("msg.ack", topic="inbox:", seqs=[1])["unread"] == 0


def _long_body(bench, text, word):
    operator = (daemon := Daemon(bench)).client()
    yield daemon
    operator.write("msg.pub", topic="long", body=largest_body(text))
    daemon.settle()
    assert operator.call("msg.search", words=word, topic="long")["messages"]


def long_prose(bench):
    """A body of 4 MiB is published and indexed"""
    return _long_body(bench, " ".join(bodies(0, 4096)), WORDS[0])


def long_chinese(bench):
    """The same in Chinese"""
    text = "".join(map(chr, random.Random(0).choices(range(0x4E00, 0x5A00), k=100_000)))
    return _long_body(bench, text, text[:2])


def mistyped_name(bench):
    """Mistyped names among 50,000 sessions"""
    with _fleet(bench) as fleet:
        fleet.sessions("agent", bench.scaled(50_000), state="ended", reason="finished")
    operator = (daemon := Daemon(bench, fleet.database)).client()
    yield daemon
    for number in range(20):
        assert operator.refusal("msg.send", to=f"agnet-{number}", body=body()) == "unknown-target"


def open_requests(bench):
    """A session with 10,000 open requests each way reads, changes state, is killed and deleted"""
    with _fleet(bench) as fleet:
        fleet.session("swamped", state="working")
        peers = fleet.sessions("peer", bench.scaled(1000))
        for peer in peers * 10:
            fleet.request(peer, "swamped")
            fleet.request("swamped", peer)
        fleet.read_all("swamped", inbox_of("swamped"))
    daemon = Daemon(bench, fleet.database)
    operator, swamped, last = daemon.client(), daemon.client("swamped"), daemon.client(peers[-1])
    yield daemon
    swamped.call("page.read")
    assert len(swamped.call("request.list")["requests"]) == 20 * len(peers)
    for state in ("needs-input", "working", "awaiting", "working"):
        swamped.write("session.set_state", state=state)
    operator.write("session.kill", session="swamped")
    eventually(lambda: last.call("request.list")["requests"][9]["notices"])
    operator.write("session.delete", session="swamped")
    eventually(lambda: not last.call("request.list")["requests"])


def many_topics(bench):
    """50,000 topics are listed"""
    with _fleet(bench) as fleet:
        for number in range(count := bench.scaled(50_000)):
            fleet.post(f"topic/{number}", OPERATOR)
    operator = (daemon := Daemon(bench, fleet.database)).client()
    yield daemon
    operator.call("msg.topics")
    page, listed = {"more": True, "cursor": ""}, 0
    while page["more"]:
        page = operator.call("msg.topics", prefix="topic/", cursor=page["cursor"])
        listed += len(page["streams"])
    assert listed == count


def long_inbox(bench):
    """A session with 50,000 messages is searched through, and deleted"""
    with _fleet(bench) as fleet:
        fleet.session("stranger")
        fleet.session("gone", state="ended", reason="finished")
        fleet.post(inbox_of("gone"), OPERATOR, bench.scaled(50_000), body="needle")
    daemon = Daemon(bench, fleet.database)
    operator, stranger = daemon.client(), daemon.client("stranger")
    yield daemon
    assert not stranger.call("msg.search", words="needle")["messages"]
    operator.write("session.delete", session="gone")
    eventually(lambda: not operator.call("msg.search", words="needle", limit=1)["messages"])


def many_children(bench):
    """A send to 1,000 children"""
    with _fleet(bench) as fleet:
        children = fleet.sessions("child", bench.scaled(1000), parent_id=fleet.session("lead"))
    lead = (daemon := Daemon(bench, fleet.database)).client("lead")
    yield daemon
    assert lead.write("msg.send_children", body=body())["count"] == len(children)
    time.sleep(bench.scaled(_AFTERMATH_SECONDS))


def full_jail(bench):
    """5,000 jailed notices are released at once"""
    with _fleet(bench) as fleet:
        fleet.session("target")
        jailed = [fleet.jail("target", "stranger") for _ in range(bench.scaled(5000))]
    operator = (daemon := Daemon(bench, fleet.database)).client()
    yield daemon
    operator.call("jail.list")
    assert len(operator.write("jail.release", author="stranger")["released"]) == len(jailed)


def many_rooms(bench):
    """A member of 1,000 rooms reads their posts, and mentions 1,000 others"""
    with _fleet(bench) as fleet:
        others = fleet.sessions("other", bench.scaled(1000))
        fleet.room("hall", [fleet.session("member"), *others])
        for other in others:
            fleet.room(other, ["member"])
            fleet.post(ROOM + other, OPERATOR)
    member = (daemon := Daemon(bench, fleet.database)).client("member")
    yield daemon
    member.call("room.list")
    while receipt := member.call("page.read")["receipt"]:
        member.write("page.ack", receipt=receipt)
    mentions = " ".join(f"@{other}" for other in others)
    assert len(member.write("room.post", room="hall", body=mentions)["woken"]) == len(others)


SCENARIOS = (
    queued_children,
    delegations,
    watched_processes,
    hole,
    long_prose,
    long_chinese,
    mistyped_name,
    open_requests,
    many_topics,
    long_inbox,
    many_children,
    full_jail,
    many_rooms,
)
