"""The logic that all clients share: call ids, retries after a lost connection, and giving up.

This module does no I/O and reads no clock. A client connects to the gateway that `Core.route`
names, and reports the result with `connected` or `failed`. It sends what `next_frame` returns, and
passes incoming frames to `receive`. A call is *settled* once it has a response or a final error.
Until then it is sent again on each new connection.
"""

import math
from collections import deque
from collections.abc import Callable
from functools import cached_property

from ...actors.base.fast_imports import TYPE_CHECKING, Any, cast, json
from ...actors.base.limits import FRAME_BYTES, too_large
from ...storage.errors import MootError
from ..protocol.websocket import SUBSCRIBE
from .endpoint import Endpoint, Json, NoDaemon, NotServing, TokenReplaced, Unresponsive
from .route import Route

if TYPE_CHECKING:
    from .subscriptions import Subscriptions

QUICK_DROPS = 100  # how often a connection may drop just after a call, before that call fails

_TAKE, _GIVE_BACK = "queue.take", "queue.give_back"
OUTAGES = (
    "storage-unreachable",
    "storage-read-only",
    "storage-busy",
    "storage-full",
    "outcome-unknown",
)

_PAUSE_SECONDS = 0.05
_OUTAGE_PAUSE_SECONDS = 0.5
_PAUSE_BETWEEN_ROUNDS_SECONDS = 0.2
_RESTART_SECONDS = 2  # a wait that times out during a restart should still get its true answer


class Call:
    """One call, from when it is made until it is settled. With no method, it only connects."""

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
        self.refused_since = math.inf  # when a storage outage first refused it
        self.give_back: Call | None = None  # gives back any task that this call took
        self.outcome: Json | MootError | None = None
        self.on_settled: Callable[[], object] = lambda: None

    def result(self) -> Any:
        """Return the settled call's result, or raise its error."""
        assert self.outcome is not None
        if isinstance(self.outcome, MootError):
            raise self.outcome
        if "error" not in self.outcome:
            return self.outcome["result"]
        code, message = self.outcome["error"]["data"]["code"], self.outcome["error"]["message"]
        if self.is_repeated and code.startswith("storage-") and self.params.get("key"):
            raise _outcome_unknown(message, self.params["key"])  # an earlier attempt may be stored
        raise MootError(code, message)


