"""Extends `Core` for concurrent calls: it batches writes, cancels waits and detects silence."""

import math
from typing import Any

import orjson

from ...actors.api.methods import TABLE
from ...actors.api.methods.base import Write
from ...actors.base.limits import BATCH_CALLS
from ...storage.errors import MootError
from ..protocol.rpc import check_values
from ..protocol.websocket import CANCEL
from .core import Call, Core, gave_up_error
from .endpoint import Endpoint, Json

CLOSING_POLL_SECONDS = 0.005
PROBE_SECONDS = 1  # between the pings for a call that is past its timeout

_BATCH_BYTES = 512 << 10
_LATE_SECONDS = 5  # how long past its timeout a wait tolerates a silent daemon


class Multiplexer(Core):
    """The state of a client whose concurrent calls share one connection, without I/O."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._last_activity = -math.inf
        self._unanswered_pings = 0

    def note_activity(self, now: float) -> None:
        """Record that bytes have arrived. On a slow link, a whole message may take far longer."""
        self._last_activity, self._unanswered_pings = now, 0

    def connected(self, now: float) -> None:
        super().connected(now)
        self.note_activity(now)

    @property
    def seconds_between_pings(self) -> float:
        return self.route.silence_seconds / 3

    def count_ping(self) -> None:
        """Count a ping, and raise `TimeoutError` if no byte has arrived since the last two."""
        if self._unanswered_pings == 2:
            raise TimeoutError("it does not respond")
        self._unanswered_pings += 1

    def raise_if_overdue(self, call: Call, now: float) -> None:
        """Give up on a call whose timeout the daemon should have reported by now.

        While bytes keep arriving, the call or its answer may still be crossing a slow link.
        """
        time_to_switch = self.route.silence_seconds if self.route.has_alternatives else 0
        if now >= max(call.deadline, self._last_activity) + _LATE_SECONDS + time_to_switch:
            raise gave_up_error(call, self.route.gateway.unresponsive_error())

    def abandon(self, call: Call) -> None:
        """Abandon and cancel a call, even an answered one, to release the mail in its answer."""
        super().abandon(call)
        if call.sent_at is not None and call.method in TABLE and TABLE[call.method].is_cancellable:
            self._notify(CANCEL, {"id": call.id})

    def _prepare_frame(self, now: float) -> None:
        """Join the next unsent calls into one batch, as far as they may be batched and fit."""
        batch: list[bytes] = []
        size = 0
        while len(batch) < BATCH_CALLS and (call := self._next_unsent()) and _may_be_batched(call):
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


def _may_be_batched(call: Call) -> bool:
    """Return whether a call may be batched. A batch is answered whole, so only writes qualify."""
    return call.method in TABLE and issubclass(TABLE[call.method], Write)
