"""Sets the users to work on a cluster, harms it fault by fault, and has the outcome judged."""

import json
import os
import random
import subprocess
import sys
import time

from tests.cluster.services import leader_and_standby
from tests.soak.client import ROOM
from tests.soak.history import Fault
from tests.support.waiting import TIMEOUT

from .agent import BEATS
from .cluster import HOSTS, PROFILE, ROOT
from .evidence import Report, faults_of, judge
from .faults import KINDS, schedule, strike
from .journal import Journal
from .users import LAST_BEAT, QUEUE, RESIDENTS, TALKERS, USERS


class _Hang(Exception):
    pass


def soak(cluster, faults, seed=0, kinds=tuple(KINDS), say=print, timeout=TIMEOUT):
    """Whatever takes longer than `timeout` seconds, once a fault is mended, counts as a hang."""
    cluster.start()
    chance, users = random.Random(seed), _Users(cluster)
    try:
        leader, standby = users.await_recovery("the start")
        users.timeout = timeout
        for harms in schedule(chance, kinds, faults):
            parts = {"leader": leader, "standby": standby, "host": chance.choice(cluster.hosts)}
            parts |= {"primary": cluster.primary, "replica": cluster.replica, "users": users}
            label = " and ".join(map(str, harms))
            say(f"{time.strftime('%T')} {label}, with {leader.machine.name} as leader")
            strike(cluster, parts, harms)
            leader, standby = users.await_recovery(label)
        users.finish()
    except _Hang as hang:
        return Report([*faults_of(cluster), Fault("hang", str(hang))])
    return judge(cluster)


class _Users:
    def __init__(self, cluster):
        self.timeout = TIMEOUT
        self._cluster = cluster
        self._journals = [Journal(cluster.journals, name) for name in USERS]
        self.machine = cluster.network.add("users")
        tokens = _furnish(cluster)
        urls = [daemon.url for daemon in cluster.daemons]
        program = [sys.executable, "-m", "tests.cluster.soak.users", cluster.journals, *urls]
        env = {"MOOT_HOME": str(cluster.journals.with_name("users"))}
        self._process = cluster.enter_context(
            subprocess.Popen(
                self.machine.command(*program),
                cwd=ROOT,
                env=os.environ | env,
                stdin=subprocess.PIPE,
            )
        )
        cluster.callback(self.machine.kill_all)
        self._tell(json.dumps(tokens))

    def await_recovery(self, event):
        """Every wait that was open must end, so that the next fault meets a fleet at work.

        Returns the leader and the standby.
        """
        before = {journal: journal.count("lap") for journal in self._journals}
        self._await_each(f"lap after {event}", lambda own: own.count("lap") > before[own])
        daemons = self._cluster.daemons
        return self._await(
            lambda: leader_and_standby(daemons),
            lambda: f"after {event}, the roles are {[daemon.role() for daemon in daemons]}",
        )

    def finish(self):
        operator = self._cluster.operator
        self._tell("stop")
        self._await_each("stop", lambda journal: journal.count("quiet"))
        self._await(
            lambda: all(operator.session(name).state != "working" for name in RESIDENTS),
            lambda: "a resident's last run does not end",
        )
        operator.pub(BEATS, LAST_BEAT)
        self._tell("all have stopped")
        self._await_each("last read", lambda journal: journal.count("done"))

    def _tell(self, line):
        self._process.stdin.write(f"{line}\n".encode())
        self._process.stdin.flush()

    def _await_each(self, what, condition):
        def late():
            return [journal.name for journal in self._journals if not condition(journal)]

        self._await(lambda: not late(), lambda: f"no {what}, for {', '.join(late())}")

    def _await(self, condition, complaint):
        deadline = time.monotonic() + self.timeout
        while not (value := condition()):
            if time.monotonic() > deadline:
                raise _Hang(complaint())
            time.sleep(0.2)
        return value


def _furnish(cluster):
    """Makes the room, the queue and the sessions. Returns the tokens."""
    moot, operator = cluster.daemons[0].shell, cluster.operator
    operator.create_room(ROOM)
    moot(
        "queue", "create", QUEUE, "--agent", PROFILE, "--attempts", "100", "--host", ",".join(HOSTS)
    )
    for name, host in RESIDENTS.items():
        moot("session", "new", name, "--agent", PROFILE, "--host", host)
    tokens = {name: operator.new_session(name).token for name in TALKERS}
    return tokens | {"operator": (moot.home / "operator.token").read_text()}
