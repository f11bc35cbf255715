"""The other machines that carry out runs, and what is bound to each."""

from attrs import frozen

from .addresses import OPERATOR
from .database import Database
from .records import Session
from .table import Table

_DAEMON_PREFIX = "daemon:"  # no name that a person gives has a colon


@frozen
class Host:
    """`machine` is the id of its state folder, and `token_name` names the token that it came with.

    The machine of another daemon on the same database is a host too, for the runs that it began.
    """

    name: str
    machine: str
    token_name: str = ""
    projects: tuple[str, ...] = ()  # the only ones that it serves, if there are any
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


class Hosts:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._table = Table(database, "hosts", Host)
        self._sessions = Table(database, "sessions", Session)

    def get(self, name: str) -> Host | None:
        return self._table.first("name = ?", (name,))

    def on(self, machine: str) -> Host | None:
        return self._table.first("machine = ?", (machine,))

    def all(self) -> list[Host]:
        return self._table.where("true ORDER BY name")

    def put(self, host: Host) -> None:
        """In place of any with its name or its machine."""
        for old in {self.get(host.name), self.on(host.machine)}:
            if old:
                self.remove(old)
        self._table.insert(host)
        self._alert_all_on(host)

    def remove(self, host: Host) -> None:
        self._db.change("DELETE FROM hosts WHERE name = ?", (host.name,))
        self._alert_all_on(host)

    def sessions_with_processes_on(self, machine: str) -> list[Session]:
        return self._sessions.where("machine = ? AND pid > 0 ORDER BY id", (machine,))

    def count_sessions(self) -> dict[str, int]:
        """Those that have not ended, by the name of their host."""
        sql = "SELECT host, count(*) FROM sessions WHERE host != '' AND state != 'ended' GROUP BY 1"
        return dict(self._db.rows(sql))

    def _alert_all_on(self, host: Host) -> None:
        news = self._db.news
        news.sessions.add(OPERATOR)  # whose view of the fleet it changes
        news.machines.add(host.machine)
        news.queues.update(self._db.values("SELECT name FROM queues WHERE hosts != '[]'"))
        with_work_there = """SELECT queue FROM slots
            WHERE machine = ? AND (task_id != '' OR job_id != '')"""
        news.queues.update(self._db.values(with_work_there, (host.machine,)))
        news.sessions.update(
            self._db.values(
                """SELECT id FROM sessions WHERE host = ?1 AND host != '' AND state != 'ended'
                   UNION SELECT id FROM sessions WHERE machine = ?2 AND pid > 0
                   UNION SELECT session_id FROM runs WHERE machine = ?2""",
                (host.name, host.machine),
            )
        )
