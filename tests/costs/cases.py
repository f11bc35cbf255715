"""At least one example call of each method.

The tests of costs make them in this order, as the operator and as `me`. `fleet.py` has the
sessions and rooms, and the ids that begin with a dollar sign. The tests of durability and of
numeric parameters use them for any method that they do not list themselves. Both know `me`,
`child`, `room-1` and `$queue`.
"""

import json
from typing import NamedTuple

# Why a call may cost more in a larger fleet.
WRITES_EACH = "It writes a row for each, so it may run more statements."
RETURNS_EACH = "It returns each, or their number, so its statements may take more steps."
OFF_THE_LOOP = "It sifts through them in a thread, so its statements may take more steps."
SKIMS = "It counts them in an index, or checks a batch of them, in a few steps for each."
SWEEPS = "It looks at every live session, a few at a time, since new settings may wake any."
CLIMBS = "It walks up the ancestors, whose number [sessions] max_depth limits."

_HOST = {"machine": "a" * 32}


class Case(NamedTuple):
    method: str
    params: dict
    excuse: str = ""

    def params_with(self, values):
        """Return the parameters, with each text that is a key of `values` replaced."""
        params = json.dumps(self.params)
        for placeholder, value in values.items():
            params = params.replace(json.dumps(placeholder), json.dumps(value))
        return json.loads(params)


