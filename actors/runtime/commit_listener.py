"""The commit listener, which notifies the actors that each commit concerns."""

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
    """The storage actor's `CommitListener`."""

    actors: Registry
    change_log: ChangeLog
    counts: CommitCounts
    deletions: DeletionWatches
    no_mail_flags: NoMailFlags
    revocations: Revocations
    watch_list: QueueWatchList
    alert_targets: Callable[[], Iterable[str]]
    stop_daemon: Callable[[], None] | None

    def committed(self, changes: ChangeSet) -> None:
        """Record a commit, and notify every actor that its changes concern."""
        actors, concerned = self.actors, changes.affected_sessions
        self.change_log.record(changes)
        self.counts.add(changes)
        for entry in changes.audit_entries:
            logger.info("%s", entry)
        self.deletions.announce(changes.deleted)
        self.no_mail_flags.clear_for_changes(changes)
        self.revocations.announce(changes.revoked)
        if changes.streams:
            actors.notify(Indexer)
        if changes.streams or changes.sessions:
            actors.notify(Pruner)
        if concerned or changes.queues:
            self._notify_alerters()
        for machine in sorted(changes.machines):
            actors.notify_if_running(HostActor, machine)
        if changes.jobs:
            actors.notify(JobActor)
        if changes.timers:
            actors.notify(TimerActor)
        for stream in sorted(changes.streams):
            actors.notify_if_running(StreamActor, stream)
            if stream.startswith(ROOM):
                actors.notify(RoomActor, stream.removeprefix(ROOM))
        for room in sorted(changes.contexts):
            actors.notify(RoomActor, room)
        # Nobody is woken for these, so their actors have work only while a call waits.
        passive = changes.mailed | (changes.sessions & {OPERATOR})
        awaited = {id for id in passive if actors.has_waiters(WakeActor, id, Ask)}
        actors.notify_all(WakeActor, sorted(changes.sessions - {OPERATOR} | awaited))
        interested = self.watch_list.watchers_of(concerned | changes.queues)
        actors.notify_all(QueueActor, sorted(changes.queues | interested))

    def may_have_committed(self, revoked: Iterable[str] = ()) -> None:
        """Handle a commit whose outcome is unknown, by having all due work looked for again."""
        self.revocations.announce(revoked)
        self.no_mail_flags.clear_all()
        for kind in (Sweeper, JobActor, TimerActor, Pruner, Indexer):
            self.actors.notify(kind)
        self._notify_alerters()

    def lost_the_database(self, error: MootError) -> None:
        if self.stop_daemon:
            self.stop_daemon()

    def _notify_alerters(self) -> None:
        for target in self.alert_targets():
            self.actors.notify(Alerter, target)
