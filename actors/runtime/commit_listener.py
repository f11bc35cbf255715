"""Spreads the news of each commit: it nudges the actors that have to look at the store again."""

from collections.abc import Callable, Iterable

from attrs import frozen

from ...storage.addresses import OPERATOR, ROOM
from ...storage.database import ChangeSet
from ...storage.errors import MootError
from ..api.grants import Revocations
from ..attention.alerter import Alerter
from ..hosts.host_actor import HostActor
from ..kernel.actor import logger
from ..kernel.mailbox import Ask
from ..kernel.registry import Registry
from ..mail.no_mail_flags import NoMailFlags
from ..queues.job_actor import JobActor
from ..queues.queue_actor import QueueActor, QueueWatchList
from ..streams.room_actor import RoomActor
from ..streams.stream_actor import StreamActor
from ..supervisor.open_waits import DeletionWatches
from ..wakes.sweeper import Sweeper
from ..wakes.wake_actor import WakeActor
from ..writer.change_log import ChangeLog, CommitCounts
from ..writer.pruner import Pruner
from ..writer.search_indexer import Indexer
from ..writer.timers import TimerActor


@frozen
class ActorNotifier:
    """The storage actor's audience."""

    actors: Registry
    changes: ChangeLog
    counts: CommitCounts
    deletions: DeletionWatches
    lulls: NoMailFlags
    revocations: Revocations
    interests: QueueWatchList
    alert_targets: Callable[[], Iterable[str]]
    stop_daemon: Callable[[], None] | None

    def committed(self, news: ChangeSet) -> None:
        actors, concerned = self.actors, news.affected_sessions
        self.changes.record(news)
        self.counts.add(news)
        for deed in news.audit_entries:
            logger.info("%s", deed)
        self.deletions.announce(news.deleted)
        self.lulls.clear_for_changes(news)
        self.revocations.announce(news.revoked)
        if news.streams:
            actors.notify(Indexer)
        if news.streams or news.sessions:
            actors.notify(Pruner)
        if concerned or news.queues:
            self._nudge_alerters()
        for machine in sorted(news.machines):
            actors.notify_if_running(HostActor, machine)
        if news.jobs:
            actors.notify(JobActor)
        if news.timers:
            actors.notify(TimerActor)
        for stream in sorted(news.streams):
            actors.notify_if_running(StreamActor, stream)
            if stream.startswith(ROOM):
                actors.notify(RoomActor, stream.removeprefix(ROOM))
        for room in sorted(news.contexts):
            actors.notify(RoomActor, room)
        # Nobody is woken for these, so their actors have work only while a call waits.
        passive = news.mailed | (news.sessions & {OPERATOR})
        awaited = {id for id in passive if actors.has_waiters(WakeActor, id, Ask)}
        actors.notify_all(WakeActor, sorted(news.sessions - {OPERATOR} | awaited))
        interested = self.interests.in_any_of(concerned | news.queues)
        actors.notify_all(QueueActor, sorted(news.queues | interested))

    def may_have_committed(self, revoked: Iterable[str] = ()) -> None:
        self.revocations.announce(revoked)
        self.lulls.clear_all()
        for kind in (Sweeper, JobActor, TimerActor, Pruner, Indexer):
            self.actors.notify(kind)
        self._nudge_alerters()

    def lost_the_database(self, error: MootError) -> None:
        if self.stop_daemon:
            self.stop_daemon()

    def _nudge_alerters(self) -> None:
        for target in self.alert_targets():
            self.actors.notify(Alerter, target)
