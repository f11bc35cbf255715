"""How every client follows a stream: by a paced subscription, one batch for each read.

A *read* is a `msg.subscribe` call with `paced`, whose result is the next batch after its `after`.
The reader keeps nothing but that cursor. The first read opens a subscription. The daemon pushes a
batch and pauses, so a slow reader costs no memory and does not count as listening. A read that
starts where a paused subscription stands resumes it with `msg.more`.

To the rest of the client, a read is an ordinary call. After a lost connection it is repeated,
which subscribes again at the cursor. A cancelled read has not moved the cursor, so nothing is lost.
"""

from collections.abc import Callable

from ..protocol.websocket import BATCH, ENDED, MORE, UNSUBSCRIBE
from .endpoint import Json

# A reader never says that it has finished, so old paused subscriptions make way for new ones.
_KEPT_OPEN = 256


class Subscriptions:
    """The paced subscriptions of one connection. `notify` sends the daemon a notification."""

    def __init__(self, notify: Callable[[str, Json], None]) -> None:
        self._notify = notify
        self._reads: dict[int, Json] = {}  # the params of each open read, by its call's id
        self._opening: set[int] = set()  # the calls whose subscription has no id yet
        self._reading: dict[str, int] = {}  # the call that waits for each subscription
        self._paused: dict[str, Json] = {}  # the params of the read that would resume each

    def begin_read(self, call_id: int, params: Json, deadline: float) -> bool:
        """Resume a paused subscription if one fits. Return whether the call must open one."""
        # A subscription keeps its first deadline, so it fits only a read with the same one.
        wanted = self._reads[call_id] = params | {"timeout": round(deadline, 1)}
        if id := next((id for id, paused in self._paused.items() if paused == wanted), None):
            del self._paused[id]
            self._reading[id] = call_id
            self._notify(MORE, {"subscription": id})
            return False
        if self._paused and len(self._paused) + len(self._reads) > _KEPT_OPEN:
            self._unsubscribe(next(iter(self._paused)))
        self._opening.add(call_id)
        return True

    def cancel_read(self, call_id: int) -> None:
        if self._reads.pop(call_id, None):
            for id in [id for id, reader in self._reading.items() if reader == call_id]:
                self._unsubscribe(id)

    def to_response(self, message: Json) -> Json | None:
        """Translate a message from the daemon into the response that settles a call, if any."""
        if (call_id := message.get("id", 0)) in self._opening:
            self._opening.remove(call_id)
            if "error" in message:
                self._reads.pop(call_id, None)
                return message
            self._reading[id := message["result"]["subscription"]] = call_id
            if call_id not in self._reads:  # it was cancelled in the meantime
                self._unsubscribe(id)
            return None
        if message.get("method") not in (BATCH, ENDED):
            return message
        pushed = message["params"]
        self._paused.pop(id := pushed.pop("subscription"), None)
        if not (call_id := self._reading.pop(id, None)):
            return None
        params = self._reads.pop(call_id)
        if "error" in pushed:
            return {"id": call_id, "error": pushed["error"]}
        self._paused[id] = params | {"after": pushed["cursor"]}
        return {"id": call_id, "result": pushed}

    def _unsubscribe(self, id: str) -> None:
        self._paused.pop(id, None)
        self._reading.pop(id, None)
        self._notify(UNSUBSCRIBE, {"subscription": id})
