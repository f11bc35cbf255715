"""Numbers at the edges of their ranges."""

import re

import attrs
import pytest
import trio

from moot.actors import MootError
from moot.actors.api.methods import TABLE
from moot.actors.base.session_logs import SessionLog
from moot.actors.runtime.opening import services_of
from tests.costs.cases import CASES
from tests.support.helpers import refused

HOST = {"machine": "a" * 32}
NEW = "a new name"
NAMES = {"me": "w", "child": "w", "room-1": "r", "$queue": "q"}

# The other parameters of each method: those of its first example, unless they are listed here.
CALLS = {case.method: case.params_with(NAMES) for case in reversed(CASES)} | {
    "approval.wait": {"request_id": "req_1"},
    "host.attend": {**HOST, "name": "gpu"},
    "host.log": {**HOST, "run_id": "over", "offset": 0, "data": ""},
    "host.process_died": {**HOST, "session_id": "w", "pid": 1},
    "msg.ack": {"topic": "t"},
    "msg.list": {"session": "w"},
    "msg.read": {"topic": "t", "all": True},
    "msg.schedule": {"to": "w", "body": "x"},
    "msg.search": {"words": "hello"},
    "msg.subscribe": {"topic": "t"},
    "msg.wait": {"topics": ["t"], "all": True},
    "page.arm": {},
    "prune": {"dry_run": True},
    "queue.add": {"name": "q", "body": "x"},
    "queue.cancel": {"name": "q"},
    "queue.create": {"name": NEW, "command": ["true"]},
    "queue.diff": {"name": "q"},
    "queue.retry": {"name": "q"},
    "queue.set": {"name": "q"},
    "queue.show": {"name": "q"},
    "queue.take": {"name": "q", "wait": True},
    "queue.wait": {"name": "q"},
    "request.delegate": {"task": "x", "command": ["true"]},
    "request.wait": {"request_ids": ["req_1"]},
    "room.context.append": {"room": "r", "text": "x"},
    "room.context.edit": {"room": "r", "search": "x", "replace": "y"},
    "session.new": {"name": NEW},
    "session.register": {"name": NEW},
    "token.create": {"name": NEW, "role": "viewer"},
    "usage.history": {"start": 1_800_000_000},
}


@pytest.fixture
async def fleet(runtime):
    session = await runtime.new_session("w")
    SessionLog(services_of(runtime).home, session.id).append(b"Output")
    await runtime.create_room("r")
    await runtime.create_queue("q")
    for _ in range(3):
        await runtime.pub("t", "hello")
        await runtime.send("w", "x")
        await runtime.add_tasks("q", "x")
    return runtime


def numeric_fields():
    for method, kind in sorted(TABLE.items()):
        for field in attrs.fields(kind):
            if re.search(r"\b(int|float)\b", str(field.type)):
                yield method, field


def shaped_for(field, number):
    if "Sequence" in str(field.type):
        return [number]
    return {"t": number} if "dict" in str(field.type) else number


async def test_every_number_is_taken_or_refused_for_a_reason(fleet, caplog):
    codes = {}
    for method, field in numeric_fields():
        for number in (-1, 0, 2**62 - 1, 2**62, 1e300):
            name = f"n{len(codes)}"
            params = {key: name if value == NEW else value for key, value in CALLS[method].items()}
            codes[method, field.name, number] = ""
            with trio.move_on_after(1):
                try:
                    await fleet.call(method, params | {field.name: shaped_for(field, number)})
                except MootError as error:
                    codes[method, field.name, number] = error.code
    broken = {call: code for call, code in codes.items() if code.startswith(("internal", "stor"))}
    assert broken == {}
    out_of_range = {call: code for call, code in codes.items() if not 0 <= call[2] < 2**62}
    assert set(out_of_range.values()) <= {"invalid", "needs-session"}
    assert [record for record in caplog.records if record.exc_info] == []


@pytest.mark.parametrize("method", [m for m, field in numeric_fields() if field.name == "limit"])
async def test_a_limit_of_zero_is_the_default(fleet, method):
    params = CALLS[method]
    assert await fleet.call(method, params | {"limit": 0}) == await fleet.call(method, params)


async def test_a_whole_number_may_have_a_decimal_point(fleet):
    assert len((await fleet.call("msg.read", {"topic": "t", "limit": 2.0}))["messages"]) == 2
    for inexact in (2.5, 2.0**53):
        with refused("invalid", "limit"):
            await fleet.call("msg.read", {"topic": "t", "limit": inexact})
