"""The actor of each alert target, which sends it the needs and results that it has not had.

What was sent is stored, so an alert that failed is still owed after any restart.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

from attrs import define, evolve, field

from ...storage.addresses import readable
from ...storage.errors import StorageError
from ...storage.queue_results import OwedResult
from ...storage.store import Store
from ..config.settings import Settings, seconds
from ..kernel.actor import Actor, logger
from ..kernel.clock import Clock
from ..writer.store_access import Storage
from .alerts import Alert, Target, alert_of, alert_of_result
from .causes import FinderContext
from .needs import Need, NeedsYou

RETRY_SECONDS = (5, 15, 60, 300)  # and then the last, for ever
_SECONDS_BETWEEN_READS = 1
_BURST_GAP_SECONDS = 3
_LONGEST_BURST_SECONDS = 60


@define(eq=False, slots=False)
class Alerter(Actor):
    """The actor that sends alerts to one target. Its key is the target's id."""

    retires_after = math.inf

    _storage: Storage
    _settings: Settings
    _clock: Clock
    _targets: Callable[[], Mapping[str, Target]]
    _web_origin: Callable[[], str]
    _known_targets: set[str] = field(factory=set[str], init=False)
    _first_seen: dict[str, float] | None = None
    _sent_but_unstored: set[str] = field(factory=set[str], init=False)
    _results_sent_but_unstored: list[OwedResult] = field(factory=list[OwedResult], init=False)
    _failures: int = 0
    _retry_at: float = 0
    _send_at: float = math.inf

    async def act(self) -> None:
        targets = self._targets()
        if self.key not in targets:
            return
        if self._known_targets != set(targets):
            await self._storage.write(lambda store: store.alerts.keep_only(targets))
            self._known_targets = set(targets)
        if self.mailbox.was_notified or self._clock.now() >= self._send_at:
            self._send_at = 0  # so that a read which fails is repeated
            await self._send_what_is_due(targets[self.key])
            await self._send_next_result(targets[self.key])
            self.pause_for(_SECONDS_BETWEEN_READS)
        if self._send_at < math.inf:
            self.act_again_in(self._clock.seconds_to_sleep(self._send_at))

    async def _send_what_is_due(self, target: Target) -> None:
        """Send the unsent needs that have outlasted the delay, or note when to send them."""
        current, sent = await self._storage.read_in_thread(self._read_needs)
        sent |= self._sent_but_unstored
        unsent = [need for need in current if need.id not in sent]
        now, delay = self._clock.now(), seconds(self._settings.current.alerts.delay)
        if self._first_seen is None:  # ages count, or restarts could put an alert off for ever
            self._first_seen = {need.id: now - need.age for need in unsent}
        seen = self._first_seen = {need.id: self._first_seen.get(need.id, now) for need in unsent}
        self._send_at = max(_end_of_burst(seen.values(), delay), self._retry_at)
        if now >= self._send_at:
            due = [need for need in unsent if seen[need.id] + delay <= now]
            await self._send(target, due, [need.id for need in current])

    def _read_needs(self, store: Store) -> tuple[list[Need], set[str]]:
        """Return the current needs, and the ids of those that this target has been sent."""
        viewer = store.projects.viewer_for_the_operator()  # a command may be typed in any folder
        config = self._settings.current
        quotes = "all" if config.alerts.include_text else "errors"
        found = NeedsYou.find(FinderContext(store, config, viewer, quotes)).entries()
        needs = [evolve(need, cause=readable(need.cause, viewer)) for need in found]
        return needs, store.alerts.sent_to(self.key)

    async def _send(self, target: Target, due: Sequence[Need], current: Collection[str]) -> None:
        """Send one alert and record the outcome. `current` has the ids of all present needs."""
        alerts = self._settings.current.alerts
        alert = alert_of(due, include_text=alerts.include_text, origin=self._web_origin())
        if not await self._try_to_send(target, alert):
            return
        sent = self._sent_but_unstored = self._sent_but_unstored | {need.id for need in due}
        with suppress(StorageError):  # a full disk must not have it sent over and over
            await self._storage.write(lambda s: s.alerts.note_sent(self.key, sent, current))
            self._sent_but_unstored = set()

    async def _send_next_result(self, target: Target) -> None:
        """Send the oldest result of a queue that this target is owed, or note when to do so."""
        send_needs_at, self._send_at = self._send_at, 0  # so that a read which fails is repeated
        unsent = await self._storage.read(self._read_next_result)
        self._send_at = min(send_needs_at, self._retry_at) if unsent else send_needs_at
        if unsent is None or self._clock.now() < self._retry_at:
            return
        owed, alert = unsent
        if await self._try_to_send(target, alert):
            self._results_sent_but_unstored.append(owed)
            with suppress(StorageError):
                await self._storage.write(self._note_results_sent)
                self._results_sent_but_unstored = []

    def _read_next_result(self, store: Store) -> tuple[OwedResult, Alert] | None:
        sent = self._results_sent_but_unstored
        for owed in store.queue_results.owed_to(self.key, len(sent) + 1):
            if owed not in sent:
                return owed, alert_of_result(owed.result, store.projects.viewer_for_the_operator())
        return None

    def _note_results_sent(self, store: Store) -> None:
        for owed in self._results_sent_but_unstored:
            store.queue_results.note_sent(owed)
        store.alerts.note_success(self.key)

    async def _try_to_send(self, target: Target, alert: Alert) -> bool:
        """Send an alert and return True, or record the failure and when to try again."""
        if not (error := await target.send(alert)):
            self._failures = 0
            return True
        if not self._failures:
            logger.warning("An alert to %s failed, and is retried: %s.", target.label, error)
        pause = RETRY_SECONDS[min(self._failures, len(RETRY_SECONDS) - 1)]
        self._failures, self._retry_at = self._failures + 1, self._clock.now() + pause
        await self._storage.write(lambda s: s.alerts.note_failure(self.key, target.label, error))
        return False


def _end_of_burst(first_seen: Collection[float], delay: float) -> float:
    """Return the time at which the oldest need is due, and all that came close behind it."""
    first, *later = sorted(first_seen) or [math.inf]
    last = first
    for moment in later:
        if moment - last <= _BURST_GAP_SECONDS and moment - first <= _LONGEST_BURST_SECONDS:
            last = moment
    return last + max(delay, _BURST_GAP_SECONDS)
