"""A day in the life of a fleet, which makes every kind of write.

A write that has no step here is made as in its example in tests/costs/cases.py.
"""

from collections.abc import Callable
from typing import NamedTuple

from moot.actors.api.methods import TABLE
from moot.actors.api.methods.base import Keyed
from tests.costs.cases import CASES

# Timers and retention commit in either order, so each gets a passing of time to itself.
CONFIG = '[messages]\nmax_age = "1d"\n[liveness]\nstall = "30d"\n'
PASS_AN_HOUR = "pass an hour"
PASS_TWO_DAYS = "pass two days"
CHECKPOINT = "checkpoint"
_HOST = {"machine": "a" * 32}


class Step(NamedTuple):
    """`params` may be a function of the latest result of each method."""

    caller: str
    method: str
    params: dict | Callable[[dict], dict]


def _receipt(seen):
    return {"receipt": seen["page.read"]["receipt"]}


def _approval(seen):
    return {"request_id": seen["approval.ask"]["request_id"]}


def _request(**more):
    return lambda seen: {"request_id": seen["msg.request"]["request_id"], **more}


def _task(**more):
    return lambda seen: {"request_id": seen["queue.take"]["task"]["request_id"], **more}


def _end_of_the_run(seen):
    return {**_HOST, "run_id": seen["host.attend"]["runs"][0]["run_id"], "exit": {}}


def _step_for(case):
    """Turn an example call into a step, with this fleet's names in place of the example's."""

    def params(seen):
        names = {"me": "lead", "child": "aide", "room-1": "hall", "$queue": "jobs"}
        return case.params_with(names | {"$message": seen["msg.send"]["id"]})

    return Step(
        "lead" if "session" in TABLE[case.method].roles else "operator", case.method, params
    )


_MORNING = (
    Step("operator", "msg.pub", {"topic": "plans", "body": "a needle"}),
    Step("operator", "msg.pub_many", {"topic": "plans", "bodies": ["all", "or", "none"]}),
    Step("operator", "msg.pub", {"topic": "plans", "body": "spans several pages " * 500}),
    Step("operator", "session.new", {"name": "lead"}),
    Step("lead", "session.new", {"name": "aide"}),
    Step("operator", "session.register", {"id": "guest", "name": "guest"}),
    Step("lead", "msg.ack", {"topic": "plans", "seqs": [2]}),
    Step("lead", "msg.send", {"to": "guest", "body": "hello"}),
    Step("aide", "msg.send_parent", {"body": "ready"}),
    Step("lead", "page.read", {}),
    Step("lead", "page.ack", _receipt),
    Step("lead", "msg.request", {"to": "aide", "body": "safe?"}),
    Step("aide", "msg.respond", _request(body="yes")),
    Step("lead", "msg.request", {"to": "guest", "body": "there?"}),
    Step("lead", "request.cancel", _request()),
    Step("operator", CHECKPOINT, {}),  # from here on, new frames overwrite old ones in the log
    Step("lead", "room.create", {"name": "hall"}),
    Step("guest", "room.join", {"room": "hall"}),
    Step("lead", "room.post", {"room": "hall", "body": "@guest welcome"}),
    Step("lead", "room.context.append", {"room": "hall", "text": "ship on Monday"}),
    Step("guest", "room.context.edit", {"room": "hall", "search": "Mon", "replace": "Tues"}),
    Step("guest", "room.leave", {"room": "hall"}),
    Step("operator", "msg.notify", {"to": "lead", "body": "hi", "source": "pr", "author": "eve"}),
    Step("operator", "jail.release", {"author": "eve"}),
    Step("operator", "msg.notify", {"to": "lead", "body": "no", "source": "pr", "author": "eve"}),
    Step("operator", "status.dismiss", {"ids": ["jailed"]}),
    Step("operator", "jail.reject", {"author": "eve"}),
    Step("lead", "request.delegate", {"name": "worker", "task": "build", "command": ["make"]}),
    Step("lead", "session.budget", {"session": "worker", "amount": "5usd"}),
    Step("lead", "msg.send_children", {"body": "all hands"}),
    Step("lead", "session.interrupt", {"session": "worker", "body": "change of plan"}),
    Step("worker", "session.return", {"text": "built", "stay": True}),
    Step("lead", "session.watch", {"session": "worker"}),
    Step("lead", "session.stop", {"session": "worker"}),
    Step("lead", "session.resume", {"session": "worker"}),
    Step("lead", "session.kill", {"session": "worker"}),
    Step("lead", "session.delete", {"session": "worker"}),
    Step("guest", "approval.ask", {"tool": "Bash", "input": '{"command": "make"}'}),
    Step("operator", "approval.approve", _approval),
    Step("guest", "approval.ask", {"tool": "Bash", "input": '{"command": "make clean"}'}),
    Step("operator", "approval.deny", _approval),
    Step("guest", "session.set_state", {"state": "working"}),
    Step("lead", "queue.create", {"name": "jobs", "attempts": 1}),
    Step("guest", "queue.join", {"name": "jobs"}),
    Step("lead", "queue.add", {"name": "jobs", "body": "one\ntwo", "lines": True}),
    Step("aide", "queue.take", {"name": "jobs"}),
    Step("aide", "msg.respond", _task(body="done")),
    Step("guest", "queue.leave", {"name": "jobs"}),
    Step("aide", "queue.take", {"name": "jobs"}),
    Step("aide", "queue.leave", {"name": "jobs"}),
    Step("lead", "queue.retry", _task()),
    Step("lead", "queue.cancel", {"name": "jobs", "numbers": [2]}),
)
_AFTERNOON = (
    Step("operator", "room.delete", {"room": "hall"}),
    Step("lead", "queue.delete", {"name": "jobs"}),
    Step("lead", "msg.schedule", {"to": "aide", "body": "later", "delay": 1e6}),
    Step("lead", "msg.unschedule", lambda seen: {"id": seen["msg.schedule"]["id"]}),
    Step("operator", "token.rotate", {"session": "aide"}),
    Step("operator", "host.attend", {**_HOST, "name": "gpu", "allows_commands": True}),
    Step("operator", "session.new", {"name": "far", "command": ["make"], "host": "gpu"}),
    Step("lead", "msg.send", {"to": "far", "body": "build"}),
    Step("operator", "host.attend", {**_HOST, "name": "gpu", "allows_commands": True}),
    Step("operator", "host.settle", _end_of_the_run),
    Step("operator", "host.process_died", {**_HOST, "session_id": "guest", "pid": 1}),
    Step("operator", "host.remove", {"name": "gpu"}),
    Step("operator", "run.open", {"name": "shell", "command": ["sh"]}),
    Step("lead", "msg.schedule", {"to": "aide", "body": "soon", "delay": 600}),
    Step("operator", PASS_AN_HOUR, {}),
    Step("operator", PASS_TWO_DAYS, {}),
    Step("operator", "msg.pub", {"topic": "plans", "body": "another needle"}),
    Step("operator", "msg.search", {"words": "needle"}),
)
_SCRIPTED = {step.method for step in (*_MORNING, *_AFTERNOON)}
FROM_EXAMPLES = tuple(
    _step_for(case)
    for case in CASES
    if issubclass(TABLE[case.method], Keyed) and case.method not in _SCRIPTED
)
STEPS = (*_MORNING, *FROM_EXAMPLES, *_AFTERNOON)
