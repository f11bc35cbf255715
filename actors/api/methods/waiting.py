"""Waiting for messages, and barriers."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from attrs import Factory, evolve, field, frozen

from ....storage.addresses import STATUS_TOPIC, SYSTEM
from ....storage.errors import MootError
from ....storage.project_names import Name
from ....storage.records import Selection, Session
from ....storage.store import Store
from ...base.limits import OPEN_WAITS
from ...kernel.nurseries import first_of
from ...kernel.registry import Registry
from ...sessions.state_changes import find_session_or_operator
from ...streams.stream_actor import StreamActor, UntilPast
from ...supervisor.blockers import Notice, Why
from ..caller import Caller
from .base import Label, Wait, method
from .reading import listening, select, watch_streams


@frozen
class Arrival:
    """`missing` names the senders that have not posted."""

    status: Literal["arrived", "timeout", "notice"]
    missing: tuple[Name, ...] = ()
    notice: Notice | None = None


@method("msg.wait", also=["viewer"])
class WaitForMessages(Wait[Arrival]):
    """Blocks until `msg.read` would find `count` messages in these topics. `after` is by topic.

    With `barrier`, each of `senders` must have posted, and one that ended first gives a notice.
    With `in_turn`, as in `page.arm`, it stands in for no wake once the session is `awaiting`.
    """

    topics: Sequence[str]
    all: bool = False
    after: dict[str, int] = Factory(dict[str, int])
    thread_id: Label = ""
    senders: Sequence[str] = ()
    count: int = 1
    barrier: bool = False
    in_turn: bool = field(default=False, kw_only=True)

    async def run(self, caller: Caller) -> Arrival:
        if not 0 < len(self.topics) <= OPEN_WAITS:
            raise MootError("invalid", f"topics: Name from 1 to {OPEN_WAITS} topics.")
        storage, topics = caller.services.storage, dict.fromkeys(self.topics)
        watch = caller.watch_for_deletion()
        wanted = await storage.read(lambda store: [self._select(store, caller, t) for t in topics])
        watch_streams(watch, wanted)
        await storage.read(caller.own_session)
        tally = _Tally.start(wanted, self.count, barrier=self.barrier)
        # No index finds a rare sender in a long stream. Later looks see only what is new.
        first_read = storage.read_in_thread if self.senders else storage.read
        with listening(caller, wanted, in_turn=self.in_turn), self.patience(), watch.guard():
            tally = await first_read(tally.counted)
            while tally.arrival.status == "timeout":
                await _wait_for_any(caller.services.actors, tally.heads)
                tally = await storage.read(tally.counted)
            return tally.arrival
        return (await first_read(tally.counted)).arrival

    def _select(self, store: Store, caller: Caller, topic: str) -> Selection:
        after = self.after.get(topic, 0)
        return select(store, caller, topic, self.all, after, self.thread_id, self.senders)


@frozen
class _Tally:
    """What a wait still lacks. Each message is looked at once, however long the wait."""

    wanted: Sequence[Selection]
    lacking: int
    missing: Sequence[str]
    heads: dict[str, int]
    arrival: Arrival = Arrival("timeout")

    @staticmethod
    def start(wanted: Sequence[Selection], count: int, *, barrier: bool) -> "_Tally":
        heads = {STATUS_TOPIC: 0} if barrier else {}  # a sender's end is announced there
        heads |= {selection.stream: selection.after for selection in wanted}
        return _Tally(wanted, count, wanted[0].senders if barrier else (), heads)

    def counted(self, store: Store) -> "_Tally":
        lacking, missing = self.lacking, self.missing
        for selection in self.wanted:
            new = evolve(selection, after=max(selection.after, self.heads[selection.stream]))
            lacking -= store.messages.count(new, lacking)
            missing = [i for i in missing if not store.messages.count(evolve(new, senders=(i,)), 1)]
        heads = {stream: store.streams.get(stream).last_seq for stream in self.heads}
        senders = [_sender(store, id) for id in missing]
        return _Tally(self.wanted, lacking, missing, heads, _arrival(senders, lacking))


def _arrival(missing: Sequence[Session], lacking: int) -> Arrival:
    names = tuple(session.name for session in missing)
    if ended := next((session for session in missing if session.ended), None):
        why = Why.KILLED_BEFORE_POSTING if ended.reason == "killed" else Why.ENDED_BEFORE_POSTING
        return Arrival(
            "notice", names, why.about(ended.name, ended.reason).notice_for_barrier(ended)
        )
    return Arrival("timeout", names) if missing or lacking else Arrival("arrived")


def _sender(store: Store, id: str) -> Session:
    """The daemon never ends, and a deleted session has."""
    state = "working" if id == SYSTEM else "ended"
    return find_session_or_operator(store, id) or Session(
        id, id, id, "external", "", 0, state, "exited"
    )


async def _wait_for_any(actors: Registry, heads: dict[str, int]) -> None:
    await first_of(
        partial(actors.ask, StreamActor, s, UntilPast(head)) for s, head in heads.items()
    )
