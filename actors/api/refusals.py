"""Logs the tokens that were refused, but so few that a flood pushes nothing out of the log."""

import math
from collections.abc import Callable

import trio

from ...storage.errors import MootError
from ..kernel.actor import logger

LINES_AT_ONCE = 10
_PERIOD_MINUTES = 10


class Refusals:
    def __init__(self) -> None:
        self.total = 0
        self._in_period = 0
        self._period_ends = -math.inf

    def note(self, peer: Callable[[], str], why: MootError) -> None:
        if trio.current_time() >= self._period_ends:
            if (unlogged := self._in_period - LINES_AT_ONCE) > 0:
                logger.warning("%d more tokens were refused, and not logged.", unlogged)
            self._in_period, self._period_ends = 0, trio.current_time() + _PERIOD_MINUTES * 60
        self.total += 1
        self._in_period += 1
        if self._in_period <= LINES_AT_ONCE:
            logger.warning("Refused a token from %s: %s", peer(), why)
        elif self._in_period == LINES_AT_ONCE + 1:
            logger.warning("For up to %d minutes, refusals are only counted.", _PERIOD_MINUTES)
