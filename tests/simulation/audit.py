"""The checks that need the world at rest: what is stored, what is read, and who still waits."""

import re

import trio

from .clients import OPERATOR, open_client
from .model import Broken, check
from .writing import ROOM, TOPIC

_FINAL = {"exited", "killed", "failed-unreturned", "loop-guard"}
_INTENTS = ("stop", "interrupt", "return", "await")


class Audit:
    """Everything that clients can see, fetched once."""

    @classmethod
    async def fetch(cls, world, operator, sessions):
        audit = cls(world, sessions)
        for stream in [TOPIC, f"room:{ROOM}", *(f"inbox:{id}" for id in audit.ids.values())]:
            audit.logs[stream] = await operator.read(stream, all=True)
        for name, id in audit.ids.items():
            async with open_client(world, name, wired=False) as reader:
                for stream in (TOPIC, f"room:{ROOM}", f"inbox:{id}"):
                    if audit.logs[stream].messages:
                        audit.unread[name, stream] = (await reader.read(stream)).messages
                if "rooms" in world.plan.themes:
                    room = await reader.room(ROOM)
                    audit.policies[name] = room.notify
                    if room.revision and room.notify == "all":
                        audit.pages[name] = (await reader.page(peek=True)).text
        audit.requests = {r.id: r for r in (await operator.requests(all=True)).requests}
        return audit

    def __init__(self, world, sessions):
        self.world, self.model, self.plan = world, world.model, world.plan
        self.sessions = {session.name: session for session in sessions}
        self.ids = {OPERATOR: OPERATOR} | {session.name: session.id for session in sessions}
        self.acked_before = {name: set(ids) for name, ids in self.model.acked.items()}
        self.logs, self.unread, self.policies, self.pages, self.requests = {}, {}, {}, {}, {}

    def _time(self, message):
        return self.world.clock.true_time_of(message.created_at)

    def check_safety(self):
        gone = set(self.world.names) - self.sessions.keys()
        check(1, gone <= self.model.doomed, f"nobody deleted {gone - self.model.doomed}")
        check(1, self.model.deleted <= gone, f"{self.model.deleted - gone} is back")
        for stream, log in self.logs.items():
            self._check_log(stream, log)
        for outgoing in self.model.written.values():
            check(
                2,
                not (outgoing.refused and outgoing.place),
                f"{outgoing} was refused, yet is stored",
            )
            may_be_pruned = self.plan.prunes and any(map(_pruned_through, self.logs.values()))
            may_be_gone = may_be_pruned or outgoing.to in gone
            check(
                1,
                outgoing.place or not outgoing.confirmed or may_be_gone,
                f"{outgoing} is lost",
            )
        for (name, stream), unread in self.unread.items():
            self.model.saw_unread(unread, self.acked_before.get(name, ()))
            for message in self.logs[stream].messages:
                may_be_read = message in unread or self._was_handed(name, message)
                check(4, may_be_read, f"{name} was never shown {message}, yet it is marked read")
        stored = {message.id for log in self.logs.values() for message in log.messages}
        for request in self.requests.values():
            parties = {request.asker_name, request.target_name}
            check(6, parties <= self.ids.keys(), f"{request.id} has outlived one of {parties}")
            check(1, request.message_id in stored, f"{request} has lost its message")

    def _check_log(self, stream, log):
        known = self.model.heads.get(stream, 0)
        check(1, log.cursor >= known, f"{stream} ends at {log.cursor}, and had reached {known}")
        pruned = _pruned_through(log)
        seqs = [message.seq for message in log.messages]
        spared = [message.seq for message in _spared(log) if message.kind == "request"]
        in_order = [*sorted(set(spared)), *range(pruned + 1, log.cursor + 1)]
        check(3, seqs == in_order, f"{stream} holds {seqs}")
        for message in log.messages:
            self.model.saw(message)
            check(1, self._time(message) is not None, f"the clock never showed {message}")
        may_be_pruned = self.plan.max_age or 0 < self.plan.keep <= log.cursor - pruned
        check(1, not pruned or may_be_pruned, f"{stream} has lost all up to {pruned}")

    def spared_in_vain(self):
        """The questions below a gap whose requests are closed."""
        spared = [message for log in self.logs.values() for message in _spared(log)]
        return [message for message in spared if message.request_id not in self.requests]

    def _was_handed(self, name, message):
        model = self.model
        if message.id in model.handed[name] or self._was_in_a_good_prompt(name, message):
            return True
        if message.stream.startswith("room:"):
            is_own = message.sender_name == (name != OPERATOR) * name
            return is_own or model.attempted("join", name, since=self._time(message) - 0.001)
        return message.kind in ("answer", "notice") and message.request_id in model.outcomes[name]

    def _was_in_a_good_prompt(self, name, message):
        """A run has read its prompt if it exited 0 or as intended, or has returned and lives on."""
        runs = [process for process in self.world.agents.processes.values() if process.name == name]
        starts = [0, *(run.started_at for run in runs), trio.current_time()]
        for before, run, after in zip(starts, runs, starts[2:], strict=False):
            intents = {verb for verb in _INTENTS if self.model.attempted(verb, name, before, after)}
            is_good = (run.exit.code == 0 or intents) if run.exit else intents & {"return", "await"}
            if is_good and self.model.is_shown_in(run.prompt, message):
                return True
        return False

    def check_liveness(self):
        for follower in self.world.followers:
            log = self.logs[follower.stream]
            is_current = not log.messages or follower.cursor == log.cursor
            check(3, is_current, f"a follower of {follower.stream} is stuck at {follower.cursor}")
        for sender, after in self.world.barriers:
            posts = [m for m in self.logs[TOPIC].messages if m.seq > after]
            has_posted = any(message.sender_name == sender for message in posts)
            is_due = has_posted or self._state_of(sender) in ("ended", "deleted")
            check(6, not is_due, f"a barrier still waits for {sender}")
        for name in self.world.watched_inboxes:
            check(6, name in self.sessions, f"{name} is deleted, yet a wait on its inbox goes on")
        for id in self.world.blocked_on:
            check(6, id in self.requests, f"{id} is closed, yet its wait goes on")
        for id, request in self.requests.items():
            # An asker that is not blocked is owed its notice all the same.
            is_explained = id not in self.world.blocked_on and _FINAL & set(request.notices)
            if not (is_explained or self._may_be_answered(request)):
                raise Broken(6, f"{id} hangs, among: {self._describe_requests()}")
        for session in self.sessions.values():
            self._check_session(session)

    def _state_of(self, name):
        return self.sessions[name].state if name in self.sessions else "deleted"

    def _describe_requests(self):
        return "; ".join(
            f"{r.id} {r.asker_name} {'=>' if r.blocked else '->'} {r.target_name} "
            f"({', '.join([self._state_of(r.target_name), *r.notices])})"
            for r in self.requests.values()
        )

    def _may_be_answered(self, request, behind=()):
        """At rest, only a target that chose to wait can keep a request waiting."""
        name = request.target_name
        if request in behind or self._state_of(name) in ("ended", "deleted"):
            return False
        return self.model.attempted("await", name) or any(
            own.asker_name == name and self._may_be_answered(own, (*behind, request))
            for own in self.requests.values()
        )

    def _check_session(self, session):
        name = session.name
        self._check_process(session)
        is_running = self.world.agents.live_process(name)
        if session.state == "ended":
            check(5, not is_running, f"{name} has ended, yet its run goes on")
        elif not any(r.blocked and r.asker_name == name for r in self.requests.values()):
            for stream in (f"inbox:{session.id}", f"room:{ROOM}"):
                for message in self.unread.get((name, stream), ()):
                    check(5, not self._wakes(name, message), f"nothing woke {name} for {message}")
            if not self.model.attempted("stop", name):
                is_behind = "The context of" in self.pages.get(name, "")
                check(5, not is_behind, f"nothing woke {name} for a change of context")

    def _check_process(self, session):
        is_alive = self.world.pids.is_alive
        check(6, not session.pid or is_alive(session.pid), f"nobody saw {session.name} die")
        if died := re.search(r"its process \((\d+)\) died", session.cause):
            check(6, not is_alive(int(died[1])), f"{session.name} was taken for dead")

    def _wakes(self, name, message):
        if self._may_be_quiet(message):
            return False
        if self.model.attempted("stop", name, since=self._time(message) - 0.001):
            return False
        if message.system and "was cancelled. Leave it" in message.body:
            return self.sessions[name].mode == "external"  # another is not woken to do nothing
        if message.stream.startswith("inbox:"):
            return not (self._repeats_a_notice(message) or self._is_no_surprise(message))
        policy = self.policies[name]
        is_wanted = policy == "all" or (policy == "mentions" and f"@{name} " in message.body)
        return is_wanted and message.sender_name != name

    def _may_be_quiet(self, message):
        if message.kind == "notice" and self.plan.max_hops:  # only if the operator was told
            log = self.logs[f"inbox:{OPERATOR}"]
            return _pruned_through(log) or any("loop guard" in m.body for m in log.messages)
        outgoing = self.model.written.get(message.body)
        return outgoing and (outgoing.quiet or (self.plan.max_hops and not outgoing.confirmed))

    def _is_no_surprise(self, message):
        """A deletion wakes no asker who has been told already that no answer will come."""
        log = self.logs[message.stream]
        earlier = [other for other in log.messages if other.seq < message.seq]
        was_told = any(o.request_id == message.request_id and "accurate" in o.body for o in earlier)
        return "(deleted, " in message.body and (was_told or _pruned_through(log))

    def _repeats_a_notice(self, message):
        """Or two agents that never answer each other would wake each other for ever."""
        log = self.logs[message.stream]
        earlier = [other.body for other in log.messages if other.seq < message.seq]
        return "reminded twice" in message.body and (
            message.body in earlier or _pruned_through(log)
        )


def _pruned_through(log):
    """The seq of the newest message that is gone, or 0."""
    return max(set(range(log.cursor + 1)) - {message.seq for message in log.messages})


def _spared(log):
    pruned = _pruned_through(log)
    return [message for message in log.messages if message.seq < pruned]
