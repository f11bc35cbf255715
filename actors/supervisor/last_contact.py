"""The in-memory record of when each session or host was last heard from.

Any call is *contact*, which renews a lease. A call that the agent itself made is also *activity*,
which shows that it has not stalled. A pager's call is only contact, because a pager keeps running
while its agent hangs. A connection or a blocked call counts for as long as it is open.

Recording contact writes nothing. A stored timer fires when a limit may have passed, and its handler
consults this record, and then either sets the timer again or stores the new state:

    timer        handler                  new state
    stall        sessions/stalls.py       the session has stalled
    lease        wakes/reachability.py    the session is unreachable
    host-lease   hosts/registration.py    the host is away

All times are on the steady clock. A transaction may read the record from another thread.
"""

from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import contextmanager

from attrs import define

from ...storage.records import Timer
from ..kernel.clock import Clock

_LATE_LEASE_TIMER_SECONDS = 5


@define
class _Peer:
    heard_at: float = 0
    active_at: float = 0
    open_contacts: int = 0
    open_activities: int = 0
    has_lease: bool = False
    has_lapsed: bool = False


_NEVER_HEARD = _Peer()


class LastContact:
    """The last contact and the last activity of each peer, by its id.

    `on_lease_change` is called when a peer with a lease closes its last connection or blocked call,
    or makes contact after its lease has lapsed. `on_activity` is given the peer and the time.
    """

    def __init__(
        self, clock: Clock, on_lease_change: Callable[[str], None] = lambda _: None
    ) -> None:
        self.started_at = clock.now()
        self.on_activity: Callable[[str, float], None] = lambda _id, _now: None
        self._clock = clock
        self._on_lease_change = on_lease_change
        self._peers = defaultdict[str, _Peer](_Peer)

    def record(self, id: str, *, is_activity: bool = False) -> None:
        """Record contact with a peer at the current time, and optionally activity."""
        peer = self._peers[id]
        peer.heard_at = self._clock.now()
        if peer.has_lapsed:
            self._on_lease_change(id)
        if is_activity:
            self.record_activity(id, peer.heard_at)

    def record_activity(self, id: str, now: float) -> None:
        """Record activity without renewing a lease, as for a run's output."""
        self._peers[id].active_at = now
        self.on_activity(id, now)

    @contextmanager
    def while_open(self, id: str, *, is_activity: bool = False) -> Generator[None]:
        """Count the whole block as contact, and optionally as activity."""
        self.record(id)
        peer = self._peers[id]
        peer.open_contacts += 1
        peer.open_activities += is_activity
        try:
            yield
        finally:
            self.record(id, is_activity=is_activity)  # first, so that another thread sees no gap
            peer.open_contacts -= 1
            peer.open_activities -= is_activity
            if peer.has_lease and not peer.open_contacts:
                self._on_lease_change(id)

    def watch_lease(self, id: str, *, has_lapsed: bool) -> None:
        """Have `on_lease_change` called for this peer from now on."""
        peer = self._peers[id]
        peer.has_lease, peer.has_lapsed = True, has_lapsed

    def has_lease(self, id: str) -> bool:
        return self._get(id).has_lease

    def is_connected(self, id: str) -> bool:
        return self._get(id).open_contacts > 0

    def was_heard_since(self, id: str, moment: float) -> bool:
        heard_at = self._get(id).heard_at
        return self.is_connected(id) or (heard_at > 0 and heard_at >= moment)

    def last_activity(self, id: str, now: float) -> float:
        """Return the time of the last activity that this runtime has seen, or 0."""
        peer = self._get(id)
        return now if peer.open_activities else peer.active_at

    def lease_left(self, timer: Timer, lease: float) -> float:
        """Return the seconds that remain of a lease whose timer is due.

        Time in which moot could not have heard the peer does not count. So the peer gets a whole
        new lease when the runtime starts, and when the timer is late.
        """
        now = self._clock.now()
        if self.is_connected(timer.key) or now - timer.due > _LATE_LEASE_TIMER_SECONDS:
            return lease
        return (self._get(timer.key).heard_at or self.started_at) + lease - now

    def forget(self, id: str) -> None:
        """Drop a deleted peer. Its open calls still count, in case its id is used again."""
        peer = self._peers[id]
        peer.has_lease = peer.has_lapsed = False
        if not peer.open_contacts:
            del self._peers[id]

    def _get(self, id: str) -> _Peer:
        return self._peers.get(id, _NEVER_HEARD)