CASES = [
    Case("whoami", {}),
    Case("rpc.discover", {}),
    Case("config.show", {}),
    Case("daemon.status", {}),
    Case("daemon.metrics", {}, OFF_THE_LOOP),
    Case("daemon.stop", {}),
    Case("daemon.reload", {}, SWEEPS),
    Case("web.link", {}),
    Case("web.revoke", {}),
    Case("token.create", {"name": "ci", "role": "notifier"}),
    Case("token.list", {}),
    Case("token.revoke", {"name": "ci"}),
    Case("token.rotate", {"session": "swamped"}),
    Case("fleet.watch", {}),
    Case("msg.pub", {"topic": "news", "body": "hello"}),
    Case("msg.pub_many", {"topic": "news", "bodies": ["one", "two"]}),
    Case("msg.topics", {}, RETURNS_EACH),
    Case("msg.topics", {"prefix": "news", "cursor": ""}),
    Case("msg.read", {"topic": "inbox:"}),
    Case("msg.read", {"topic": "inbox:", "newest": True}),
    Case("msg.read", {"topic": "inbox:", "all": True, "limit": 5}),
    Case("msg.wait", {"topics": ["inbox:"]}),
    Case("msg.subscribe", {"topic": "news"}),
    Case("msg.unsubscribe", {"subscription": "sub_1"}),
    Case("msg.list", {"limit": 5}),
    Case("msg.show", {"id": "$message"}),
    Case("msg.search", {"words": "needle"}, OFF_THE_LOOP),
    Case("page.read", {}, SKIMS),
    Case("page.arm", {"timeout": 1}, SKIMS),
    Case("page.hold", {"receipt": [{"stream": "$inbox", "seqs": [1]}]}),
    Case("page.ack", {"receipt": [{"stream": "$inbox", "seqs": [1]}]}),
    Case("run.hint", {}),
    Case("run.budget", {}, CLIMBS),
    Case("msg.ack", {"topic": "inbox:", "all": True}),
    Case("msg.send", {"to": "swamped", "body": "hello"}),
    Case("msg.send", {"to": "runner", "body": "hello"}),
    Case("msg.send_parent", {"body": "hello"}),
    Case("msg.send_children", {"body": "hello"}, WRITES_EACH),
    Case("msg.notify", {"to": "child", "body": "hello", "source": "ci"}),
    Case("msg.notify", {"to": "child", "body": "hello", "source": "ci", "author": "stranger"}),
    Case("jail.list", {}, RETURNS_EACH),
    Case("jail.show", {"id": "$jailed"}),
    Case("jail.release", {"id": "$jailed"}),
    Case("jail.reject", {"id": "$unwanted"}),
    Case("jail.reject", {"author": "stranger"}),
    Case("jail.release", {"author": "crowd"}, WRITES_EACH),
    Case("msg.request", {"to": "swamped", "body": "hello"}),
    Case("msg.respond", {"request_id": "$owed", "body": "hello"}),
    Case("request.wait", {"request_ids": ["$asked"], "timeout": 1}),
    Case("request.cancel", {"request_id": "$asked"}),
    Case("approval.list", {}, OFF_THE_LOOP),
    Case("approval.approve", {"request_id": "$approval"}),
    Case("approval.deny", {"request_id": "$to_deny"}),
    Case("approval.wait", {"request_id": "$approval", "timeout": 1}),
    Case("request.list", {}, RETURNS_EACH),
    Case("request.delegate", {"task": "hello", "command": ["true"]}, CLIMBS),
    Case("msg.schedule", {"to": "child", "body": "hello", "delay": 60}),
    Case("msg.scheduled", {}),
    Case("msg.unschedule", {"id": "$scheduled"}),
    Case("queue.create", {"name": "night", "command": ["true"], "attempts": 1}, CLIMBS),
    Case("queue.add", {"name": "night", "body": "hello"}),
    Case("queue.wait", {"name": "night"}),
    Case("queue.delete", {"name": "night"}, SKIMS),
    Case("queue.list", {}),
    Case("queue.show", {"name": "$queue", "limit": 5}),
    Case("queue.add", {"name": "$queue", "body": "a\nb", "lines": True, "after": ["$task"]}),
    Case("queue.take", {"name": "$queue"}),
    Case("queue.take", {"name": "$queue", "key": "unseen"}),
    Case("queue.give_back", {"take_key": "unseen"}),
    Case("msg.respond", {"request_id": "$task", "body": "hello"}),
    Case("queue.retry", {"request_id": "$failed"}),
    Case("request.cancel", {"request_id": "$failed"}),
    Case("queue.cancel", {"name": "$queue", "numbers": [3]}),
    Case("queue.diff", {"name": "$coding"}),
    Case("queue.verify", {"name": "$coding"}),
    Case("queue.move", {"name": "$coding", "folder": "/srv/moved"}),
    Case("queue.show", {"name": "$coding", "limit": 5}),
    Case("queue.join", {"name": "$queue"}),
    Case("queue.leave", {"name": "$queue"}),
    Case("queue.budget", {"name": "$queue", "amount": "5usd"}),
    Case("queue.set", {"name": "$queue", "attempts": 5}, SKIMS),
    Case("queue.pause", {"name": "$queue"}),
    Case("queue.resume", {"name": "$queue"}),
    Case("room.create", {"name": "annex"}),
    Case("room.join", {"room": "annex"}),
    Case("room.list", {}, RETURNS_EACH),
    Case("room.show", {"room": "room-1"}),
    Case("room.post", {"room": "room-1", "body": "hello @reader"}),
    Case("room.post", {"room": "hall", "body": "hello @me"}, RETURNS_EACH),
    Case("room.context.append", {"room": "room-1", "text": "hello"}),
    Case("room.context.edit", {"room": "room-1", "search": "hello", "replace": "bye"}),
    Case("room.context.show", {"room": "room-1"}),
    Case("room.context.history", {"room": "room-1"}),
    Case("room.leave", {"room": "annex"}),
    Case("room.delete", {"room": "annex"}),
    Case("session.new", {"name": "new", "command": ["true"], "prompt": "hello"}, CLIMBS),
    Case("session.register", {"name": "registered"}),
    Case("run.open", {"name": "terminal", "command": ["true"]}, CLIMBS),
    Case("session.list", {}, RETURNS_EACH),
    Case("session.list", {"ids": ["gone"]}),
    Case("session.list", {"state": "needs-input"}, OFF_THE_LOOP),
    Case("session.show", {"session": "child"}),
    Case("session.budget", {"session": "child", "amount": "5usd"}),
    Case("session.logs", {"session": "child"}),
    Case("session.report", {"state": "working", "page": True}, SKIMS),
    Case("session.interrupt", {"session": "runner", "body": "hello"}),
    Case("session.stop", {"session": "runner"}),
    Case("session.resume", {"session": "runner"}),
    Case("session.set_state", {"session": "swamped", "state": "awaiting"}, SKIMS),
    Case("session.set_state", {"session": "swamped", "state": "working"}),
    Case("session.kill", {"session": "victim"}),
    Case("session.delete", {"session": "victim"}),
    Case("session.watch", {"session": "swamped"}),
    Case("session.kill", {"session": "swamped"}, WRITES_EACH),
    Case("session.delete", {"session": "swamped"}, WRITES_EACH),
    Case("prune", {"older_than": 1e9, "dry_run": True}, OFF_THE_LOOP),
    Case("prune", {"older_than": 1e9}, OFF_THE_LOOP),
    Case("alerts.test", {}),
    Case("status.show", {}, OFF_THE_LOOP),
    Case("status.needs", {}, OFF_THE_LOOP),
    Case("usage.history", {"start": 0, "step": 10**8}, OFF_THE_LOOP),
    Case("usage.history", {"start": 0, "step": 10**8, "project": "default"}, OFF_THE_LOOP),
    Case("status.dismiss", {"ids": ["question"]}, WRITES_EACH),
    Case("project.init", {"root": "/srv/shop"}, RETURNS_EACH),
    Case("project.list", {}, RETURNS_EACH),
    Case("project.remove", {"name": "shop"}, RETURNS_EACH),
    Case("host.attend", {**_HOST, "name": "gpu"}),
    Case("host.log", {**_HOST, "run_id": "over", "offset": 0, "data": ""}),
    Case("host.settle", {**_HOST, "run_id": "over", "exit": {}}),
    Case("host.finish_job", {**_HOST, "job_id": "over", "outcome": {}}),
    Case("host.process_died", {**_HOST, "session_id": "gone", "pid": 1}),
    Case("host.list", {}, OFF_THE_LOOP),
    Case("host.remove", {"name": "gpu"}),
    Case("session.return", {"text": "hello", "stay": True}),
    Case("approval.ask", {"tool": "Bash", "input": "{}"}, WRITES_EACH),  # its askers are told
]
