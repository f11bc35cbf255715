"""Spreads the news of each commit: it nudges the actors that have to look at the store again."""

from collections.abc import Callable, Iterable

from attrs import frozen

from ..storage.addresses import OPERATOR, ROOM
from ..storage.database import News
from ..storage.errors import MootError
from .api.grants import Revocations
from .attention.alerter import Alerter
from .hosts.host_actor import HostActor
from .kernel.actor import logger
from .kernel.mailbox import Ask
from .kernel.registry import Registry
from .queues.job_actor import JobActor
from .queues.queue_actor import Interests, QueueActor
from .rooms.room_actor import RoomActor
from .streams.stream_actor import StreamActor
from .supervisor.deletions import Deletions
from .supervisor.lulls import Lulls
from .wakes.session_actor import SessionActor
from .wakes.sweeper import Sweeper
from .writer.changes import ChangeLog
from .writer.counts import Counts
from .writer.indexer import Indexer
from .writer.pruner import Pruner
from .writer.timers import Timekeeper


@frozen
class Herald:
    """The storage actor's audience."""

    actors: Registry
    changes: ChangeLog
    counts: Counts
    deletions: Deletions
    lulls: Lulls
    revocations: Revocations
    interests: Interests
    alert_targets: Callable[[], Iterable[str]]
    stop_daemon: Callable[[], None] | None

    def committed(self, news: News) -> None:
        actors, concerned = self.actors, news.concerned
        self.changes.record(news)
        self.counts.add(news)
        for deed in news.deeds:
            logger.info("%s", deed)
        self.deletions.announce(news.deleted)
        self.lulls.hear(news)
        self.revocations.announce(news.revoked)
        if news.streams:
            actors.nudge(Indexer)
        if news.streams or news.sessions:
            actors.nudge(Pruner)
        if concerned or news.queues:
            self._nudge_alerters()
        for machine in sorted(news.machines):
            actors.nudge_if_running(HostActor, machine)
        if news.jobs:
            actors.nudge(JobActor)
        if news.timers:
            actors.nudge(Timekeeper)
        for stream in sorted(news.streams):
            actors.nudge_if_running(StreamActor, stream)
            if stream.startswith(ROOM):
                actors.nudge(RoomActor, stream.removeprefix(ROOM))
        for room in sorted(news.contexts):
            actors.nudge(RoomActor, room)
        # Nobody is woken for these, so their actors have work only while a call waits.
        passive = news.mailed | (news.sessions & {OPERATOR})
        awaited = {id for id in passive if actors.has_waiters(SessionActor, id, Ask)}
        actors.nudge_all(SessionActor, sorted(news.sessions - {OPERATOR} | awaited))
        interested = self.interests.in_any_of(concerned | news.queues)
        actors.nudge_all(QueueActor, sorted(news.queues | interested))

    def may_have_committed(self, revoked: Iterable[str] = ()) -> None:
        self.revocations.announce(revoked)
        self.lulls.end_all()
        for kind in (Sweeper, JobActor, Timekeeper, Pruner, Indexer):
            self.actors.nudge(kind)
        self._nudge_alerters()

    def lost_the_database(self, error: MootError) -> None:
        if self.stop_daemon:
            self.stop_daemon()

    def _nudge_alerters(self) -> None:
        for target in self.alert_targets():
            self.actors.nudge(Alerter, target)
