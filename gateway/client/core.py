"""What every client does about its calls: ids, repeats after a lost connection, and giving up.

It does no I/O and reads no clock. A client connects where `route` says, reports what became of
that, sends the frames that it is given, and hands in those that arrive.
"""

import math
from collections import deque
from collections.abc import Callable
from functools import cached_property

from ...actors.base import light_json as json
from ...actors.base.light_typing import Any, cast
from ...actors.base.limits import FRAME_BYTES, too_large
from ...storage.errors import MootError
from ..protocol.names import SUBSCRIBE
from .endpoint import (
    RECONNECT_SECONDS,
    RUNS_RECONNECT_SECONDS,
    Endpoint,
    Json,
    NoDaemon,
    NotServing,
    TokenReplaced,
    Unresponsive,
)
from .route import Route
from .subscriptions import Subscriptions

QUICK_DROPS = 100

_TAKE, _GIVE_BACK = "queue.take", "queue.give_back"
OUTAGES = (
    "storage-unreachable",
    "storage-read-only",
    "storage-busy",
    "storage-full",
    "outcome-unknown",
)

_PAUSE_SECONDS = 0.05
_PAUSE_IN_AN_OUTAGE_SECONDS = 0.5
_PAUSE_BETWEEN_ROUNDS_SECONDS = 0.2
_RESTART_SECONDS = 2  # a wait that times out during a restart should still get its true answer


class Call:
    """One call, from when it is made until it is settled. Without a method, it only connects."""

    def __init__(self, id: int, method: str, params: Json, now: float, deadline: float) -> None:
        self.id = id
        self.method = method
        self.params = params
        self.started = now
        self.deadline = max(now, min(deadline, now + _timeout_of(params)))
        self.frame = b""
        self.sent_at: float | None = None
        self.is_repeated = False
        self.quick_drops = 0
        self.refused_since = math.inf  # by a daemon whose store is away
        self.undoing: Call | None = None  # the call that gives back what this one may have taken
        self.outcome: Json | MootError | None = None
        self.on_settled: Callable[[], object] = lambda: None

    def result(self) -> Any:
        assert self.outcome is not None
        if isinstance(self.outcome, MootError):
            raise self.outcome
        if "error" not in self.outcome:
            return self.outcome["result"]
        code, message = self.outcome["error"]["data"]["code"], self.outcome["error"]["message"]
        if self.is_repeated and code.startswith("storage-") and self.params.get("key"):
            raise _unknown(message, self.params["key"])  # the first try may not have failed
        raise MootError(code, message)


