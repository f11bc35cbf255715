"""The core for a client with many calls at once: it batches writes, and cancels waits."""

import math
from typing import Any

import orjson

from ...actors.api.methods import TABLE
from ...actors.api.methods.call import Write
from ...actors.base.limits import BATCH_CALLS
from ...storage.errors import MootError
from ..protocol.names import CANCEL
from ..protocol.rpc import check_values
from .core import Call, Core, gave_up
from .endpoint import Endpoint, Json

CLOSING_POLL_SECONDS = 0.005
PROBE_SECONDS = 1  # between the pings for a call that is past its timeout

_BATCH_BYTES = 512 << 10
_LATE_SECONDS = 5  # how long past its timeout a wait bears a silent daemon


class Multiplexer(Core):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._heard_at = -math.inf
        self._unanswered_pings = 0

    def hear(self, now: float) -> None:
        """Bytes have come. On a slow link, a whole message may take far longer."""
        self._heard_at, self._unanswered_pings = now, 0

    def connected(self, now: float) -> None:
        super().connected(now)
        self.hear(now)

    @property
    def seconds_between_pings(self) -> float:
        return self.route.silence_seconds / 3

    def count_a_ping(self) -> None:
        """Raises `TimeoutError` if no byte has come since the last two."""
        if self._unanswered_pings == 2:
            raise TimeoutError("it does not respond")
        self._unanswered_pings += 1

    def is_overdue(self, call: Call, now: float) -> bool:
        """Whether to stop waiting for a call whose timeout the daemon should have reported.

        While the daemon is heard from, the call or its answer may be crossing a slow link.
        """
        time_to_move = self.route.silence_seconds if self.route.has_a_choice else 0
        return now >= max(call.deadline, self._heard_at) + _LATE_SECONDS + time_to_move

    def overdue(self, call: Call) -> MootError:
        return gave_up(call, self.route.gateway.silence())

    def abandon(self, call: Call) -> None:
        """Even a call that has been answered is cancelled, which frees the mail in its answer."""
        super().abandon(call)
        if call.sent_at is not None and call.method in TABLE and TABLE[call.method].is_cancellable:
            self._notify(CANCEL, {"id": call.id})

    def _prepare_frame(self, now: float) -> None:
        batch: list[bytes] = []
        size = 0
        while len(batch) < BATCH_CALLS and (call := self._next_unsent()) and _shares_a_frame(call):
            size += len(call.frame)
            if size > _BATCH_BYTES:
                break
            batch.append(self._take_unsent(now).frame)
        if batch:
            self._ready_frames.append(b"[%b]" % b",".join(batch) if len(batch) > 1 else batch[0])
        else:
            super()._prepare_frame(now)

    def _encode(self, request: Json) -> bytes:
        try:
            frame = orjson.dumps(request)
        except orjson.JSONEncodeError as error:
            raise MootError("invalid", f"{error}.") from None
        check_values(frame.decode())  # the daemon's refusal of a whole frame names no call
        return frame

    def _decode(self, frame: str | bytes) -> Any:
        return orjson.loads(frame)


def _shares_a_frame(call: Call) -> bool:
    """A batch is answered whole, so it takes only calls that are quick and answer briefly."""
    return call.method in TABLE and issubclass(TABLE[call.method], Write)
