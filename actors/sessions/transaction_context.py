"""What a transaction has to know that is not in the store."""

from collections.abc import Callable, Sequence

from attrs import frozen

from ...storage.records import Session
from ...storage.store import Store
from ..config.settings import Config
from ..supervisor.open_waits import OpenWaits
from .run_time import parked_without_a_place


@frozen
class Context:
    """The settings, open waits and abilities of this runtime, at one moment."""

    config: Config
    open_waits: OpenWaits
    can_start: Callable[[Session], bool]  # whether the launcher, or a host, runs a session
    machine: str
    can_run_jobs: bool = False  # whether the launcher does the git work that worktrees need

    def is_local(self, machine: str) -> bool:
        """Return whether a run or a pid on that machine is this runtime's to judge."""
        return machine == self.machine

    def is_over_quota(self, store: Store, parent_id: str) -> bool:
        """Return whether a session already has `max_running` children running or about to."""
        running = store.sessions.count_running_or_starting_children(parent_id)
        limit = self.config.sessions.max_running
        return running >= limit and running - len(self._parked_children(store, parent_id)) >= limit

    def must_wait_in_line(self, store: Store, session: Session) -> bool:
        """Return whether too many siblings run. Blocked ones, who may wait for it, do not count."""
        if not session.spawned:
            return False
        parent_id, blocked = session.parent_id, self.open_waits.blocked
        limit = self.config.sessions.max_running
        if store.sessions.count_running_children(parent_id, blocked) < limit:
            return False
        waiting = {*blocked, *self._parked_children(store, parent_id)}
        return store.sessions.count_running_children(parent_id, waiting) >= limit

    def _parked_children(self, store: Store, parent_id: str) -> Sequence[str]:
        parked = store.approvals.running_children_that_ask(parent_id)
        return parked_without_a_place(parked, self.config.sessions.max_running)