class Core:
    """`patience` is how long a call waits for a daemon that has gone away.

    Nobody is there to repeat a run's call. So a run also waits for its first connection, and
    repeats what the daemon refuses because its store is away.
    """

    def __init__(self, endpoint: Endpoint, patience: float | None = None) -> None:
        self.route = Route(endpoint.gateways())
        self.is_closed = False
        self.wake_sender: Callable[[], object] = lambda: None
        self._endpoint = endpoint
        self._given_patience = patience
        self._last_id = 0
        self._unsettled: dict[int, Call] = {}
        self._unsent: deque[Call] = deque()
        self._ready_frames: deque[bytes] = deque()  # these go before any unsent call
        self._subscriptions = Subscriptions(self._notify)
        self._put_off: list[Call] = []  # tasks to give back, once the daemon is there again
        self._connected_at: float | None = None
        self._lost_at = -math.inf

    @property
    def has_calls(self) -> bool:
        return bool(self._unsettled)

    @cached_property
    def _is_a_runs(self) -> bool:
        return self._endpoint.is_a_runs

    @property
    def _patience(self) -> float:
        usual = RUNS_RECONNECT_SECONDS if self._is_a_runs else RECONNECT_SECONDS
        return usual if self._given_patience is None else self._given_patience

    def check_open(self) -> None:
        if self.is_closed:
            raise _client_is_closed()

    def begin(self, method: str, params: Json, now: float, deadline: float = math.inf) -> Call:
        """Past `deadline`, or its own timeout, a call does not wait for an absent daemon."""
        self.check_open()
        return self._add(method, params, now, deadline)

    def _add(self, method: str, params: Json, now: float, deadline: float) -> Call:
        self._last_id += 1
        call = Call(self._last_id, method, params, now, deadline)
        if method:
            call.frame = self._frame_of(call, params)
        self._unsettled[call.id] = call
        self._unsent.append(call)
        return call

    def begin_opening(self, now: float, deadline: float = math.inf) -> Call:
        """A call that is settled by the first search for a gateway."""
        return self.begin("", {}, now, deadline)

    def abandon(self, call: Call) -> None:
        """Its caller will not take its outcome."""
        self._unsettled.pop(call.id, None)
        self._subscriptions.cancel_read(call.id)
        self._undo_if_a_take(call)

    def close(self) -> None:
        """Fails the open calls. Those that are left give tasks back, so a client sees them out."""
        self.is_closed = True
        for call in list(self._unsettled.values()):
            if call.method != _GIVE_BACK:
                self._settle(call, _client_is_closed())

    def connected(self, now: float) -> None:
        self.route.end_search()
        self._connected_at = now
        self._ready_frames.clear()
        self._subscriptions = Subscriptions(self._notify)
        self._unsettled = {call.id: call for call in self._put_off} | self._unsettled
        self._put_off.clear()
        for call in list(self._unsettled.values()):
            if not call.method:
                self._settle(call, {"result": None})
            elif 0 < (timeout := _timeout_of(call.params)) < math.inf:
                left = max(0, timeout - (now - call.started))
                call.frame = self._frame_of(call, call.params | {"timeout": left})
        self._unsent = deque(self._unsettled.values())

    def hung_up(self) -> None:
        """The client has closed the connection itself, so it stays with that gateway."""
        self._connected_at = None

    def failed(self, failure: MootError, now: float) -> float:
        """The connection has ended, or never began. Returns how long to pause before the next."""
        self._unsent.clear()
        if isinstance(failure, TokenReplaced):
            return 0
        if self._connected_at is not None:
            self._lose_connection(self.route.leave(failure, now - self._connected_at), now)
            return (
                _PAUSE_IN_AN_OUTAGE_SECONDS if isinstance(failure, NotServing) else _PAUSE_SECONDS
            )
        deadline = max((call.deadline for call in self._unsettled.values()), default=now)
        if not (verdict := self.route.pass_over(failure, now, deadline + _RESTART_SECONDS)):
            return 0 if self.route.is_in_mid_round else _PAUSE_BETWEEN_ROUNDS_SECONDS
        for call in list(self._unsettled.values()):
            self._give_up_if_hopeless(call, verdict, now)
        return _PAUSE_SECONDS

    def next_frame(self, now: float) -> bytes | None:
        if not self._ready_frames and self._next_unsent():
            self._prepare_frame(now)
        return self._ready_frames.popleft() if self._ready_frames else None

    def _prepare_frame(self, now: float) -> None:
        call = self._take_unsent(now)
        is_a_read = call.method == SUBSCRIBE and call.params.get("paced")
        if not is_a_read or self._subscriptions.begin_read(call.id, call.params):
            self._ready_frames.append(call.frame)

    def _take_unsent(self, now: float) -> Call:
        call = self._unsent.popleft()
        call.sent_at = now
        return call

    def _notify(self, method: str, params: Json) -> None:
        notification = {"jsonrpc": "2.0", "method": method, "params": params}
        self._ready_frames.append(self._encode(notification))
        self.wake_sender()

    def receive(self, frame: str | bytes) -> None:
        try:
            content = self._decode(frame)
        except ValueError:
            raise MootError(
                "unreachable", "That is not a moot gateway: it sends no JSON."
            ) from None
        outage: NotServing | None = None
        messages = cast(list[Json], content if type(content) is list else [content])
        for response in filter(None, map(self._subscriptions.to_response, messages)):
            id = response.get("id", 0)
            if id is None and len(self._unsettled) == 1:  # the whole frame was refused
                [id] = self._unsettled
            if call := self._unsettled.get(id or 0):
                if "error" in response and (error := self._outage_to_outlast(call, response)):
                    outage = error
                else:
                    self._settle(call, response)
        if outage:
            raise outage  # so the client connects again, perhaps to another leader, and repeats

    def _outage_to_outlast(self, call: Call, response: Json) -> NotServing | None:
        code = response["error"].get("data", {}).get("code")
        if code not in OUTAGES or not self._is_a_runs or not self._patience:
            return None
        if code == "outcome-unknown" and not call.params.get("key"):
            return None
        has_time = (call.sent_at or 0) < call.refused_since + self._patience
        return NotServing(code, response["error"]["message"]) if has_time else None

    def _next_unsent(self) -> Call | None:
        while self._unsent and self._unsent[0].id not in self._unsettled:
            self._unsent.popleft()
        return self._unsent[0] if self._unsent else None

    def _settle(self, call: Call, outcome: Json | MootError) -> None:
        self._unsettled.pop(call.id, None)
        call.outcome = outcome
        if isinstance(outcome, MootError):  # the daemon's own answer never came
            self._undo_if_a_take(call)
        call.on_settled()

    def _undo_if_a_take(self, call: Call) -> None:
        """Gives back any task that the call took. Its key says which, on any connection."""
        was_sent = call.sent_at is not None or call.is_repeated
        if call.method == _TAKE and was_sent and call.params.get("key") and not call.undoing:
            params = {"take_key": call.params["key"]}
            undoing = call.undoing = self._add(_GIVE_BACK, params, call.started, math.inf)
            undoing.on_settled = lambda: self._put_off_if_unanswered(undoing)

    def _put_off_if_unanswered(self, call: Call) -> None:
        if isinstance(call.outcome, MootError):
            self._put_off.append(call)

    def _lose_connection(self, failure: MootError, now: float) -> None:
        self._connected_at, self._lost_at = None, now
        for call in list(self._unsettled.values()):
            # However little time a call has, it gets one try at another gateway.
            moves_on = self.route.has_a_choice and not call.is_repeated
            if call.sent_at is not None:
                if isinstance(failure, NotServing):
                    call.refused_since = min(call.refused_since, now)
                else:  # does this very call make the daemon go away?
                    call.quick_drops = call.quick_drops + 1 if now - call.sent_at < 1 else 0
                call.is_repeated, call.sent_at = True, None
            if not (moves_on and isinstance(failure, NoDaemon)):
                self._give_up_if_hopeless(call, failure, now)

    def _give_up_if_hopeless(self, call: Call, failure: MootError, now: float) -> None:
        patience_ends = max(self._lost_at, call.started) + self._patience
        # If nothing at all listens on the local socket, the CLI has to know, and starts a daemon.
        is_remote_or_there = bool(self._endpoint.url) or isinstance(failure, Unresponsive)
        may_wait = call.method or (self._is_a_runs and is_remote_or_there)
        if not (isinstance(failure, NoDaemon) and may_wait and self._patience):
            self._settle(call, failure)
        elif (
            now >= min(patience_ends, call.deadline + _RESTART_SECONDS)
            or call.quick_drops > QUICK_DROPS
        ):
            self._settle(call, gave_up(call, failure))

    def _frame_of(self, call: Call, params: Json) -> bytes:
        request = {"jsonrpc": "2.0", "id": call.id, "method": call.method, "params": params}
        frame = self._encode(request)
        if len(frame) > FRAME_BYTES:
            raise too_large("The call", FRAME_BYTES)
        return frame

    def _encode(self, request: Json) -> bytes:
        try:
            return json.dumps(request, ensure_ascii=False, allow_nan=False).encode()
        except UnicodeEncodeError:
            raise MootError(
                "invalid", "The text is not valid UTF-8, or has a lone surrogate."
            ) from None
        except (TypeError, ValueError) as error:
            raise MootError("invalid", f"{error}.") from None

    def _decode(self, frame: str | bytes) -> Any:
        return json.loads(frame)


def _client_is_closed() -> MootError:
    return MootError("unreachable", "This client is closed.")


def gave_up(call: Call, error: MootError) -> MootError:
    """The error for a call whose daemon did not come back."""
    is_silent = isinstance(error, Unresponsive)
    lost = "The daemon went away and did not return in time."
    if key := call.params.get("key"):
        return _unknown(error.message if is_silent else lost, key)
    return error if is_silent else MootError("unreachable", f"{lost} {error}")


def _unknown(why: str, key: str) -> MootError:
    advice = f"The write may have been stored. It is safe to repeat with the key {key}."
    return MootError("outcome-unknown", f"{why} {advice}")


def _timeout_of(params: Json) -> float:
    timeout = params.get("timeout")
    return timeout if isinstance(timeout, int | float) else math.inf