class Core:
    """The state of one client's calls.

    `reconnect_timeout` is how many seconds a call waits for a daemon that has gone away. No person
    is there to repeat a run's call, so inside a run the client also waits for its first connection,
    and retries calls that fail because of a storage outage.
    """

    def __init__(self, endpoint: Endpoint, reconnect_timeout: float | None = None) -> None:
        self.route = Route(endpoint.gateways())
        self.is_closed = False
        self.wake_sender: Callable[[], object] = lambda: None
        self._endpoint = endpoint
        self._given_timeout = reconnect_timeout
        self._last_id = 0
        self._unsettled: dict[int, Call] = {}
        self._unsent: deque[Call] = deque()
        self._ready_frames: deque[bytes] = deque()  # these go before any unsent call
        self._subscriptions: Subscriptions | None = None
        self._deferred: list[Call] = []  # tasks to give back, once the daemon is there again
        self._connected_at: float | None = None
        self._lost_at = -math.inf

    @property
    def has_calls(self) -> bool:
        return bool(self._unsettled)

    @cached_property
    def _is_in_run(self) -> bool:
        return self._endpoint.is_in_run

    @cached_property
    def _reconnect_timeout(self) -> float:
        given = self._given_timeout
        return self._endpoint.reconnect_timeout if given is None else given

    def check_open(self) -> None:
        if self.is_closed:
            raise _client_is_closed()

    def begin(self, method: str, params: Json, now: float, deadline: float = math.inf) -> Call:
        """Queue a call. After `deadline` or its own timeout, an absent daemon is not waited for."""
        self.check_open()
        return self._add(method, params, now, deadline)

    def _add(self, method: str, params: Json, now: float, deadline: float) -> Call:
        """Number and queue a call. One with no method only waits for the connection to open."""
        self._last_id += 1
        call = Call(self._last_id, method, params, now, deadline)
        if method:
            call.frame = self._encode_call(call, params)
        self._unsettled[call.id] = call
        self._unsent.append(call)
        self.wake_sender()
        return call

    def begin_opening(self, now: float, deadline: float = math.inf) -> Call:
        """Queue a call that is settled when the first search for a gateway ends."""
        return self.begin("", {}, now, deadline)

    def abandon(self, call: Call) -> None:
        """Forget a call whose caller no longer wants the outcome, and undo what it took."""
        self._unsettled.pop(call.id, None)
        if self._subscriptions:
            self._subscriptions.cancel_read(call.id)
        self._give_back_if_a_take(call)

    def close(self) -> None:
        """Fail the open calls, except those that give tasks back, which should still finish."""
        self.is_closed = True
        for call in list(self._unsettled.values()):
            if call.method != _GIVE_BACK:
                self._settle(call, _client_is_closed())

    def connected(self, now: float) -> None:
        """Queue every unsettled call again, for the connection that has just opened."""
        self.route.end_search()
        self._connected_at = now
        self._ready_frames.clear()
        self._subscriptions = None
        self._unsettled = {call.id: call for call in self._deferred} | self._unsettled
        self._deferred.clear()
        for call in list(self._unsettled.values()):
            if not call.method:
                self._settle(call, {"result": None})
            elif 0 < (timeout := _timeout_of(call.params)) < math.inf:
                left = max(0, timeout - (now - call.started))
                call.frame = self._encode_call(call, call.params | {"timeout": left})
        self._unsent = deque(self._unsettled.values())

    def disconnected(self) -> None:
        """Record that the client closed the connection itself, so it stays with this gateway."""
        self._connected_at = None

    def failed(self, failure: MootError, now: float) -> float:
        """Record a lost or failed connection. Return the seconds to pause before the next."""
        self._unsent.clear()
        if isinstance(failure, TokenReplaced):
            return 0
        if self._connected_at is not None:
            self._lose_connection(self.route.leave_gateway(failure, now - self._connected_at), now)
            return _OUTAGE_PAUSE_SECONDS if isinstance(failure, NotServing) else _PAUSE_SECONDS
        deadline = max((call.deadline for call in self._unsettled.values()), default=now)
        if not (final_error := self.route.skip_gateway(failure, now, deadline + _RESTART_SECONDS)):
            return 0 if self.route.is_in_mid_round else _PAUSE_BETWEEN_ROUNDS_SECONDS
        for call in list(self._unsettled.values()):
            self._fail_unless_retryable(call, final_error, now)
        return _PAUSE_SECONDS

    def next_frame(self, now: float) -> bytes | None:
        if not self._ready_frames and self._next_unsent():
            self._prepare_frame(now)
        return self._ready_frames.popleft() if self._ready_frames else None

    def _prepare_frame(self, now: float) -> None:
        """Make the next unsent call ready to send, unless `Subscriptions` deals with it."""
        call = self._take_unsent(now)
        if call.method == SUBSCRIBE and call.params.get("paced"):
            from .subscriptions import Subscriptions  # most commands need not load it

            self._subscriptions = self._subscriptions or Subscriptions(self._notify)
            if not self._subscriptions.begin_read(call.id, call.params, call.deadline):
                return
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
        """Settle the calls that a frame answers. Raise `NotServing` if some must be retried."""
        try:
            content = self._decode(frame)
        except ValueError:
            why = "That is not a moot gateway: it sends no JSON."
            raise MootError("unreachable", why) from None
        outage: NotServing | None = None
        messages = cast(list[Json], content if type(content) is list else [content])
        if self._subscriptions:
            messages = filter(None, map(self._subscriptions.to_response, messages))
        for response in messages:
            id = response.get("id", 0)
            if id is None and len(self._unsettled) == 1:  # the whole frame was refused
                [id] = self._unsettled
            if call := self._unsettled.get(id or 0):
                if "error" in response and (error := self._retryable_outage(call, response)):
                    outage = error
                else:
                    self._settle(call, response)
        if outage:
            raise outage  # the client reconnects, perhaps to another leader, and retries

    def _retryable_outage(self, call: Call, response: Json) -> NotServing | None:
        """Return the error if it is a storage outage that this call should wait out."""
        code = response["error"].get("data", {}).get("code")
        if code not in OUTAGES or not self._is_in_run or not self._reconnect_timeout:
            return None
        if code == "outcome-unknown" and not call.params.get("key"):
            return None
        has_time = (call.sent_at or 0) < call.refused_since + self._reconnect_timeout
        return NotServing(code, response["error"]["message"]) if has_time else None

    def _next_unsent(self) -> Call | None:
        while self._unsent and self._unsent[0].id not in self._unsettled:
            self._unsent.popleft()
        return self._unsent[0] if self._unsent else None

    def _settle(self, call: Call, outcome: Json | MootError) -> None:
        """Give a call its outcome, and notify whoever waits for it."""
        self._unsettled.pop(call.id, None)
        call.outcome = outcome
        if isinstance(outcome, MootError):  # the daemon's own answer never came
            self._give_back_if_a_take(call)
        call.on_settled()

    def _give_back_if_a_take(self, call: Call) -> None:
        """Give back any task that the call took. The call's key identifies it on any connection."""
        was_sent = call.sent_at is not None or call.is_repeated
        if call.method == _TAKE and was_sent and call.params.get("key") and not call.give_back:
            params = {"take_key": call.params["key"]}
            give_back = call.give_back = self._add(_GIVE_BACK, params, call.started, math.inf)
            give_back.on_settled = lambda: self._defer_if_unanswered(give_back)

    def _defer_if_unanswered(self, call: Call) -> None:
        if isinstance(call.outcome, MootError):
            self._deferred.append(call)

    def _lose_connection(self, failure: MootError, now: float) -> None:
        """Mark the sent calls for repetition, and fail those that may not be retried."""
        self._connected_at, self._lost_at = None, now
        for call in list(self._unsettled.values()):
            # However little time a call has, it gets one attempt at another gateway.
            moves_on = self.route.has_alternatives and not call.is_repeated
            if call.sent_at is not None:
                if isinstance(failure, NotServing):
                    call.refused_since = min(call.refused_since, now)
                else:  # count quick drops, in case this very call crashes the daemon
                    call.quick_drops = call.quick_drops + 1 if now - call.sent_at < 1 else 0
                call.is_repeated, call.sent_at = True, None
            if not (moves_on and isinstance(failure, NoDaemon)):
                self._fail_unless_retryable(call, failure, now)

    def _fail_unless_retryable(self, call: Call, failure: MootError, now: float) -> None:
        """Fail a call, unless the daemon is only absent and the call may still wait for it."""
        retries_end = max(self._lost_at, call.started) + self._reconnect_timeout
        is_late = now >= min(retries_end, call.deadline + _RESTART_SECONDS)
        # If nothing at all listens on the local socket, the CLI has to know, and starts a daemon.
        is_remote_or_there = bool(self._endpoint.url) or isinstance(failure, Unresponsive)
        may_wait = call.method or (self._is_in_run and is_remote_or_there)
        if not (isinstance(failure, NoDaemon) and may_wait and self._reconnect_timeout):
            self._settle(call, failure)
        elif is_late or call.quick_drops > QUICK_DROPS:
            self._settle(call, gave_up_error(call, failure))

    def _encode_call(self, call: Call, params: Json) -> bytes:
        request = {"jsonrpc": "2.0", "id": call.id, "method": call.method, "params": params}
        frame = self._encode(request)
        if len(frame) > FRAME_BYTES:
            raise too_large("The call", FRAME_BYTES)
        return frame

    def _encode(self, request: Json) -> bytes:
        try:
            return json.dumps(request, ensure_ascii=False, allow_nan=False).encode()
        except UnicodeEncodeError:
            why = "The text is not valid UTF-8, or has a lone surrogate."
            raise MootError("invalid", why) from None
        except (TypeError, ValueError) as error:
            raise MootError("invalid", f"{error}.") from None

    def _decode(self, frame: str | bytes) -> Any:
        return json.loads(frame)


def _client_is_closed() -> MootError:
    return MootError("unreachable", "This client is closed.")


def gave_up_error(call: Call, error: MootError) -> MootError:
    """Return the error for a call whose daemon did not come back."""
    is_silent = isinstance(error, Unresponsive)
    lost = "The daemon went away and did not return in time."
    if key := call.params.get("key"):
        return _outcome_unknown(error.message if is_silent else lost, key)
    return error if is_silent else MootError("unreachable", f"{lost} {error}")


def _outcome_unknown(why: str, key: str) -> MootError:
    advice = f"The write may have been stored. It is safe to repeat with the key {key}."
    return MootError("outcome-unknown", f"{why} {advice}")


def _timeout_of(params: Json) -> float:
    timeout = params.get("timeout")
    return timeout if isinstance(timeout, int | float) else math.inf
