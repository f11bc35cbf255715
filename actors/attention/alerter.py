"""One actor for each alert target. It sends what needs a person and has not been sent there yet.

That follows from stored state, so an alert that failed is still owed after any restart.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

from attrs import evolve

from ...storage.addresses import readable
from ...storage.errors import StorageError
from ...storage.store import Store
from ..config.settings import Settings, seconds
from ..kernel.actor import Actor, logger
from ..kernel.clock import Clock
from ..kernel.mailbox import Mailbox
from ..writer.storage import Storage
from .alerts import Target, alert_of
from .need_finders import FinderContext
from .needs import Need, NeedsYou

RETRY_SECONDS = (5, 15, 60, 300)  # and then the last, for ever
_SECONDS_BETWEEN_LOOKS = 1
_BURST_GAP_SECONDS = 3
_LONGEST_BURST_SECONDS = 60


class Alerter(Actor):
    retires_after = math.inf

    def __init__(
        self,
        key: str,
        mailbox: Mailbox,
        storage: Storage,
        settings: Settings,
        clock: Clock,
        targets: Callable[[], Mapping[str, Target]],
        web_origin: Callable[[], str],
    ) -> None:
        super().__init__(key, mailbox)
        self._storage = storage
        self._settings = settings
        self._clock = clock
        self._targets = targets
        self._web_origin = web_origin
        self._known_targets: set[str] = set()
        self._first_seen: dict[str, float] | None = None
        self._sent_but_unstored: set[str] = set()
        self._failures = 0
        self._retry_at = 0.0
        self._send_at = math.inf

    async def act(self) -> None:
        targets = self._targets()
        if self.key not in targets:
            return
        if self._known_targets != set(targets):
            await self._storage.write(lambda store: store.alerts.keep_only(targets))
            self._known_targets = set(targets)
        if self.mailbox.was_notified or self._clock.now() >= self._send_at:
            self._send_at = 0  # so that a look which fails is repeated
            await self._send_what_is_due(targets[self.key])
            self.pause_for(_SECONDS_BETWEEN_LOOKS)
        if self._send_at < math.inf:
            self.act_again_in(self._clock.seconds_to_sleep(self._send_at))

    async def _send_what_is_due(self, target: Target) -> None:
        standing, sent = await self._storage.read_in_thread(self._look)
        sent |= self._sent_but_unstored
        unsent = [need for need in standing if need.id not in sent]
        now, delay = self._clock.now(), seconds(self._settings.current.alerts.delay)
        seen = self._first_seen = self._when_first_seen(unsent, now)
        self._send_at = max(_end_of_burst(seen.values(), delay), self._retry_at)
        if now >= self._send_at:
            due = [need for need in unsent if seen[need.id] + delay <= now]
            await self._send(target, due, [need.id for need in standing])

    def _look(self, store: Store) -> tuple[list[Need], set[str]]:
        viewer = store.projects.viewer_for_the_operator()  # a command may be typed in any folder
        found = NeedsYou.find(FinderContext(store, self._settings.current, viewer)).entries()
        needs = [evolve(need, cause=readable(need.cause, viewer)) for need in found]
        return needs, store.alerts.sent_to(self.key)

    def _when_first_seen(self, needs: Sequence[Need], now: float) -> dict[str, float]:
        """After a restart their ages count, or restarts could put an alert off for ever."""
        if self._first_seen is None:
            return {need.id: now - need.age for need in needs}
        return {need.id: self._first_seen.get(need.id, now) for need in needs}

    async def _send(self, target: Target, due: Sequence[Need], standing: Collection[str]) -> None:
        alerts = self._settings.current.alerts
        alert = alert_of(due, include_text=alerts.include_text, origin=self._web_origin())
        if error := await target.send(alert):
            if not self._failures:
                logger.warning("An alert to %s failed, and is retried: %s.", target.label, error)
            pause = RETRY_SECONDS[min(self._failures, len(RETRY_SECONDS) - 1)]
            self._failures, self._retry_at = self._failures + 1, self._clock.now() + pause
            await self._storage.write(
                lambda s: s.alerts.note_failure(self.key, target.label, error)
            )
            return
        self._failures = 0
        sent = self._sent_but_unstored = self._sent_but_unstored | {need.id for need in due}
        with suppress(StorageError):  # a full disk must not have it sent over and over
            await self._storage.write(lambda s: s.alerts.note_sent(self.key, sent, standing))
            self._sent_but_unstored = set()


def _end_of_burst(first_seen: Collection[float], delay: float) -> float:
    """When to send: once the oldest entry is due, and so are all that came close behind it."""
    first, *later = sorted(first_seen) or [math.inf]
    last = first
    for moment in later:
        if moment - last <= _BURST_GAP_SECONDS and moment - first <= _LONGEST_BURST_SECONDS:
            last = moment
    return last + max(delay, _BURST_GAP_SECONDS)
