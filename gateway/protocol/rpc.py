"""JSON-RPC 2.0, as the server reads and writes it."""

import json
import re
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple, cast

import orjson

from ...actors.base.limits import BATCH_CALLS, FRAME_BYTES, FRAME_VALUES, check_bytes, too_large
from ...storage.errors import REFUSED, STANDARD_NUMBERS, MootError
from .websocket import BATCH, CANCEL

_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[,\[{]')
_LONGEST_ID = 256
# Finds the id of a call that is too large to parse, if the id comes before the params.
_LEADING_ID = re.compile(
    r'\s*\{(?:\s*"(?:jsonrpc|method)"\s*:\s*"[\w.]{1,80}"\s*,){0,2}'
    r'\s*"id"\s*:\s*(0|-?[1-9][0-9]{0,255}|"[ !#-\[\]-~]{0,200}")\s*,'
)

NO_ID = b"null"


class Request(NamedTuple):
    """One call. `id` is JSON, or None in a notification. `error` says why it is invalid."""

    id: bytes | None
    method: str = ""
    params: object = None
    error: MootError | None = None


def read_frame(frame: str | bytes) -> tuple[list[Request], bool]:
    """Return the requests in a frame, and whether they came as a batch."""
    if not isinstance(frame, str):
        raise MootError("invalid-request", "Send JSON in text frames, not binary ones.")
    check_bytes("The frame", frame, FRAME_BYTES)
    try:
        check_values(frame)
        content, read_request = _parse(frame)
    except MootError as error:
        if error.code == "too-large" and (id := _LEADING_ID.match(frame)):
            return [Request(id[1].encode(), error=error)], False
        raise
    if not isinstance(content, list):
        return [read_request(content)], False
    batch = cast(list[object], content)
    if not batch:
        raise MootError("invalid-request", "The batch is empty.")
    if len(batch) > BATCH_CALLS:
        raise too_large("The batch", BATCH_CALLS, "calls")
    return [read_request(item) for item in batch], True


def check_values(frame: str) -> None:
    """Refuse a frame with so many values that parsing it would exhaust the memory."""
    if len(frame) > 1 << 20 and next(islice(_VALUE.finditer(frame), FRAME_VALUES, None), None):
        raise too_large("The frame", FRAME_VALUES, "JSON values")


def _parse(frame: str) -> tuple[object, Callable[[object], Request]]:
    """Return the frame's content, and the function that turns each of its calls into a request."""
    problem = "The frame is nested too deeply."
    try:
        content = orjson.loads(frame)
        if not _may_have_a_rounded_id(content):
            return content, _read_request
    except orjson.JSONDecodeError as error:
        problem = f"The frame is not valid JSON: {error}."
    # orjson refuses a whole frame for one bad value, and rounds an integer of over 64 bits to a
    # float. The protocol promises an error for the bad call alone, and exact ids. The standard
    # parser allows both, but takes two to three times as long, so it reads only these frames.
    try:
        return json.loads(frame, parse_int=_whole_number), _read_checked_request
    except RecursionError:
        if _LEADING_ID.match(frame):
            raise MootError("too-large", "The call is nested too deeply.") from None
    except ValueError:
        pass
    raise MootError("parse-error", problem)


def _may_have_a_rounded_id(content: Any) -> bool:
    """Return whether any call has a float as its id, or is a `call.cancel`, which names an id."""
    for call in cast(list[Any], content) if type(content) is list else (content,):
        if type(call) is dict:
            fields = cast(dict[str, Any], call)
            if type(fields.get("id")) is float or fields.get("method") == CANCEL:
                return True
    return False


def _whole_number(digits: str) -> int:
    """Parse an integer, cut to a length that Python converts and that is still too large to use."""
    return int(digits[: _LONGEST_ID + 1])


def _read_request(item: object) -> Request:
    """Parse one JSON-RPC request. An invalid one is returned with its `error` set."""
    if not isinstance(item, dict):
        return _invalid_request(NO_ID, "A request is a JSON object.")
    request = cast("dict[str, Any]", item)
    if type(request.get("id")) in (list, dict, bool):
        return _invalid_request(NO_ID, "An id is a number or a string.")
    id = encode_id(request["id"]) if "id" in request else None
    if id and len(id) > _LONGEST_ID:
        return Request(NO_ID, error=too_large("The id", _LONGEST_ID))
    if request.get("jsonrpc") != "2.0" or not isinstance(request.get("method"), str):
        why = 'A request has "jsonrpc": "2.0", and a "method" that is text.'
        return _invalid_request(id or NO_ID, why)
    params = request.get("params")
    return Request(id, request["method"], {} if params in (None, []) else params)


def _read_checked_request(item: object) -> Request:
    """Convert a call from a frame that may have a bad value, and refuse it if it has that value."""
    request = _read_request(item)
    if request.error:
        return request
    try:
        json.dumps([request.method, request.params], ensure_ascii=False, allow_nan=False).encode()
    except UnicodeEncodeError:
        why = "The call has a lone surrogate, as when text is cut inside an emoji."
    except ValueError:
        why = "The call has a number that is NaN, infinite or too large."
    except RecursionError:
        why = "The call is nested too deeply."
    else:
        return request
    return Request(request.id, error=MootError("invalid", why))


def encode_id(id: object) -> bytes:
    try:
        return orjson.dumps(id)
    except orjson.JSONEncodeError:  # a lone surrogate or a huge number, which is echoed as it came
        return json.dumps(id).encode()


def _invalid_request(id: bytes, why: str) -> Request:
    return Request(id, error=MootError("invalid-request", why))


def response(id: bytes, outcome: bytes | MootError) -> bytes:
    if isinstance(outcome, bytes):
        return b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (id, outcome)
    return b'{"jsonrpc":"2.0","id":%b,"error":%b}' % (id, orjson.dumps(error_object(outcome)))


def error_object(error: MootError) -> dict[str, Any]:
    number = STANDARD_NUMBERS.get(error.code, REFUSED)
    return {"code": number, "message": error.message, "data": {"code": error.code}}


def notification(method: str, params: dict[str, Any]) -> bytes:
    return orjson.dumps({"jsonrpc": "2.0", "method": method, "params": params})


def batch_notification(params: dict[str, Any], name: str, items: bytes) -> tuple[bytes, ...]:
    """Return a `msg.batch` in pieces, so that `items` is not copied for each subscriber."""
    opening = notification(BATCH, params).removesuffix(b"}}")
    return opening, f',"{name}":'.encode(), items, b"}}"
