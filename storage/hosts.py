"""Hosts: the other machines that carry out runs."""

from attrs import frozen

from .addresses import OPERATOR
from .record_table import KeyedQueries, table_of
from .records import Session

_DAEMON_PREFIX = "daemon:"  # no name that a person gives has a colon


@frozen
class Host:
    """A remote machine. `machine` is its home's id, and `token_name` the token it registered with.

    The machine of another daemon on the same database is a host too, for the runs that it began.
    """

    name: str
    machine: str
    token_name: str = ""
    projects: tuple[str, ...] = ()  # the projects that it serves, or empty for all
    hostname: str = ""
    version: str = ""
    agents: tuple[str, ...] = ()
    allows_commands: bool = False
    is_away: bool = False
    changed_at: float = 0  # when it came or went, on the wall clock

    @property
    def is_a_daemon(self) -> bool:
        return self.name.startswith(_DAEMON_PREFIX)


def name_of_daemon(machine: str) -> str:
    return _DAEMON_PREFIX + machine[:8]


class Hosts(KeyedQueries[Host]):
    """The queries on hosts, and on the sessions that run there."""

    _table = table_of("hosts", Host, key="name")
    _sessions = table_of("sessions", Session)

    def on_machine(self, machine: str) -> Host | None:
        """Return the host with this machine id, or None."""
        return self._table.first("machine = ?", (machine,))

    def put(self, host: Host) -> None:
        """Store a host, replacing any that has its name or its machine."""
        for old in {self.get(host.name), self.on_machine(host.machine)}:
            if old:
                self.remove(old)
        self._table.insert(host)
        self._record_host_change(host)

    def remove(self, host: Host) -> None:
        self._db.change("DELETE FROM hosts WHERE name = ?", (host.name,))
        self._record_host_change(host)

    def sessions_with_processes_on(self, machine: str) -> list[Session]:
        return self._sessions.where("machine = ? AND pid > 0 ORDER BY id", (machine,))

    def count_sessions(self) -> dict[str, int]:
        """Count the sessions that have not ended, by the name of their host."""
        sql = "SELECT host, count(*) FROM sessions WHERE host != '' AND state != 'ended' GROUP BY 1"
        return dict(self._db.rows(sql))

    def _record_host_change(self, host: Host) -> None:
        """Add everything that depends on a host to the change set."""
        changes = self._db.changes
        changes.sessions.add(OPERATOR)  # the operator's view of the fleet lists the hosts
        changes.machines.add(host.machine)
        changes.queues.update(self._db.values("SELECT name FROM queues WHERE hosts != '[]'"))
        with_work_there = """SELECT queue FROM slots
            WHERE machine = ? AND (task_id != '' OR job_id != '')"""
        changes.queues.update(self._db.values(with_work_there, (host.machine,)))
        sql = """SELECT id FROM sessions WHERE host = ?1 AND host != '' AND state != 'ended'
            UNION SELECT id FROM sessions WHERE machine = ?2 AND pid > 0
            UNION SELECT session_id FROM runs WHERE machine = ?2"""
        changes.sessions.update(self._db.values(sql, (host.name, host.machine)))
