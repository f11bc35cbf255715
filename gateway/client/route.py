"""Chooses the gateway that a client tries next, and its timeouts. This module does no I/O."""

from collections import deque
from collections.abc import Sequence

from ...storage.errors import MootError
from .endpoint import Endpoint, NoDaemon, NotServing, Unresponsive

SEARCH_SECONDS = 15
SILENCE_SECONDS = 45

# When there is another gateway, a long wait for this one costs more than a needless switch.
_FIRST_HANDSHAKE_SECONDS = 1
_SHORT_SILENCE_SECONDS = 5

# These errors are specific to one gateway, so another gateway may still serve.
_SPECIFIC_CODES = ("unreachable", "home-gone", "sandboxed", "storage-")


class Route:
    """The order in which a client tries its gateways. It stays with one until that fails.

    A search tries each gateway in turn until one serves. It ends after one round if all are down.
    It starts another round while a gateway is only silent or has no leader yet, since that is what
    a takeover looks like.
    """

    def __init__(self, gateways: Sequence[Endpoint]) -> None:
        self.has_alternatives = len(gateways) > 1
        self.silence_seconds: float = self._usual_silence
        self.is_a_detour = False  # whether this search has had to wait for a silent gateway
        self._gateways = deque(gateways)
        self._failures: dict[str, MootError] = {}  # of the current round, by URL
        self._slow_rounds = 0
        self._search_ends: float | None = None

    @property
    def gateway(self) -> Endpoint:
        return self._gateways[0]

    @property
    def handshake_seconds(self) -> float:
        growing = _FIRST_HANDSHAKE_SECONDS + self._slow_rounds
        return growing if self.has_alternatives else SEARCH_SECONDS

    @property
    def is_in_mid_round(self) -> bool:
        return bool(self._failures)

    @property
    def _usual_silence(self) -> float:
        return _SHORT_SILENCE_SECONDS if self.has_alternatives else SILENCE_SECONDS

    def end_search(self) -> None:
        self._failures, self._slow_rounds, self._search_ends = {}, 0, None
        self.is_a_detour = False

    def skip_gateway(self, failure: MootError, now: float, deadline: float) -> MootError | None:
        """Skip a gateway that gave no connection. Return an error if that ends the search."""
        is_specific = isinstance(failure, NoDaemon) or failure.code.startswith(_SPECIFIC_CODES)
        if not (self.has_alternatives and is_specific):
            self.end_search()  # the others would say the same
            return failure
        if self._search_ends is None:
            self._search_ends = now + SEARCH_SECONDS
        self.is_a_detour |= type(failure) is Unresponsive
        self._failures[self.gateway.url] = failure
        self._gateways.rotate(-1)
        if len(self._failures) < len(self._gateways):
            return None
        failures, self._failures = self._failures, {}
        silent = [error for error in failures.values() if isinstance(error, Unresponsive)]
        if silent and now < min(self._search_ends, deadline):
            # If no gateway answered, the network or this machine may be slow, so allow more time.
            self._slow_rounds += not any(isinstance(error, NotServing) for error in silent)
            return None
        self.end_search()
        return _all_failed_error(failures)

    def leave_gateway(self, failure: MootError, age: float) -> MootError:
        """Leave a connection that ended after `age` seconds. Return the error for its calls."""
        # Silence from the start may be a large frame on a slow link, which needs more time.
        is_slow = isinstance(failure, Unresponsive) and age < self.silence_seconds * 1.2
        longer = min(self.silence_seconds * 2, SILENCE_SECONDS)
        self.silence_seconds = longer if is_slow else self._usual_silence
        if self.has_alternatives and failure.code == "home-gone":
            failure = NoDaemon(self.gateway.where, "its state folder is gone")
        self._gateways.rotate(-1)
        return failure


def _all_failed_error(failures: dict[str, MootError]) -> MootError:
    causes = "; ".join(
        f"{url}: {error.why if isinstance(error, NoDaemon) else error.message}".rstrip(".")
        for url, error in sorted(failures.items())
    )
    message = f"None of the gateways serves. {causes}."
    if any(isinstance(error, NoDaemon) for error in failures.values()):
        return NotServing("unreachable", message)
    return MootError(next(iter(failures.values())).code, message)
