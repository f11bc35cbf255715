"""Which gateway a client tries next, and how long it waits for that one. It does no I/O."""

from collections import deque
from collections.abc import Sequence

from ...storage.errors import MootError
from .endpoint import Endpoint, NoDaemon, NotServing, Unresponsive

SEARCH_SECONDS = 15
SILENCE_SECONDS = 45

# With another gateway to go to, waiting long for this one costs more than a needless move.
_FIRST_HANDSHAKE_SECONDS = 1
_SHORT_SILENCE_SECONDS = 5

_LOCAL_TROUBLES = ("unreachable", "home-gone", "sandboxed", "storage-")


class Route:
    """A search goes round the gateways until one serves. A client stays there until it is lost.

    The search ends after one round if all are down. It goes round again while one is only
    silent or has no leader yet, since that is how a takeover looks.
    """

    def __init__(self, gateways: Sequence[Endpoint]) -> None:
        self.has_a_choice = len(gateways) > 1
        self.silence_seconds: float = self._usual_silence
        self.is_a_detour = False  # whether this search has had to wait for a silent gateway
        self._gateways = deque(gateways)
        self._failures: dict[str, MootError] = {}  # those of this round
        self._slow_rounds = 0
        self._search_ends: float | None = None

    @property
    def gateway(self) -> Endpoint:
        return self._gateways[0]

    @property
    def handshake_seconds(self) -> float:
        return _FIRST_HANDSHAKE_SECONDS + self._slow_rounds if self.has_a_choice else SEARCH_SECONDS

    @property
    def is_in_mid_round(self) -> bool:
        return bool(self._failures)

    @property
    def _usual_silence(self) -> float:
        return _SHORT_SILENCE_SECONDS if self.has_a_choice else SILENCE_SECONDS

    def end_search(self) -> None:
        self._failures, self._slow_rounds, self._search_ends = {}, 0, None
        self.is_a_detour = False

    def pass_over(self, failure: MootError, now: float, deadline: float) -> MootError | None:
        """The gateway gave no connection. Returns why the search has failed, unless it goes on."""
        is_local = isinstance(failure, NoDaemon) or failure.code.startswith(_LOCAL_TROUBLES)
        if not (self.has_a_choice and is_local):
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
        present = [error for error in failures.values() if isinstance(error, Unresponsive)]
        if present and now < min(self._search_ends, deadline):
            # Unless one of them did answer, it may be the link or this machine that is slow.
            self._slow_rounds += not any(isinstance(error, NotServing) for error in present)
            return None
        self.end_search()
        return _none_serves(failures)

    def leave(self, failure: MootError, age: float) -> MootError:
        """The connection has ended after `age` seconds. Returns what that means for its calls."""
        # Silence from the start may be a large frame on a slow link, which needs more time.
        is_slow = isinstance(failure, Unresponsive) and age < self.silence_seconds * 1.2
        longer = min(self.silence_seconds * 2, SILENCE_SECONDS)
        self.silence_seconds = longer if is_slow else self._usual_silence
        if self.has_a_choice and failure.code == "home-gone":
            failure = NoDaemon(self.gateway.where, "its state folder is gone")
        self._gateways.rotate(-1)
        return failure


def _none_serves(failures: dict[str, MootError]) -> MootError:
    causes = "; ".join(
        f"{url}: {error.why if isinstance(error, NoDaemon) else error.message}".rstrip(".")
        for url, error in sorted(failures.items())
    )
    message = f"None of the gateways serves. {causes}."
    if any(isinstance(error, NoDaemon) for error in failures.values()):
        return NotServing("unreachable", message)
    return MootError(next(iter(failures.values())).code, message)
